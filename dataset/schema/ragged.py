"""Rows of different lengths."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(eq=False, slots=True)
class Ragged:
    """Rows of different lengths. Row i is `values[offsets[i]:offsets[i + 1]]`.

    Attributes:
        values: All rows' values in one array. For sequences of sequences, as `DataFeeder` makes,
            it is another `Ragged`.
        offsets: Where each row starts, and then where the last one ends, as int64.

    Examples:
        >>> ragged = ff.Ragged(np.array([1, 2, 3]), np.array([0, 2, 2, 3]))
        >>> len(ragged), ragged.tolist()
        (3, [[1, 2], [], [3]])
    """

    values: Any
    offsets: NDArray[np.int64]

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of values in each row. It is computed from `offsets` each time.

        Examples:
            >>> batch["tags"].lengths
            array([2, 0])
        """
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def tolist(self) -> list[list[Any]]:
        """Returns a Python list for each row.

        Examples:
            >>> batch["tags"].tolist()
            [[7, 8], []]
        """
        values = self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.offsets.tolist())]


def offsets_of(lengths: Any) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def checked_offsets(ragged: Ragged, first: int = 0, end: int | None = None) -> NDArray[np.int64]:
    """The offsets of rows `first` to `end` of a user's `Ragged`, or a ValueError."""
    given = np.asarray(ragged.offsets[first : None if end is None else end + 1])
    offsets = given.astype(np.int64)
    bounded = np.concatenate([[0], offsets, [len(ragged.values)]])
    if not len(offsets) or (offsets != given).any() or (np.diff(bounded) < 0).any():
        raise ValueError("the offsets do not fit the values")
    return offsets
