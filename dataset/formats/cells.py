"""A column of a table, in the form that the native parser takes."""

from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Path = tuple[str, ...]  # A column's name, or the names that lead to a field of a struct.


class Cells(NamedTuple):
    values: NDArray[Any]  # float32 or of eight bytes each; for strings, all their bytes.
    string_ends: NDArray[np.int64] | None = None
    valid: NDArray[np.bool_] | None = None  # By value.
    offsets: NDArray[np.int64] | None = None  # By row, unless each has one value.

    @property
    def has_values(self) -> bool:
        count = len(self.values) if self.string_ends is None else len(self.string_ends) - 1
        return count > 0 and (self.valid is None or bool(self.valid.any()))

    def nested(self, offsets: NDArray[np.int64]) -> "Cells":
        """Joins the rows that lie between neighbouring offsets."""
        return self._replace(offsets=offsets if self.offsets is None else self.offsets[offsets])

    def first_strings(self, count: int) -> list[bytes]:
        """The starts of those that are not empty."""
        ends = [] if self.string_ends is None else self.string_ends[: 100 * count].tolist()
        spans = islice((span for span in pairwise(ends) if span[0] < span[1]), count)
        return [self.values[start:end][:100].tobytes() for start, end in spans]
