"""Rows on disk."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from heapq import nlargest
from multiprocessing import reduction
from typing import Any

import numpy as np

from fleetfeed import _native
from fleetfeed.common.background import Background
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.schema.schema import Schema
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
from fleetfeed.dataset.store.rows import Rows, RunReader, Transform
from fleetfeed.dataset.store.spill_space import SpillSpace
from fleetfeed.dataset.store.spill_writers import PileSorter, SpillWriter
from fleetfeed.errors import ConfigError, DataError


class Spill(Rows):
    store = None

    def __init__(self, piles: Piles) -> None:
        self.schema, self._piles = piles.schema, piles
        rows, sizes = piles.totals(ROWS), piles.totals(BYTES)
        self.pile_starts: list[int] = np.cumsum([0, *rows]).tolist()  # And then the end.
        self.bytes, self.disk = sum(sizes), piles.disk
        largest = nlargest(PILES_HELD, map(working_bytes, rows, sizes))
        self.memory = sum(largest) + sum(each.nbytes for each in piles.blocks)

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

    def permuted(self, order: ByPosition, space: SpillSpace | None) -> Rows:
        if space is None:
            raise ConfigError(
                "the rows are on disk, so reordering them needs the setting spill_dir"
            )
        return sorted_on_disk(self, order, space)

    def transformed(self, transform: Transform, schema: Schema, space: SpillSpace | None) -> Rows:
        assert space
        with space.writing(2 * self.disk):
            writer = SpillWriter(space, schema)
            for number in range(len(self._piles.blocks)):
                writer.add(transform(self.pile(number)))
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


def sorted_on_disk(rows: Rows, order: ByPosition, space: SpillSpace) -> Spill:
    needed = rows.bytes + len(rows) * _native.INDEX_BYTES_PER_ROW
    space.require_disk(needed)
    with space.writing(needed), progress_bar("sort", rows.bytes) as show:
        sorter, done = PileSorter(space, rows.schema, order, len(rows), rows.bytes), 0
        for pile in rows.piles():
            sorter.add(pile)
            show(done := done + pile.bytes)
        return Spill(sorter.finish())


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
