"""The model of an InMemoryDataset."""

from collections import namedtuple
from dataclasses import replace
from functools import partial
from unittest.mock import ANY

import fleetfeed as ff
from model import order, passes
from model.order import Grouping, Shard
from model.passes import SHUFFLED, Bookmark, State
from model.rows import joined
from model.world import Peers, require

Report = namedtuple("Report", "seed epoch instances instances_sent instances_received")
DEFAULTS = {
    "batch_size": 3,
    "last_batch": "keep",
    "shuffle_by_uid": False,
    "group_by": None,
    "order_by": None,
}


class Plan(namedtuple("Plan", "seed epoch keyed grouping ranks")):
    def serves(self, seed, epoch, *routing):
        same_order = seed in (None, self.seed) and epoch in (None, self.epoch)
        return same_order and routing == self[2:]


class Dataset:
    def __init__(self, world):
        self.world, self.settings, self.is_selection = world, DEFAULTS, False
        self.source = []  # A list of ids for each file or table, or None if it cannot be read.
        self.own_fleet, self.seed, self.next_epoch = None, None, 0
        self.release_memory()

    def update_settings(self, **settings):
        require(settings.get("batch_size", 1) > 0)
        self.settings = self.settings | settings

    def set_filelist(self, paths, share_among=None):
        self.source, self.own_fleet = [self.world.files.get(path) for path in paths], share_among
        if share_among and paths:
            self.source = [self.world.share_of(paths)]

    def set_data(self, table):
        self.source, self.own_fleet = [joined(table["id"])], None

    def load_into_memory(self):
        self.preload_into_memory()
        self.wait_preload_done()

    def preload_into_memory(self):
        require(self.preload is None and (self.source or not self.is_selection))
        self.preload, self.prepared, self.is_selection = self.source, None, False

    def wait_preload_done(self):
        parts, self.preload = self.preload, None
        if parts is not None:
            self.load_failed = None in parts
            require(not self.load_failed, ff.DataError)
            self.hold(Shard.loaded(joined(parts)))
            self.key_ranges = {}

    def release_memory(self):
        self.preload = self.prepared = self.loaded_state = None
        self.load_failed, self.key_ranges = False, {}
        self.hold(None)

    def local_shuffle(self, seed):
        require(self.preload is None and self._start().is_start)
        shard = self.readable().suited_to(self.grouping, Peers())
        if forms_by := self.grouping and not shard.groups and self.grouping.by:
            shard, _ = order.gathered(shard, Peers(), self.numbering(Peers()), self.grouping)
        instances = self.world.shuffled_locally(shard.instances, seed, forms_by or None)
        layout = shard.layout and shard.layout._replace(in_order=False)
        self.shard, self.loan = replace(shard, instances=instances, layout=layout), None

    def prepare_shuffle(self, fleet, seed=None, epoch=None):
        peers = self.peers_for(fleet)
        self.prepared = None  # Even a call that is refused discards the earlier one.
        self.prepared = self._plan(peers, seed, epoch)

    def global_shuffle(self, fleet, seed=None, epoch=None):
        peers, old = self.peers_for(fleet), self.shard or Shard([])
        new, number_of = self.shuffled(peers, seed, epoch)
        self.commit(new)
        traffic = _traffic(old.suited_to(self.grouping, peers), new, peers, number_of)
        return Report(new.layout.seed, new.layout.epoch, len(new.instances), *traffic)

    def state_dict(self, batch=None):
        if self.loaded_state and not batch:
            return self.loaded_state
        require(batch or self.bookmark.has_begun or not self.is_lent)
        require(self.shard and (layout := self.shard.layout) and layout.in_order)
        state = batch.state if batch else self.bookmark.reading.state
        require((state.seed, state.epoch) == (layout.seed, layout.epoch))
        state.require(checksum=layout.checksum)
        return state._replace(basis=state.basis or passes.basis_of(self.shard, self.settings))

    def load_state_dict(self, saved):
        state = State.parse(saved)
        state.require(kind=SHUFFLED)
        if self.shard and self.preload is None:
            state.require(slots=self.shard.slots)
        self.loaded_state, self.prepared = state, None

    def get_memory_data_size(self, fleet=None):
        return self._total(fleet, lambda shard: len(shard.rows))

    def get_shuffle_data_size(self, fleet=None):
        return self._total(fleet, lambda shard: len(shard.rows) * bool(shard.layout or self.loan))

    def get_pv_data_size(self, fleet=None):
        return self._total(fleet, lambda shard: len(shard.instances) * bool(shard.groups))

    def get_left_out_size(self, fleet=None):
        if self.loan and self.loan.settings is self.settings and not self.bookmark.has_begun:
            return self._total(fleet, lambda _: self.loan.left_out)
        return self._total(fleet, lambda shard: self._cut(shard).left_out)

    def __len__(self):
        return len(self._cut(self.shard).batches) if self.shard else 0

    def __iter__(self):
        require(not self.loaded_state)
        return self.bookmark.follow(self._start(), self._cut(self.readable()).batches)

    # The models of selections and loaders use these too.

    @property
    def grouping(self):
        by, order_by = self.settings["group_by"], self.settings["order_by"]
        return Grouping(by, order_by) if by else None

    def peers_for(self, fleet):
        require(fleet or self.own_fleet or not self.world.everyone.are_several)
        return Peers(fleet or self.own_fleet)

    def readable(self, peers=None):
        require(self.shard or not self.source)
        require(not (peers and peers.are_several and self.load_failed))
        return self.shard or Shard([])

    def shares(self, peers, terms=list):
        """Each rank's instances. `terms` gives what they must agree on, beside the slots."""

        def offer():
            shard = self.readable(peers)
            return [terms(), shard.slots], shard.instances

        return peers.shares(offer)

    def numbering(self, peers, terms=list):
        shares = self.shares(peers, terms)
        return order.numbering(self.readable(), shares)

    def hold(self, shard, start=None):
        """`shard` is None while nothing is loaded. A pass over the old one moves no state now."""
        self.shard, self.bookmark = shard, Bookmark(start or State.at_start())
        self.is_lent, self.loan = False, None

    def shuffled(self, peers, seed, epoch):
        """The shard that a global shuffle would leave here, and the old rows' numbers."""
        prepared, self.prepared, state = self.prepared, None, self.loaded_state
        keyed, grouping = self.settings["shuffle_by_uid"], self.grouping
        if served := bool(prepared and prepared.serves(seed, epoch, keyed, grouping, peers.size)):
            seed, epoch = prepared.seed, prepared.epoch
        is_formed = bool(self.shard and self.shard.has_groups(grouping, peers))
        plan = partial(self._plan, peers, seed, epoch)
        numbered = self.numbering(peers, lambda: [plan(), served, is_formed, state])
        seed, epoch, *_ = plan()
        seed = self.world.drawn_seed if seed is None else seed
        new = order.shuffled(self.readable(), peers, numbered, seed, epoch, keyed, grouping)
        if state:
            state.require(instances=sum(new.layout.sizes), checksum=new.layout.checksum)
        return new, numbered.number_of

    def commit(self, shard):
        seed, epoch = shard.layout.seed, shard.layout.epoch
        self.hold(shard, (self.loaded_state or State.at_start(seed, epoch))._replace(shuffle=True))
        self.seed, self.next_epoch, self.loaded_state = seed, epoch + 1, None

    def lend(self, start, loan):
        """To a loader that leaves the rows where they are."""
        self.bookmark, self.is_lent, self.loan = Bookmark(self._start()), True, loan
        self.seed, self.next_epoch = start.seed, start.epoch + 1

    def _plan(self, peers, seed, epoch):
        shard, keyed, grouping = (
            self.readable(peers),
            self.settings["shuffle_by_uid"],
            self.grouping,
        )
        require(self.preload is None)
        if state := self.loaded_state:
            require(seed in (None, state.seed) and epoch in (None, state.epoch))
            state.require(**passes.routing_of(shard, self.settings, keyed, peers.size))
            require(not shard.suited_to(grouping, peers).is_partial(peers))
            seed, epoch = state.seed, state.epoch
        seed = self.seed if seed is None else seed
        return Plan(seed, self.next_epoch if epoch is None else epoch, keyed, grouping, peers.size)

    def _start(self):
        """A loaded state holds until one pass has given all that is left."""
        reading = self.bookmark.reading
        return reading.start.at_start_of(reading.start.epoch) if reading.is_spent else reading.start

    def _cut(self, shard):
        return passes.cut(shard, self.settings, self._start())

    def _total(self, fleet, count):
        peers = Peers(fleet)

        def offer():
            require(not (peers.are_several and self.load_failed))
            return count(self.shard) if self.shard else 0

        return sum(peers.gather(offer))


def _traffic(old, new, peers, number_of):
    """The instances that a shuffle sent, and those that it received."""
    if not peers.are_several:
        return 0, 0
    if new.groups and not old.groups:
        return ANY, ANY  # The rows move twice, by a way that the docs leave open.
    before = {number_of[instance[0].number] for instance in old.instances}
    after = {instance[0].number for instance in new.instances}
    return len(before - after), len(after - before)
