"""The ways in which rows become piles: in the order of writing, or sorted."""

from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store.piles import (
    BYTES,
    LABEL,
    ROWS,
    Blocks,
    ByHash,
    ByPosition,
    Piles,
    by_label,
    gathering_bytes,
    grouped,
    working_bytes,
)
from fleetfeed.dataset.store.spill_space import SpillSpace

_LAST_HASH = 2**64 - 1


class KeyTooLarge(Exception):
    """The rows of one key do not fit in memory."""


class SpillWriter:
    """Keeps rows in the order in which they are added. Several threads may add them."""

    def __init__(self, space: SpillSpace, schema: Schema, by_number: bool = False) -> None:
        """`by_number` is for pieces that are added in any order, each by rising number."""
        self._space, self._schema, self._by_number = space, schema, by_number
        self._file = space.new_file(has_keys=False)

    def add(self, rows: _native.Store) -> None:
        self._file.append(rows, self._space.block_bytes, self._by_number)

    def drain(self, writer: _native.RowWriter) -> None:
        self._file.drain(writer, self._space.block_bytes, self._by_number)

    def finish(self) -> Piles:
        blocks = self._file.take_blocks()
        piles = grouped(by_label(blocks) if self._by_number else blocks, self._space.pile_bytes)
        return _piles_of(self._space, self._schema, self._file, piles)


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
            self._writer.add_by_hash(rows, order.key.number)
        else:
            stride = order.positions.step if order.positions else 1
            self._writer.add_by_position(rows, order.permutation, order.piece_starts, stride)

    def finish(self) -> Piles:
        self._writer.finish(isinstance(self._order, ByPosition) and bool(self._order.positions))
        del self._writer
        return _piles_of(self._space, self._schema, self._file, list(self._piles_that_fit()))

    def _piles_that_fit(self) -> Iterator[Blocks]:
        """Those just written. One that is too large is divided, as far as its keys allow."""
        blocks, space, order = by_label(self._file.take_blocks()), self._space, self._order
        piles = np.split(blocks, np.flatnonzero(np.diff(blocks[:, LABEL])) + 1)
        column = order.key.number if isinstance(order, ByHash) else None
        for pile in filter(len, piles):
            rows, size = int(pile[:, ROWS].sum()), int(pile[:, BYTES].sum())
            if column is None:
                fits = rows == 1 or working_bytes(rows, size) <= space.room_to_read
            else:
                fits = gathering_bytes(rows, size) <= space.room_to_gather
            if fits:
                yield pile
            elif self._file.divide(self._schema.native, pile, column):
                yield from self._piles_that_fit()
            else:
                self._refuse_key(pile, rows, size)

    def _refuse_key(self, pile: Blocks, rows: int, size: int) -> NoReturn:
        if not isinstance(order := self._order, ByHash):
            raise _native.InvalidRows("an instance came twice")
        first = self._file.read(self._schema.native, pile[:1], False)
        key = _native.first_key(first, order.key.number).decode(errors="backslashreplace")
        shown = f"{key!r:.200}" if order.key.kind == _native.TEXT else key
        raise KeyTooLarge(
            f"the {rows} rows with the key {shown} take "
            f"{size + rows * _native.INDEX_BYTES_PER_ROW} bytes, so bringing them together needs "
            f"{gathering_bytes(rows, size)} bytes of memory, and the limit leaves "
            f"{self._space.room_to_gather}; filter that key out, or give the dataset more memory"
        )


def _piles_of(
    space: SpillSpace, schema: Schema, file: _native.SpillFile, blocks: Sequence[Blocks]
) -> Piles:
    piles = Piles(schema, space.folder, file, blocks)
    metrics.add(spilled_bytes=piles.disk)
    return piles
