"""Random sequences of public calls, each made on a dataset and on the model of the docs."""

import os
import random
from collections.abc import Iterator
from functools import partial

import pytest
from model import Batch, Model, Report, row_of, table_of
from samples import SLOTS, in_messages_of, rows_of

import fleetfeed as ff

STEPS = 50
FILES = {"a": range(7), "b": range(7, 8), "c": range(0), "d": range(8, 21), "e": range(21, 25)}
BLANK = [[0], [], [0, 0], []]
SIZES = ["get_memory_data_size", "get_shuffle_data_size", "get_left_out_size"]
SETTINGS = {
    "batch_size": [0, 1, 2, 3, 5],
    "last_batch": ["keep", "drop", "pad"],
    "prefetch_batches": [0, 1, 3],
}


class Walk:
    """No draw depends on what one rank holds, so all ranks take the same steps."""

    def __init__(self, fleet, spills):
        self.fleet, self.calls = fleet, []
        self.rank, self.ranks = fleet.worker_index(), fleet.worker_num()
        self.dataset, self.model = ff.InMemoryDataset(), Model(fleet, FILES)
        self.dataset.init(use_var=SLOTS, uid_slot="id", thread_num=2, **in_messages_of(3))
        if spills and self.rank != 1:
            self.dataset.update_settings(spill_dir=".", memory_limit=600)
        self.open_pass = self.last_batch = self.saved = None

    def run(self, seed):
        weights = {
            self.choose_data: 2,
            self.load: 1,
            self.preload: 1,
            self.wait: 4,
            self.release: 1,
            self.change_settings: 4,
            self.change_routing: 1,
            self.shuffle: 5,
            self.prepare: 5,
            self.shuffle_locally: 2,
            self.read_all: 3,
            self.read_some: 6,
            self.count: 1,
            self.save: 2,
            self.resume: 5,
        }
        draw = random.Random(seed)
        for step in self.choose_data, *draw.choices(list(weights), weights.values(), k=STEPS):
            step(draw)

    def choose_data(self, draw):
        paths = draw.sample(list(FILES), draw.choice([0, 1, 3, 4, 5, 5]))
        own = paths[self.rank :: self.ranks]
        kind = draw.choice(["table", "shared", "own", "own", "broken"])
        victim, broken = draw.randrange(self.ranks), draw.choice(["damaged", "missing"])
        if kind == "table":
            self.call("set_data", table_of(range(9 * self.rank, 10 * self.rank + 4)))
        elif kind == "shared":
            self.call("set_filelist", paths, share_among=self.fleet)
        else:
            self.call("set_filelist", own + [broken] * (kind == "broken" and self.rank == victim))
        if draw.random() < 0.8:
            self.load(draw)

    def load(self, draw):
        self.call("load_into_memory")

    def preload(self, draw):
        self.call("preload_into_memory")

    def wait(self, draw):
        self.call("wait_preload_done")

    def release(self, draw):
        self.call("release_memory")
        if draw.random() < 0.7:
            self.load(draw)

    def change_settings(self, draw):
        names = draw.sample(list(SETTINGS), 2)
        self.call("update_settings", **{name: draw.choice(SETTINGS[name]) for name in names})

    def change_routing(self, draw):
        self.call("update_settings", shuffle_by_uid=not self.model.settings["shuffle_by_uid"])

    def shuffle(self, draw):
        self.call("global_shuffle", self.some_fleet(draw), **seed_and_epoch(draw))

    def prepare(self, draw):
        """Only a shuffle with no seed or epoch shows whether a preparation has survived."""
        fleet = self.some_fleet(draw)
        self.call("prepare_shuffle", fleet, **seed_and_epoch(draw))
        if draw.random() < 0.8:
            steps = self.change_routing, self.choose_data, self.release, self.read_some
            draw.choice([*steps, self.shuffle_locally, self.resume])(draw)
            self.call("global_shuffle", fleet)

    def shuffle_locally(self, draw):
        self.call("local_shuffle", draw.randrange(3))

    def read_all(self, draw):
        if passes := self.call("__iter__"):
            while self.take(*passes):
                pass

    def read_some(self, draw):
        if draw.random() < 0.4 or not self.open_pass:
            self.open_pass = self.call("__iter__")
        for _ in range(draw.randrange(4)):
            if self.open_pass and not self.take(*self.open_pass):
                self.open_pass = None

    def count(self, draw):
        self.call(draw.choice(SIZES), self.fleet)

    def save(self, draw):
        real, modelled = draw.choice([self.last_batch, None]) or (None, None)
        states = self.compare(
            "state_dict of the last batch" if real else "state_dict",
            lambda: self.dataset.state_dict(real),
            lambda: self.model.state_dict(modelled),
        )
        # Rank 0 saves for all, as in a training script.
        self.saved = self.fleet.util.all_gather(states and states[0])[0] or self.saved

    def resume(self, draw):
        """Most states are fresh and are taken up at once, or few would ever fit."""
        if draw.random() < 0.8:
            self.saved = None
            self.read_some(draw)
            self.save(draw)
        if self.saved:
            self.call("load_state_dict", self.saved)
            if draw.random() < 0.8:
                self.call("global_shuffle", self.some_fleet(draw))
                self.read_some(draw)

    def some_fleet(self, draw):
        return draw.choices([self.fleet, None, ff.ALONE], [5, 2, 1])[0]

    def take(self, real, modelled):
        batches = self.compare("next", lambda: next(real, None), lambda: next(modelled, None))
        self.last_batch = batches or self.last_batch
        return batches

    def call(self, name, *args, **kwargs):
        sides = self.dataset, self.model
        actions = [partial(getattr(side, name), *args, **kwargs) for side in sides]
        return self.compare(f"{name} {args} {kwargs}", *actions)

    def compare(self, call, real, modelled):
        """Both results, unless the call raised or returned nothing."""
        self.calls.append(call)
        result = attempt(real)
        self.model.drawn_seed = getattr(result, "seed", None)
        expected = attempt(modelled)
        self.calls[-1] += f" -> {result if isinstance(result, Exception) else plain(result)}"
        assert plain(result) == plain(expected), f"the model has {plain(expected)}"
        for name in "__len__", "state_dict", *SIZES:
            seen, due = (plain(attempt(getattr(side, name))) for side in (self.dataset, self.model))
            assert seen == due, f"{name} then gives {seen}, and the model has {due}"
        return None if result is None or isinstance(result, Exception) else (result, expected)


def seed_and_epoch(draw):
    return {"seed": draw.choice([None, None, 0, 2**64 - 1]), "epoch": draw.choice([None, 0, 5])}


def attempt(action):
    try:
        return action()
    except ff.FleetFeedError as error:
        return error


def plain(result):
    """A form in which the dataset's results and the model's compare equal."""
    match result:
        case Exception():
            return type(result).__name__
        case ff.ShuffleReport():
            return Report(*(getattr(result, field) for field in Report._fields))
        case ff.Batch():
            return rows_of([result]), result.mask.tolist()
        case Batch(ids, padding):
            return [*map(row_of, ids), *[BLANK] * padding], [True] * len(ids) + [False] * padding
        case Iterator():
            return "a pass"
        case {"basis": basis, "seed": seed, "epoch": epoch, "position": position, "step": step}:
            facts = {
                name: basis[name] for name in basis.keys() - {"kind", "order_version", "slots"}
            }
            return seed, epoch, position, step * (basis["key"] != "none"), facts
    return result


def take_walks(folder, seeds):
    os.chdir(folder)
    with ff.init() as fleet:
        for seed in seeds:
            walk = Walk(fleet, spills=seed % 3 == 2)
            try:
                walk.run(seed)
            except Exception:
                print(f"The walk with seed {seed}:", *walk.calls, sep="\n")
                raise


@pytest.mark.parametrize(
    ("ranks", "walks", "transport"),
    [(1, 30, "auto"), (3, 12, "grpc"), pytest.param(3, 18, "auto", marks=pytest.mark.slow)],
    indirect=["transport"],
)
def test_random_calls_do_what_the_docs_say(cluster, tmp_path, transport, ranks, walks):
    for name, ids in {**FILES, "damaged": range(3)}.items():
        lines = (" ".join(str(t) for v in row_of(id) for t in (len(v), *v)) + "\n" for id in ids)
        (tmp_path / name).write_text("".join(lines) + "oops" * (name == "damaged"))
    cluster.run(take_walks, ranks, folder=str(tmp_path), seeds=list(range(walks)))
