"""Rows on disk."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from multiprocessing import reduction
from typing import Any

import numpy as np

from fleetfeed import _native
from fleetfeed.common.background import Background
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.piles import (
    BYTES,
    OFFSET,
    PILES_HELD,
    ROWS,
    Blocks,
    ByPosition,
    Piles,
    grouped,
    working_bytes,
)
from fleetfeed.dataset.store.rows import MemoryRows, Rows, RunReader, Transform
from fleetfeed.dataset.store.spill_space import SpillSpace
from fleetfeed.dataset.store.spill_writers import PileSorter, SpillWriter
from fleetfeed.errors import ConfigError, DataError


class Spill(Rows):
    store = None

    def __init__(self, piles: Piles) -> None:
        self.schema, self._piles = piles.schema, piles
        rows, sizes = piles.totals(ROWS), piles.totals(BYTES)
        self.pile_starts: list[int] = np.cumsum([0, *rows]).tolist()  # And then the end.
        self._largest_pile: int = max(map(working_bytes, rows, sizes), default=0)
        self.bytes, self.disk, self.memory = sum(sizes), piles.disk, PILES_HELD * self._largest_pile

    def __len__(self) -> int:
        return self.pile_starts[-1]

    def __reduce__(self) -> tuple[Any, ...]:
        """For a spawned worker, which reads the same file."""
        schema, folder, file, blocks = self._piles
        return _reopen, (schema, folder, reduction.DupFd(file.fileno()), file.has_keys, blocks)

    def pile(self, number: int) -> _native.Store:
        return self._read(self._piles.blocks[number], by_key=True)

    def piles(self) -> Iterator[_native.Store]:
        return map(self.pile, range(len(self._piles.blocks)))

    def reader(self) -> RunReader:
        return PileReader(self).runs

    def members(self) -> Rows:
        return MemberSpill(self)

    def permuted(self, order: ByPosition, budget: Budget) -> Rows:
        if (space := budget.space) is None:
            raise ConfigError(
                "the rows are on disk, so reordering them needs the setting spill_dir"
            )
        needed = self.bytes + len(self) * _native.INDEX_BYTES_PER_ROW
        space.require_disk(needed)
        with space.writing(needed), progress_bar("sort", self.bytes) as show:
            sorter, done = PileSorter(space, self.schema, order, len(self), self.bytes), 0
            for pile in self.piles():
                sorter.add(pile)
                show(done := done + pile.bytes)
            return Spill(sorter.finish())

    def transformed(
        self, transform: Transform, schema: Schema, space: SpillSpace | None, work: str
    ) -> Rows:
        assert space
        space.require_room_for_pile(self._largest_pile, work)
        with space.writing(2 * self.disk):
            writer = SpillWriter(space, schema)
            for pile in self.piles():
                writer.add(transform(pile))
            return Spill(writer.finish())

    def _in_fastest_order(self, room: int) -> Iterator[_native.Store]:
        """That of the file."""
        if self._piles.blocks:
            blocks = np.concatenate(self._piles.blocks)
            for group in grouped(blocks[np.argsort(blocks[:, OFFSET])], room):
                yield self._read(group, by_key=False)

    def _read(self, blocks: Blocks, by_key: bool) -> _native.Store:
        try:
            return self._piles.file.read(self._piles.schema.native, blocks, by_key)
        except (OSError, _native.InvalidRows) as error:
            problem = f"the rows spilled here are damaged ({error}); load the files again"
            raise DataError(problem, path=self._piles.folder) from None


class MemberSpill(Spill):
    """The rows of spilled groups. Counting them takes one reading of the file."""

    def __init__(self, groups: Spill, pile_starts: list[int] | None = None) -> None:
        super().__init__(groups._piles)
        assert groups.schema.members
        self.schema, self._groups = groups.schema.members, groups
        self.pile_starts = pile_starts or np.cumsum([0, *map(len, self.piles())]).tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        return MemberSpill, (self._groups, self.pile_starts)

    def _read(self, blocks: Blocks, by_key: bool) -> _native.Store:
        return _native.members_of(super()._read(blocks, by_key))


def copied(
    parts: Iterable[_native.Store],
    schema: Schema,
    budget: Budget,
    first_number: int | None = None,
) -> Rows:
    """The rows in their order: in memory if they fit, or else on disk.

    They keep their numbers, or are numbered in this order from `first_number`.
    """
    writer = _native.RowWriter(schema.native, False)
    writer.next_number = first_number or 0
    copy = writer.copy_all if first_number is None else writer.copy_renumbered
    space, spilled, tightest = budget.space, None, budget.tightest()
    for part in parts:
        copy(part)
        if not space and writer.memory > tightest.available:
            raise DataError(f"a copy of the rows does not fit in {tightest.name}; set spill_dir")
        if space and (spilled or writer.memory > space.room):
            with space.writing(writer.memory):
                (spilled := spilled or SpillWriter(space, schema)).drain(writer)
    return Spill(spilled.finish()) if spilled else MemoryRows(schema, writer.take())


def _reopen(
    schema: Schema, folder: str, duplicate: Any, has_keys: bool, blocks: Sequence[Blocks]
) -> Spill:
    descriptor = duplicate.detach()
    try:
        return Spill(Piles(schema, folder, _native.SpillFile(descriptor, has_keys), blocks))
    finally:
        os.close(descriptor)


class PileReader:
    """Gives a pass its rows, and reads the next pile meanwhile."""

    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._present: dict[int, _native.Store] = {}  # Each has one pile at most.
        self._coming: dict[int, Background[_native.Store]] = {}

    def runs(self, first: int, end: int) -> list[Run]:
        starts, runs = self._spill.pile_starts, []
        while first < end:
            number = bisect_right(starts, first) - 1
            start, stop = starts[number], min(end, starts[number + 1])
            runs.append((self._pile(number), first - start, stop - start))
            first = stop
        return runs

    def _pile(self, number: int) -> _native.Store:
        if number not in self._present:
            coming, self._present, self._coming = self._coming.get(number), {}, {}
            if coming and not coming.is_lost:
                self._present[number] = coming.result()
            else:
                self._present[number] = self._spill.pile(number)
            if self._spill.pile_starts[number + 1] < len(self._spill):
                read = partial(self._spill.pile, number + 1)
                self._coming[number + 1] = Background("the next pile", read)
        return self._present[number]
