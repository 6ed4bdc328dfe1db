"""The model of a Loader, from docs/training.md."""

from collections import namedtuple
from dataclasses import replace

import reference

from model import passes
from model.passes import HELD, SHUFFLED, Bookmark, State
from model.rows import joined
from model.world import require

# What a pass that left the rows where they are has found, and under which settings.
Loan = namedtuple("Loan", "settings left_out")


class Loader:
    def __init__(self, dataset, fleet, seed, shuffle, has_moved):
        """The docs let a pass reorder the dataset, or not. `has_moved(layout)` tells if it has."""
        self.dataset, self.peers, self.has_moved = dataset, dataset.peers_for(fleet), has_moved
        self.given_seed, self.loaded = seed, None
        if seed is None:
            seed = dataset.world.drawn_seed if shuffle else 0
        self.bookmark = Bookmark(start := State.at_start(seed, 0, shuffle))
        if self._is_so_on_any_rank(start, self._awaits_keys):
            dataset.commit(dataset.shuffled(self.peers, seed, 0)[0])

    @property
    def epoch(self):
        return self.state_dict().epoch

    def set_epoch(self, epoch):
        start = self._next_start()
        if start is not self.loaded or epoch != start.epoch:
            self.bookmark, self.loaded = Bookmark(start.at_start_of(epoch)), None

    def state_dict(self, batch=None, steps=None):
        reading = self.bookmark.reading
        if batch:
            require(any(batch.state is each for each in reading.given))
            state = batch.state
        elif steps is not None:
            require(steps <= len(reading.given))
            state = [reading.start, *reading.given][steps]
        else:
            state = (
                self._next_start() if reading.is_spent and not reading.is_open else reading.state
            )
        return state.at_start_of(state.epoch) if state.is_start else state

    def load_state_dict(self, saved):
        state = State.parse(saved)
        require(state.shuffle == self.bookmark.reading.start.shuffle)
        if state.shuffle:
            require(self.given_seed in (None, state.seed))
            state.require(kind=SHUFFLED, slots=self._shard().slots)
        else:
            state.require(kind=HELD)
        self.bookmark, self.loaded = Bookmark(state), state

    def __len__(self):
        shard, start = self._shard(), self.bookmark.reading.start
        held = self.peers.gather(lambda: len(shard.instances))
        if not start.shuffle:
            return len(list(passes.steps_of(self._sizes_to_read(held), self._whole_settings())))
        sizes = held if self._is_spread() else _equal_parts(sum(held), len(held))
        return len(list(passes.steps_of(sizes, self.dataset.settings)))

    def __iter__(self):
        start = self._next_start()
        yield from self.bookmark.follow(start, self._batches_from(start))
        # New settings have left no batch of an epoch that was left early.
        if not (self.bookmark.reading.given or start.is_start or start is self.loaded):
            yield from self

    def _next_start(self):
        reading = self.bookmark.reading
        if reading.is_spent:
            return reading.start.at_start_of(reading.start.epoch + 1)
        return reading.start if reading.is_peek else reading.state

    def _batches_from(self, start):
        dataset, peers = self.dataset, self.peers
        if self._is_so_on_any_rank(start, lambda: self._awaits_keys() or self._lies_amiss(start)):
            must_move = self._awaits_keys() or not peers.are_several
            shard, _ = dataset.shuffled(peers, start.seed, start.epoch * start.shuffle)
            has_moved = must_move or self.has_moved(shard.layout)
            if not all(peers.gather(lambda: has_moved)):
                batches, left_out = passes.cut(shard, dataset.settings, start)
                dataset.lend(start, Loan(dataset.settings, left_out))
                return batches
            dataset.commit(shard)
        if not start.shuffle:
            return self._batches_as_held(start)
        dataset.is_lent, dataset.loan = True, None
        return passes.cut(dataset.shard, dataset.settings, start).batches

    def _batches_as_held(self, start):
        """The ranks' instances, one rank after another, are in the dataset's order."""
        shard, rank, settings = self._shard(), self.peers.rank, self._whole_settings()
        shares = self.dataset.shares(self.peers)
        sizes = self._sizes_to_read(list(map(len, shares)))
        own = replace(shard, instances=joined(shares)[sum(sizes[:rank]) :][: sizes[rank]])
        data = {"instances": sum(sizes), "largest_shard": max(sizes), "checksum": _checksum(shares)}
        basis = {"kind": HELD, **passes.cutting_of(settings, len(sizes)), **data}
        return passes.cut_among(own, rank, sizes, settings, start, basis).batches

    def _sizes_to_read(self, held):
        layout = self._shard().layout
        if (layout and layout.keyed) or max(held) - min(held) <= 1:
            return held
        has_empty_batch = 0 in joined(passes.steps_of(held, self._whole_settings()))
        return _equal_parts(sum(held), len(held)) if has_empty_batch else held

    def _whole_settings(self):
        """Those of a pass that is not shuffled, and so leaves no row out."""
        settings = self.dataset.settings
        return settings | {"last_batch": "keep"} if settings["last_batch"] == "drop" else settings

    def _shard(self):
        require(not self.dataset.loaded_state)
        return self.dataset.readable()

    def _is_spread(self):
        return (layout := self._shard().layout) and len(layout.sizes) == self.peers.size

    def _awaits_keys(self):
        """Whether the settings ask for other groups, or another key, than the rows have."""
        shard, grouping = self._shard(), self.dataset.grouping
        if grouping or shard.groups:
            return not shard.has_groups(grouping, self.peers)
        has_key = bool(self._is_spread() and shard.layout.keyed)
        return has_key != self.dataset.settings["shuffle_by_uid"]

    def _lies_amiss(self, start):
        layout = self._is_spread() and self._shard().layout
        is_there = layout and layout.in_order and layout[:2] == (start.seed, start.epoch)
        return start.shuffle and not is_there

    def _is_so_on_any_rank(self, start, condition):
        place = [start.seed, start.epoch, start.step, start.position]
        self.dataset.numbering(self.peers, lambda: self._shard() and place)
        return any(self.peers.gather(condition))


def _equal_parts(count, ranks):
    return [len(range(rank, count, ranks)) for rank in range(ranks)]


def _checksum(shares):
    """Of all ranks' rows in order. Saved states hold it, so it never changes."""
    sums = [int(reference.checksum(row.values for row in joined(each)), 16) for each in shares]
    return f"{sum(each * (2 * rank + 1) % 2**64 >> 20 for rank, each in enumerate(sums)):x}"
