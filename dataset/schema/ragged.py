"""Rows of different lengths."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fleetfeed.common import checks


@dataclass(eq=False, slots=True)
class Ragged:
    """Rows of different lengths. Row i is `values[offsets[i]:offsets[i + 1]]`.

    `Ragged(values, offsets)` takes two numpy arrays, and neither copies nor checks them.

    Attributes:
        values: All rows' values in one array. For sequences of sequences, as `DataFeeder` makes,
            it is another `Ragged`.
        offsets: Where each row starts, and then where the last one ends, as int64.

    Examples:
        >>> ragged = ff.Ragged(np.array([1, 2, 3]), np.array([0, 2, 2, 3]))
        >>> len(ragged), ragged.tolist()
        (3, [[1, 2], [], [3]])
    """

    __module__ = "fleetfeed"  # Pickles then hold the public name.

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

    def __getitem__(self, rows: Any) -> Any:
        """Returns one row's values for an integer, and otherwise a `Ragged` of the rows chosen.

        Args:
            rows: An integer, a slice, integers, or a bool for each row, as in numpy.

        Raises:
            IndexError: There is no such row.

        Examples:
            >>> batch["tags"][0], batch["tags"][[1, 0]].tolist()
            (array([7, 8]), [[], [7, 8]])
        """
        starts, ends = self.offsets[:-1][rows], self.offsets[1:][rows]
        if starts.ndim == 0:
            return self.values[starts:ends]
        if starts.ndim > 1:
            raise IndexError("a Ragged takes one index, which chooses rows")
        offsets = offsets_of(ends - starts)
        shifts = np.repeat(starts - offsets[:-1], ends - starts)
        return Ragged(self.values[np.arange(offsets[-1]) + shifts], offsets)

    @classmethod
    def from_lists(cls, rows: Iterable[Iterable[Any]], dtype: DTypeLike = np.int64) -> "Ragged":
        """Returns the `Ragged` with these rows.

        Args:
            rows: Each row's values.
            dtype: The type of the values. To int64, ids from 2^63 on wrap around, as in a batch.

        Raises:
            ConfigError: The type is an integer, and a value is not.

        Examples:
            >>> ff.Ragged.from_lists([[1, 2], [], [3]]).offsets
            array([0, 2, 2, 3])
        """
        lists = [list(row) for row in rows]
        values = list(chain.from_iterable(lists))
        if np.dtype(dtype) == np.int64:
            ids = [checks.integer("a value", each, -(2**63), 2**64 - 1) % 2**64 for each in values]
            array = np.array(ids, np.uint64).view(np.int64)
        else:
            array = np.array(values, dtype)
        return cls(array, offsets_of([len(row) for row in lists]))

    def to_padded(
        self, width: int | None = None, side: Literal["left", "right"] = "right", value: Any = None
    ) -> NDArray[Any]:
        """Returns an array with a line for each row. A long row is cut on the side of the padding.

        Args:
            width: The length of a line. The default is that of the longest row.
            side: Where the padding goes.
            value: What it is made of. The default is 0, or "" among strings.

        Examples:
            >>> batch["tags"].to_padded(3, side="left")
            array([[0, 7, 8],
                   [0, 0, 0]])
        """
        longest = int(self.lengths.max(initial=0))
        width = longest if width is None else checks.integer("width", width, 0)
        starts, ends = self.offsets[:-1, None], self.offsets[1:, None]
        is_left = checks.choice("side", side, ["left", "right"]) == "left"
        places = (ends - width if is_left else starts) + np.arange(width)
        is_real = (starts <= places) & (places < ends)
        if value is None:
            value = "" if self.values.dtype == object else 0
        padded = np.full(places.shape + self.values.shape[1:], value, self.values.dtype)
        padded[is_real] = self.values[places[is_real]]
        return padded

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
