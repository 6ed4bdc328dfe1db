"""What iterating over a dataset yields."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.schema import logkey
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.schema import Column, Schema


class Batch(Mapping[str, NDArray[Any] | Ragged]):
    """Maps each slot's name to an array of `size` rows or to a `Ragged`.

    Datasets make batches. The arrays are writable, and no other batch or dataset shares them.
    """

    def __init__(self, schema: Schema, columns: Columns, bookmark: Any = None) -> None:
        self.size = columns.size
        self._slots, self._texts, self._ins_id = schema.slots, schema.texts, schema.ins_id
        self._columns = columns
        self._bookmark = bookmark  # For `state_dict(batch)`.
        self._built: dict[str, NDArray[Any] | Ragged] = {}

    # A mapping's comparison of values makes no sense for arrays.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> NDArray[Any] | Ragged:
        if (built := self._built.get(name)) is None:
            built = self._built[name] = self._columns.slot(self._slots[name])
        return built

    def __contains__(self, name: object) -> bool:
        return name in self._slots

    def __iter__(self) -> Iterator[str]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)

    def __repr__(self) -> str:
        return f"Batch(size={self.size}, slots={list(self)})"

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """True for each row that is a real instance."""
        return np.arange(self.size) < self._columns.real_size

    @cached_property
    def ins_ids(self) -> list[str] | None:
        """Each row's logkey if those are parsed, or else its instance id; None without either."""
        return self._strings(self._ins_id)

    @cached_property
    def line_ids(self) -> list[str] | None:
        """Each row's instance id even beside a logkey, or None without `parse_ins_id`."""
        return self._strings(self._texts.get("ins_id"))

    @cached_property
    def contents(self) -> list[str] | None:
        """Each row's content field, or None without `parse_content`."""
        return self._strings(self._texts.get("content"))

    @cached_property
    def search_ids(self) -> NDArray[np.int64] | None:
        """From each row's logkey, or None without `parse_logkey`. So are `cmatches` and `ranks`."""
        return self._logkey_part(logkey.SEARCH_ID)

    @cached_property
    def cmatches(self) -> NDArray[np.int64] | None:
        return self._logkey_part(logkey.CMATCH)

    @cached_property
    def ranks(self) -> NDArray[np.int64] | None:
        return self._logkey_part(logkey.RANK)

    def _logkey_part(self, characters: range) -> NDArray[np.int64] | None:
        column = self._texts.get("logkey")
        return logkey.read_number(self._columns.ragged(column), characters) if column else None

    def _strings(self, column: Column | None) -> list[str] | None:
        if column is None:
            return None
        ragged = self._columns.ragged(column)
        text = ragged.values.tobytes()
        return [
            text[start:end].decode(errors="surrogateescape")
            for start, end in pairwise(ragged.offsets.tolist())
        ]
