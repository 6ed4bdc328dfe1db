"""Rows on disk: piles in one unnamed file, which are read one at a time."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from multiprocessing import reduction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.common.background import Background
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.errors import DataError

Blocks = NDArray[np.uint64]  # A line for each block, with these columns.
LABEL, OFFSET, ROWS, BYTES, CHECKSUM = range(5)

# Beside its bytes, a row that is being worked on takes an index, a key, and room to be sorted.
WORKING_BYTES_PER_ROW = 48
# A pass holds the pile that it reads, the next, and for a moment the one before.
PILES_HELD = 3


def working_bytes(rows: Any, size: Any) -> Any:
    """The memory that it takes to work on rows of that size. It takes arrays too."""
    return size + rows * WORKING_BYTES_PER_ROW


class Spill:
    """Like a store, it never changes. Its rows are those of its piles, one pile after another."""

    def __init__(
        self, schema: Schema, folder: str, file: _native.SpillFile, piles: Sequence[Blocks]
    ) -> None:
        self._schema, self._folder, self._file, self._piles = schema, folder, file, piles
        rows, sizes = ([int(each[:, part].sum()) for each in piles] for part in (ROWS, BYTES))
        self.pile_starts: list[int] = np.cumsum([0, *rows]).tolist()  # And then the end.
        self.bytes = sum(sizes)
        self.largest_pile: int = max(map(working_bytes, rows, sizes), default=0)

    def __len__(self) -> int:
        return self.pile_starts[-1]

    @property
    def memory(self) -> int:
        """What is set aside for a pass."""
        return PILES_HELD * self.largest_pile

    @property
    def disk(self) -> int:
        return self.bytes + self._file.has_keys * len(self) * _native.INDEX_BYTES_PER_ROW

    def pile(self, number: int) -> _native.Store:
        return self._read(self._piles[number], by_key=True)

    def piles(self) -> Iterator[_native.Store]:
        return map(self.pile, range(len(self._piles)))

    def slices(self, room: int) -> Iterator[_native.Store]:
        """All rows in the order of the file, which is the fastest to read."""
        if self._piles:
            blocks = np.concatenate(self._piles)
            for group in grouped(blocks[np.argsort(blocks[:, OFFSET])], room):
                yield self._read(group, by_key=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """For a spawned worker, which reads the same file."""
        file = reduction.DupFd(self._file.fileno()), self._file.has_keys
        return _reopen, (self._schema, self._folder, *file, self._piles)

    def _read(self, blocks: Blocks, by_key: bool) -> _native.Store:
        try:
            return self._file.read(self._schema.native, blocks, by_key)
        except (OSError, _native.InvalidRows) as error:
            problem = f"the rows spilled here are damaged ({error}); load the files again"
            raise DataError(problem, path=self._folder) from None


class MemberSpill(Spill):
    """The rows of spilled groups. Counting them takes one reading of the file."""

    def __init__(self, groups: Spill, pile_starts: list[int] | None = None) -> None:
        super().__init__(groups._schema, groups._folder, groups._file, groups._piles)
        self._groups = groups
        self.pile_starts = pile_starts or np.cumsum([0, *map(len, self.piles())]).tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        return MemberSpill, (self._groups, self.pile_starts)

    def _read(self, blocks: Blocks, by_key: bool) -> _native.Store:
        return _native.members_of(super()._read(blocks, by_key))


def _reopen(
    schema: Schema, folder: str, duplicate: Any, has_keys: bool, piles: Sequence[Blocks]
) -> Spill:
    descriptor = duplicate.detach()
    try:
        return Spill(schema, folder, _native.SpillFile(descriptor, has_keys), piles)
    finally:
        os.close(descriptor)


def grouped(blocks: Blocks, room: int) -> list[Blocks]:
    """Consecutive blocks, as many as fit in the room but at least one."""
    ends = np.cumsum(working_bytes(blocks[:, ROWS], blocks[:, BYTES]), dtype=np.int64)
    cuts, taken = [0], 0
    while cuts[-1] < len(blocks):
        cuts.append(max(cuts[-1] + 1, int(np.searchsorted(ends, taken + room, "right"))))
        taken = int(ends[cuts[-1] - 1])
    return [blocks[first:end] for first, end in pairwise(cuts)]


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
