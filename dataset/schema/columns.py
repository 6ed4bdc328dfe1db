"""Some rows, transposed into an array per column."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.schema import strings
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.schema import Column, Schema
from fleetfeed.errors import DataError

# Consecutive rows: their store, the first row, and the row after the last.
Run = tuple[_native.Store, int, int]
Span = tuple[NDArray[Any], int, int]  # An array, and a range of its items as if it were flat.


def count_rows(runs: Sequence[Run]) -> int:
    return sum(end - first for _, first, end in runs)


class Columns:
    def __init__(
        self, schema: Schema, transposed: "_native._Transposed", is_kept_whole: bool = False
    ) -> None:
        self._line_is_batch, self._is_kept_whole = schema.line_is_batch, is_kept_whole
        self._values, offsets, self._spans, self.real_size, self.size, self.group_offsets = (
            transposed
        )
        self._offsets = offsets.reshape(-1, self.size + 1)

    @classmethod
    def of(cls, schema: Schema, rows: _native.Store) -> "Columns":
        return cls(schema, _native.BatchMaker(schema.native, 0, None).make([(rows, 0, len(rows))]))

    def flat(self, column: Column) -> NDArray[Any]:
        start, end = self._spans[column.number]
        return self._values[column.kind][start:end]

    def ragged(self, column: Column) -> Ragged:
        start, end = self._spans[column.number]  # Not through `flat`: this runs for every slot.
        return Ragged(self._values[column.kind][start:end], self._offsets[column.ragged_number])

    def ragged_spans(self, column: Column) -> list[Span] | None:
        """Where `slot` would find its values and its offsets. None if it is not that simple."""
        is_other = column.dims is not None or column.kind == _native.TEXT or self._line_is_batch
        if column.ragged_number is None or is_other:
            return None
        first = column.ragged_number * (self.size + 1)
        return [
            (self._values[column.kind], *self._spans[column.number]),
            (self._offsets, first, first + self.size + 1),
        ]

    def slot(self, column: Column) -> NDArray[Any] | Ragged:
        if column.kind == _native.TEXT:
            return self._strings(column)
        if column.dims is None and not self._line_is_batch:
            return self.ragged(column)
        values = self.flat(column)
        if column.dims is None:
            return Ragged(values, np.arange(len(values) + 1, dtype=np.int64))
        if 2 * len(values) < len(self._values[column.kind]) and not self._is_kept_whole:
            values = values.copy()  # Labels kept for a metric must not keep every id of the batch.
        return values.reshape(self._stated_dims(column, column.dims, len(values)))

    def _strings(self, column: Column) -> NDArray[np.object_] | Ragged:
        if column.dims is None:
            return strings.unpacked_rows(self.ragged(column))
        real = strings.unpacked(self.flat(column)).reshape(column.dims)
        padding = np.full((self.size - len(real), *real.shape[1:]), "", object)
        return np.concatenate([real, padding]) if len(padding) else real

    def _stated_dims(self, column: Column, dims: tuple[int, ...], count: int) -> Sequence[int]:
        """The first record says what each -1 is. A leading one follows the batch, if it must."""
        if column.sizes is None:
            return dims
        stated = self.flat(column.sizes).reshape(self.size, dims.count(-1))
        sizes = iter(stated[0].tolist() if self.size else [0] * len(dims))
        shape = [next(sizes) if size == -1 else size for size in dims]
        if dims[0] == -1 and (item := math.prod(shape[1:])):
            shape[0] = count // item
        later = stated[:, int(dims[0] == -1) :]
        if math.prod(shape) != count or min(shape) < 0 or (later != later[:1]).any():
            raise DataError(
                f"the records of one batch do not all fit the shape {shape} that the first states",
                slot=column.name,
            )
        return shape
