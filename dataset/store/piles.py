"""How rows lie on disk: blocks in one unnamed file, which are read a pile at a time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Column, Schema

Blocks = NDArray[np.uint64]  # A line for each block, with these columns.
LABEL, OFFSET, ROWS, BYTES, CHECKSUM = range(5)

# Beside its bytes, a row that is being worked on takes an index, a key, and room to be sorted.
WORKING_BYTES_PER_ROW = 48
# A pass holds the pile that it reads, the next, and for a moment the one before.
PILES_HELD = 3


def working_bytes(rows: Any, size: Any) -> Any:
    """The memory that it takes to work on rows of that size. It takes arrays too."""
    return size + rows * WORKING_BYTES_PER_ROW


def gathering_bytes(rows: int, size: int) -> int:
    """The memory that it takes to merge or group them: the result, an index, and one to sort."""
    return 2 * size + 3 * rows * _native.INDEX_BYTES_PER_ROW


class Piles(NamedTuple):
    schema: Schema
    folder: str
    file: _native.SpillFile
    blocks: Sequence[Blocks]  # Of each pile.

    def totals(self, column: int) -> list[int]:
        """Each pile's ROWS or BYTES."""
        return [int(each[:, column].sum()) for each in self.blocks]

    @property
    def disk(self) -> int:
        keys = self.file.has_keys * sum(self.totals(ROWS)) * _native.INDEX_BYTES_PER_ROW
        return sum(self.totals(BYTES)) + keys


class ByPosition(NamedTuple):
    """An order: that of the rows' numbers or, without piece starts, that of their places."""

    permutation: _native.Permutation
    piece_starts: Sequence[int] | None
    # The positions that come. If they are None, any of the permutation's may.
    positions: range | None


class ByHash(NamedTuple):
    """No order, but all rows with the same value in this column are in one pile."""

    key: Column


def by_label(blocks: Blocks) -> Blocks:
    return blocks[np.argsort(blocks[:, LABEL], kind="stable")]


def grouped(blocks: Blocks, room: int) -> list[Blocks]:
    """Consecutive blocks, as many as fit in the room but at least one."""
    ends = np.cumsum(working_bytes(blocks[:, ROWS], blocks[:, BYTES]), dtype=np.int64)
    cuts, taken = [0], 0
    while cuts[-1] < len(blocks):
        cuts.append(max(cuts[-1] + 1, int(np.searchsorted(ends, taken + room, "right"))))
        taken = int(ends[cuts[-1] - 1])
    return [blocks[first:end] for first, end in pairwise(cuts)]
