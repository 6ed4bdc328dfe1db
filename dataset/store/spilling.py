"""The ways in which rows become a spill: in the order of writing, or sorted into piles."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store import memory
from fleetfeed.dataset.store.rows import Rows
from fleetfeed.dataset.store.spill import LABEL, Blocks, Spill, grouped, working_bytes
from fleetfeed.dataset.store.spill_space import SpillSpace
from fleetfeed.errors import ConfigError, DataError

_LAST_HASH = 2**64 - 1


class SpillWriter:
    """Keeps rows in the order in which they are added. Several threads may add them."""

    def __init__(self, space: SpillSpace, schema: Schema) -> None:
        self._space, self._schema = space, schema
        self._file = space.new_file(has_keys=False)

    def add(self, rows: _native.Store) -> None:
        self._file.append(rows, self._space.block_bytes)

    def drain(self, writer: _native.RowWriter) -> None:
        self._file.drain(writer, self._space.block_bytes)

    def finish(self, by_number: bool = False) -> Spill:
        """`by_number` is for pieces that were added in any order, each by rising number."""
        blocks = self._file.take_blocks()
        piles = grouped(_by_label(blocks) if by_number else blocks, self._space.pile_bytes)
        return _spill_of(self._space, self._schema, self._file, piles)


class ByPosition(NamedTuple):
    """An order: that of the rows' numbers or, without piece starts, that of their places."""

    permutation: _native.Permutation
    piece_starts: Sequence[int] | None
    # The positions that come. If they are None, any of the permutation's may.
    positions: range | None


class ByHash(NamedTuple):
    """No order, but all rows with the same value in this column are in one pile."""

    column: int


class PileSorter:
    """Takes rows in any order. `rows` and `size` are what is expected, and need not be exact."""

    def __init__(
        self, space: SpillSpace, schema: Schema, order: ByPosition | ByHash, rows: int, size: int
    ) -> None:
        self._space, self._schema, self._order = space, schema, order
        piles, block_bytes = space.divide(working_bytes(rows, size))
        last_key = _LAST_HASH
        if isinstance(order, ByPosition):
            last_key = max(0, len(order.positions or range(order.permutation.size)) - 1)
        self._file = space.new_file(has_keys=isinstance(order, ByPosition))
        self._writer = _native.PileWriter(self._file, last_key, piles, block_bytes)

    def add(self, rows: _native.Store) -> None:
        if isinstance(order := self._order, ByHash):
            self._writer.add_by_hash(rows, order.column)
        else:
            stride = order.positions.step if order.positions else 1
            self._writer.add_by_position(rows, order.permutation, order.piece_starts, stride)

    def finish(self) -> Spill:
        self._writer.finish(isinstance(self._order, ByPosition) and bool(self._order.positions))
        del self._writer
        blocks = _by_label(self._file.take_blocks())
        piles = np.split(blocks, np.flatnonzero(np.diff(blocks[:, LABEL])) + 1)
        return _spill_of(self._space, self._schema, self._file, piles if len(blocks) else [])


def copied(
    parts: Iterable[_native.Store], schema: Schema, limit: int | None, space: SpillSpace | None
) -> Rows:
    """The rows in their order and with their numbers: in memory if they fit, or else on disk."""
    writer = _native.RowWriter(schema.native, False)
    if space is None:
        budget = memory.tightest_budget(limit, 0)
        for part in parts:
            writer.copy_all(part)
            if budget and writer.memory > budget.available:
                raise DataError(f"a copy of the rows does not fit in {budget.name}; set spill_dir")
        return writer.take()
    spilled = None
    for part in parts:
        writer.copy_all(part)
        if spilled or writer.memory > space.room:
            with space.writing(writer.memory):
                (spilled := spilled or SpillWriter(space, schema)).drain(writer)
    return spilled.finish() if spilled else writer.take()


def transformed(
    rows: Rows,
    transform: Callable[[_native.Store], _native.Store],
    schema: Schema,
    space: SpillSpace | None,
) -> Rows:
    """New rows of `schema`: made at once in memory, and on disk from one pile at a time."""
    if not isinstance(rows, Spill):
        return transform(rows)
    assert space
    with space.writing(2 * rows.disk):
        writer = SpillWriter(space, schema)
        for pile in rows.piles():
            writer.add(transform(pile))
        return writer.finish()


def permuted(rows: Rows, schema: Schema, order: ByPosition, space: SpillSpace | None) -> Rows:
    """The same rows by rising position. In memory only the index is new, and on disk the file."""
    if not isinstance(rows, Spill):
        return _native.permute(rows, order.permutation, order.piece_starts)
    if space is None:
        raise ConfigError("the rows are on disk, so reordering them needs the setting spill_dir")
    needed = rows.bytes + len(rows) * _native.INDEX_BYTES_PER_ROW
    space.require_disk(needed)
    with space.writing(needed), progress_bar("sort", rows.bytes) as show:
        sorter, done = PileSorter(space, schema, order, len(rows), rows.bytes), 0
        for pile in rows.piles():
            sorter.add(pile)
            show(done := done + pile.bytes)
        return sorter.finish()


def _by_label(blocks: Blocks) -> Blocks:
    return blocks[np.argsort(blocks[:, LABEL], kind="stable")]


def _spill_of(
    space: SpillSpace, schema: Schema, file: _native.SpillFile, piles: Sequence[Blocks]
) -> Spill:
    spill = Spill(schema, space.folder, file, piles)
    metrics.add(spilled_bytes=spill.disk)
    return spill
