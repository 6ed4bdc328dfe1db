"""A column of a table, in the form that the native parser takes."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Path = tuple[str, ...]  # A column's name, or the names that lead to a field of a struct.


class Cells(NamedTuple):
    values: NDArray[Any]  # float32 or of eight bytes each; for strings, all their bytes.
    string_ends: NDArray[np.int64] | None = None
    valid: NDArray[np.bool_] | None = None  # By value.
    offsets: NDArray[np.int64] | None = None  # By row, unless each has one value.
    text: Literal["string", "binary", "decimal"] = "string"  # What the strings are.

    def nested(self, offsets: NDArray[np.int64]) -> "Cells":
        """Joins the rows that lie between neighbouring offsets."""
        return self._replace(offsets=offsets if self.offsets is None else self.offsets[offsets])
