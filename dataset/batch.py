"""What iterating over a dataset yields."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset import _native
from fleetfeed.dataset.schema import Column, Schema


@dataclass(eq=False, slots=True)
class Ragged:
    """Rows of different lengths: row i is `values[offsets[i]:offsets[i + 1]]`."""

    values: NDArray[Any]
    offsets: NDArray[np.int64]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def tolist(self) -> list[list[Any]]:
        """A Python list per row."""
        values = self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.offsets.tolist())]


class Batch(Mapping[str, Any]):
    """Maps each slot's name to an array of `size` rows or to a `Ragged`.

    Datasets make batches. The arrays are writable, and no other batch or dataset shares them.
    """

    def __init__(self, schema: Schema, store: _native.Store, first: int, last: int) -> None:
        self.size = last - first
        self._slots, self._texts = schema.slots, schema.texts
        self._values, offsets, self._spans = store.transpose(first, last)
        self._offsets = offsets.reshape(-1, self.size + 1)
        self._built: dict[str, Any] = {}

    # A mapping's comparison of values makes no sense for arrays.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> Any:
        if name not in self._built:
            self._built[name] = self._build(self._slots[name])
        return self._built[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    def __repr__(self) -> str:
        return f"Batch(size={self.size}, slots={list(self)})"

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """True for each row that is a real instance."""
        return np.ones(self.size, dtype=np.bool_)

    @cached_property
    def ins_ids(self) -> list[str] | None:
        """Each row's instance id, or None without `parse_ins_id`."""
        return self._strings("ins_id")

    @cached_property
    def contents(self) -> list[str] | None:
        """Each row's content field, or None without `parse_content`."""
        return self._strings("content")

    def _build(self, column: Column) -> Any:
        start, end = self._spans[column.place]
        values = self._values[column.kind][start:end]
        if column.shape is None:
            return Ragged(values, self._offsets[column.ragged_place])
        if 2 * len(values) < len(self._values[column.kind]):
            values = values.copy()  # Labels kept for a metric must not keep every id of the batch.
        return values.reshape(self.size, *column.shape)

    def _strings(self, field: str) -> list[str] | None:
        if field not in self._texts:
            return None
        ragged = self._build(self._texts[field])
        text = ragged.values.tobytes()
        return [
            text[start:end].decode(errors="surrogateescape")
            for start, end in pairwise(ragged.offsets.tolist())
        ]
