"""How docs/training.md cuts rows into batches, and moves a position."""

import json
from collections import namedtuple
from dataclasses import dataclass, field
from itertools import islice

from model.rows import BLANK, joined
from model.world import require

# The kinds of pass. The first two are the words that saved states hold.
SHUFFLED, HELD, UNORDERED = "a shuffle", "rows as they are held", "in no order that can be saved"
Cut = namedtuple("Cut", "batches left_out")


class State(namedtuple("State", "seed epoch shuffle step position is_over basis")):
    @classmethod
    def at_start(cls, seed=0, epoch=0, shuffle=True):
        return cls(seed, epoch, shuffle, 0, 0, False, {})

    @classmethod
    def parse(cls, saved):
        """Takes a dataset's or a loader's. Of the slots, the model knows only how many they are."""
        place = {**saved, **json.loads(saved.get("resume") or "{}")}
        if "basis" not in place:
            return cls.at_start(place["seed"], place["epoch"], place["shuffle"])
        basis = {name: fact for name, fact in place["basis"].items() if name != "order_version"}
        if "slots" in basis:
            basis["slots"] = len(basis["slots"])
        return cls(*(place[name] for name in cls._fields[:-1]), basis)

    @property
    def is_start(self):
        return not (self.step or self.position)

    def at_start_of(self, epoch):
        return State.at_start(self.seed, epoch, self.shuffle)

    def require(self, **facts):
        require(not self.basis or self.basis.items() >= facts.items())


class Batch(namedtuple("Batch", "shard instances padding state")):
    @property
    def contents(self):
        """Its rows, its mask and its `group_offsets`."""
        rows = [row.values for row in joined(self.instances)]
        blanks = [BLANK + [[0.0]] * self.shard.has_weight] * self.padding
        offsets = [0]
        for size in *map(len, self.instances), *[1] * self.padding:
            offsets.append(offsets[-1] + size)
        mask = [True] * len(rows) + [False] * self.padding
        return rows + blanks, mask, offsets if self.shard.groups else None


def cutting_of(settings, ranks):
    """What must not change under a state that counts steps."""
    return {"world_size": ranks, **{name: settings[name] for name in ("batch_size", "last_batch")}}


def routing_of(shard, settings, keyed, ranks):
    key = {"key": "id", "merge_size": None, **cutting_of(settings, ranks)}
    return {"kind": SHUFFLED, "slots": shard.slots, **(key if keyed else {"key": "none"})}


def basis_of(shard, settings):
    if not ((layout := shard.layout) and layout.in_order):
        return {"kind": UNORDERED}
    data = {"instances": sum(layout.sizes), "checksum": layout.checksum}
    return routing_of(shard, settings, layout.keyed, len(layout.sizes)) | data


def steps_of(sizes, settings):
    """For each step, how many instances each rank takes."""
    size, mode, left = settings["batch_size"], settings["last_batch"], sizes
    steps = min(sizes) // size if mode == "drop" else -(-max(sizes) // size)
    for later_steps in reversed(range(steps)):
        held_back = later_steps if mode == "keep" else 0
        taken = [min(size, each, max(each - held_back, 1)) for each in left]
        left = [each - count for each, count in zip(left, taken, strict=True)]
        yield taken


def cut(shard, settings, start):
    """What is left of a pass over the shard, as its shuffle has left it."""
    layout = shard.layout
    rank, sizes = (layout.rank, layout.sizes) if layout else (0, [len(shard.instances)])
    return cut_among(shard, rank, sizes, settings, start, basis_of(shard, settings))


def cut_among(shard, rank, sizes, settings, start, basis):
    require(start.is_start or start.basis == basis)
    counts_steps = basis.get("key") != "none"
    left = [size - len(range(r, start.position, len(sizes))) for r, size in enumerate(sizes)]
    steps, unread = (
        list(steps_of(left, settings)),
        iter(shard.instances[sizes[rank] - left[rank] :]),
    )
    batches, position = [], start.position
    for step, taken in enumerate(steps, 1):
        is_over = step == len(steps)
        position = sum(sizes) if is_over else position + sum(taken)  # "drop" skips the rest.
        place = (step, 0) if counts_steps else (start.step + step, position)
        state = State(*start[:3], *place, is_over, basis)
        padding = (settings["batch_size"] - taken[rank]) * (settings["last_batch"] == "pad")
        batches.append(Batch(shard, list(islice(unread, taken[rank])), padding, state))
    return Cut(batches[start.step * counts_steps :], len(joined(unread)))


@dataclass
class Reading:
    """One pass."""

    start: State
    given: list = field(default_factory=list)  # The state after each batch.
    is_open: bool = False
    is_finished: bool = False  # Its reader has asked for a batch after the last.

    @property
    def is_peek(self):
        """It is one, if it goes no further."""
        return len(self.given) == 1 and not self.is_finished

    @property
    def is_spent(self):
        return self.is_finished or (len(self.given) > 1 and self.given[-1].is_over)

    @property
    def state(self):
        if self.is_peek and not self.is_open:
            return self.start
        latest = [self.start, *self.given][-1]
        return latest._replace(is_over=True) if self.is_finished else latest


class Bookmark:
    """Follows the latest pass. A peek leaves it with the pass that was open before."""

    def __init__(self, start):
        self.reading, self.has_begun = Reading(start), False

    def follow(self, start, batches):
        earlier, reading = self.reading, Reading(start, is_open=True)
        self.reading, self.has_begun, interrupts = reading, True, earlier.is_open
        try:
            for batch in batches:
                reading.given.append(batch.state)
                yield batch
                if self.reading.is_peek:
                    self.reading = reading
            reading.is_finished = True
        except GeneratorExit:
            if interrupts and reading.is_peek and self.reading is reading:
                self.reading = earlier
            raise
        finally:
            reading.is_open = False
