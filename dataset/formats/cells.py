"""A column of a table, in the form that the native parser takes."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.schema.ragged import offsets_of

Path = tuple[str, ...]  # A column's name, or the names that lead to a field of a struct.


class Cells(NamedTuple):
    values: NDArray[Any]  # float32 or of eight bytes each; for strings, all their bytes.
    string_ends: NDArray[np.int64] | None = None
    valid: NDArray[np.bool_] | None = None  # By value.
    offsets: NDArray[np.int64] | None = None  # By row, unless each has one value.
    text: Literal["string", "binary", "decimal"] = "string"  # What the strings are.
    has_list: NDArray[np.bool_] | None = None  # By row. A missing list is not an empty one.

    def nested(
        self, offsets: NDArray[np.int64], has_list: NDArray[np.bool_] | None = None
    ) -> "Cells":
        """Joins the rows that lie between neighbouring offsets."""
        inner = self._with_missing_lists_as_items()
        joined = offsets if inner.offsets is None else inner.offsets[offsets]
        return inner._replace(offsets=joined, has_list=has_list)

    def _with_missing_lists_as_items(self) -> "Cells":
        if self.offsets is None or self.has_list is None:
            return self
        gaps = self.offsets[:-1][~self.has_list]
        valid = np.ones(self.offsets[-1], np.bool_) if self.valid is None else self.valid
        cells = self._replace(
            valid=np.insert(valid, gaps, False), offsets=self.offsets + offsets_of(~self.has_list)
        )
        if (ends := self.string_ends) is None:
            return cells._replace(values=np.insert(self.values, gaps, 0))
        return cells._replace(string_ends=np.insert(ends, gaps, ends[gaps]))
