"""What the docs say that an InMemoryDataset does, in plain Python, on rows that are just ids.

Each trainer has its own model. The ids must rise in the order in which docs/order.md numbers
instances, so that sorting them numbers them.
"""

from collections import namedtuple
from dataclasses import dataclass
from functools import cache
from itertools import islice

import reference
from keyed_samples import rank_of
from samples import SLOTS, make_rows

import fleetfeed as ff

# How the last global shuffle left the rows. `sizes` are those of every rank's shard.
Layout = namedtuple("Layout", "seed epoch keyed rank sizes checksum in_order")
Batch = namedtuple("Batch", "ids padding layout state")
Report = namedtuple("Report", "seed epoch instances instances_sent instances_received")


class Plan(namedtuple("Plan", "seed epoch keyed across")):
    def serves(self, seed, epoch, keyed, across):
        same_order = seed in (None, self.seed) and epoch in (None, self.epoch)
        return same_order and (keyed, across) == (self.keyed, self.across)


@dataclass
class Reading:
    """Of the latest pass."""

    resumed: dict | None = None  # The state at which it began.
    latest: dict | None = None
    given: int = 0
    is_open: bool = False
    is_spent: bool = False


class Model:
    def __init__(self, fleet, files):
        """`files` has the ids in each file that can be read."""
        self.fleet, self.files = fleet, files
        self.settings = {"batch_size": 1, "last_batch": "keep", "shuffle_by_uid": False}
        self.source = []  # A list of ids for each file or table, or None if it cannot be read.
        self.own_fleet, self.seed, self.next_epoch = None, None, 0
        self.drawn_seed = None  # No model can foresee it, so the caller supplies the dataset's.
        self.oracle = ff.InMemoryDataset()
        self.oracle.init(batch_size=100, use_var=SLOTS)
        self.release_memory()

    def update_settings(self, **settings):
        require(settings.get("batch_size", 1) > 0)
        self.settings.update(settings)

    def set_filelist(self, paths, share_among=None):
        self.source, self.own_fleet = [self.files.get(path) for path in paths], share_among
        if share_among and paths:
            self.oracle.set_filelist(paths, share_among=share_among)
            own = self._ask_oracle()
            assert sorted(joined(self.fleet.util.all_gather(own))) == sorted(joined(self.source))
            self.source = [own]

    def set_data(self, table):
        self.source, self.own_fleet = [joined(table["id"])], None

    def load_into_memory(self):
        self.preload_into_memory()
        self.wait_preload_done()

    def preload_into_memory(self):
        require(self.preload is None)
        self.preload, self.prepared = self.source, None

    def wait_preload_done(self):
        parts, self.preload = self.preload, None
        if parts is not None:
            self.load_failed = None in parts
            require(not self.load_failed, ff.DataError)
            self._hold(joined(parts))

    def release_memory(self):
        self.preload = self.prepared = self.loaded_state = None
        self.load_failed = False
        self._hold(None)

    def local_shuffle(self, seed):
        require(self.preload is None and self._start() == (0, 0))
        ids = self._readable()
        self.oracle.set_data(table_of(range(len(ids))))
        places = self._ask_oracle(seed)
        assert sorted(places) == list(range(len(ids)))
        self.ids = [ids[place] for place in places]
        self.layout = self.layout and self.layout._replace(in_order=False)

    def prepare_shuffle(self, fleet, seed=None, epoch=None):
        fleet = self._fleet_for(fleet)
        self.prepared = None  # Even a call that is refused discards the earlier one.
        self.prepared = self._plan(fleet, seed, epoch)

    def global_shuffle(self, fleet, seed=None, epoch=None):
        fleet = self._fleet_for(fleet)
        prepared, self.prepared = self.prepared, None
        keyed, across = self.settings["shuffle_by_uid"], self._across(fleet)
        state, old = self.loaded_state, self.ids or []
        if served := bool(prepared and prepared.serves(seed, epoch, keyed, across)):
            seed, epoch = prepared.seed, prepared.epoch
        terms = self._gather(fleet, lambda: [*self._plan(fleet, seed, epoch), served, state])
        require(all(each == terms[0] for each in terms), ff.FleetError)
        seed, epoch, *_ = terms[0]
        seed = self.drawn_seed if seed is None else seed

        if self._came_from_peers() and not across:
            self._hold(permuted(old, seed, epoch), self.layout._replace(in_order=False))
        else:
            ids = sorted(joined(self._gather(fleet, lambda: old)))
            checksum = reference.checksum(map(row_of, ids))
            data = {"instances": len(ids), "checksum": checksum}
            require(not state or state["basis"].items() >= data.items())
            shards = divided(permuted(ids, seed, epoch), len(terms), keyed)
            rank, sizes = self.fleet.worker_index() if across else 0, list(map(len, shards))
            self._hold(shards[rank], Layout(seed, epoch, keyed, rank, sizes, checksum, True), state)
        self.seed, self.next_epoch, self.loaded_state = seed, epoch + 1, None
        sent, received = set(old) - set(self.ids), set(self.ids) - set(old)
        return Report(seed, epoch, len(self.ids), len(sent), len(received))

    def state_dict(self, batch=None):
        if self.loaded_state and not batch:
            return self.loaded_state
        require(self.layout and self.layout.in_order and (not batch or batch.layout == self.layout))
        return batch.state if batch else self.reading.latest or self._state_at(0, 0)

    def load_state_dict(self, state):
        self.loaded_state, self.prepared = state, None

    def get_memory_data_size(self, fleet=None):
        return self._total(fleet, len(self.ids or []))

    def get_shuffle_data_size(self, fleet=None):
        return self._total(fleet, len(self.ids) if self.layout else 0)

    def get_left_out_size(self, fleet=None):
        return self._total(fleet, len(self._cut()[1]))

    def __len__(self):
        return len(self._cut()[0])

    def __iter__(self):
        self._readable()
        require(not self.loaded_state)
        _, first_step = self._start()
        resumed = self._resumed()
        require(not first_step or self._fits(resumed, keyed=True, ranks=len(self.layout.sizes)))
        return self._hand_out(self._cut()[0], self.round, Reading(resumed, resumed))

    def _hand_out(self, batches, round, reading):
        """A pass keeps its batches, but moves the state only until the rows are replaced."""
        earlier = self.reading if self.reading.is_open else None
        if round is self.round:
            self.reading = reading
        reading.is_open = True
        try:
            for reading.given, batch in enumerate(batches, 1):
                reading.latest, reading.is_spent = batch.state, 1 < reading.given == len(batches)
                yield batch
                if round is self.round and self.reading.given == 1 and not self.reading.is_spent:
                    self.reading = reading
            reading.is_spent = True
        except GeneratorExit:
            if reading.given == 1:  # A peek.
                reading.latest = reading.resumed
                if self.reading is reading:
                    self.reading = earlier or reading
        finally:
            reading.is_open = False

    def _cut(self):
        """The batches of the next pass, and the ids that it leaves out."""
        ids, layout = self.ids or [], self.layout
        size, mode = self.settings["batch_size"], self.settings["last_batch"]
        rank, sizes = (layout.rank, layout.sizes) if layout else (0, [len(ids)])
        position, first_step = self._start()
        left = [held - len(range(r, position, len(sizes))) for r, held in enumerate(sizes)]
        steps = min(left) // size if mode == "drop" else -(-max(left) // size)
        unread, batches = iter(ids[len(ids) - left[rank] :]), []
        for step in range(1, steps + 1):
            held_back = steps - step if mode == "keep" else 0
            taken = [min(size, rows, max(rows - held_back, 1)) for rows in left]
            left = [rows - count for rows, count in zip(left, taken, strict=True)]
            to_come = sum(left) if step < steps else 0  # What "drop" leaves out never comes.
            state = layout and self._state_at(sum(sizes) - to_come, step)
            padding = size - taken[rank] if mode == "pad" else 0
            batches.append(Batch(list(islice(unread, taken[rank])), padding, layout, state))
        return batches[first_step:], list(unread)

    def _plan(self, fleet, seed, epoch):
        keyed, across = self.settings["shuffle_by_uid"], self._across(fleet)
        self._readable()
        require(self.preload is None and not (across and self.load_failed))
        if state := self.loaded_state:
            require(seed in (None, state["seed"]) and epoch in (None, state["epoch"]))
            require(self._fits(state, keyed, self.fleet.worker_num() if across else 1))
            require(across or not self._came_from_peers())
            seed, epoch = state["seed"], state["epoch"]
        seed = self.seed if seed is None else seed
        return Plan(seed, self.next_epoch if epoch is None else epoch, keyed, across)

    def _state_at(self, position, step):
        seed, epoch, keyed, _, sizes, checksum, _ = self.layout
        routing = self._keyed_setup(len(sizes)) if keyed else {"key": "none"}
        return {
            "seed": seed,
            "epoch": epoch,
            "position": 0 if keyed else position,
            "step": step,
            "basis": {"instances": sum(sizes), "checksum": checksum, **routing},
        }

    def _keyed_setup(self, ranks):
        batching = {name: self.settings[name] for name in ("batch_size", "last_batch")}
        return {"key": "id", "merge_size": None, "world_size": ranks, **batching}

    def _fits(self, state, keyed, ranks):
        routing = self._keyed_setup(ranks) if keyed else {"key": "none"}
        return state["basis"].items() >= routing.items()

    def _resumed(self):
        return None if self.reading.is_spent else self.reading.resumed

    def _start(self):
        """The global position, or else the step of a keyed epoch, at which passes begin."""
        if not (state := self._resumed()):
            return 0, 0
        return state["position"], state["step"] * (state["basis"]["key"] != "none")

    def _hold(self, ids, layout=None, resumed=None):
        """`ids` is None while nothing is loaded. `round` tells a pass that its rows are gone."""
        self.ids, self.layout, self.round = ids, layout, object()
        self.reading = Reading(resumed, resumed)

    def _fleet_for(self, given):
        """None stands for this trainer alone."""
        fleet = given or self.own_fleet
        require(fleet or self.fleet.worker_num() == 1)
        return None if fleet is ff.ALONE else fleet

    def _ask_oracle(self, seed=None):
        """The docs fix no share of files and no local order, so freshly loaded data shows them."""
        self.oracle.load_into_memory()
        if seed is not None:
            self.oracle.local_shuffle(seed)
        return joined(batch["id"].ravel().tolist() for batch in self.oracle)

    def _readable(self):
        require(self.ids is not None or not self.source)
        return self.ids or []

    def _came_from_peers(self):
        return self.layout and len(self.layout.sizes) > 1

    def _across(self, fleet):
        return fleet is not None and fleet.worker_num() > 1

    def _total(self, fleet, count):
        def offer():
            require(not (self._across(fleet) and self.load_failed))
            return count

        return sum(self._gather(fleet, offer))

    def _gather(self, fleet, offer):
        """Every model's offer. A call that one rank refuses fails on the others too."""
        own = None
        try:
            own = offer()
        finally:
            offers = fleet.util.all_gather(own) if fleet else [own]
        require(None not in offers, ff.FleetError)
        return offers


def require(condition, error=ff.ConfigError):
    if not condition:
        raise error("the model refuses this call")


def joined(lists):
    return [item for each in lists for item in each]


def permuted(ids, seed, epoch):
    return [ids[number] for number in _order(len(ids), seed, epoch)]


@cache
def _order(size, seed, epoch):
    return sorted(range(size), key=lambda number: reference.position(number, size, seed, epoch))


def divided(order, ranks, keyed):
    if keyed:
        return [[id for id in order if rank_of(id, ranks) == rank] for rank in range(ranks)]
    return [order[rank::ranks] for rank in range(ranks)]


@cache
def row_of(id):
    return make_rows(1, first=id)[0][2:]


def table_of(ids):
    return {slot.name: [row_of(id)[place] for id in ids] for place, slot in enumerate(SLOTS)}
