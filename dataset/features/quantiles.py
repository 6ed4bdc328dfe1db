"""From the cells of a column's histograms to its quantiles, with a bound on their rank.

A cell knows its least and greatest value, and its count. So a rank in a cell is at most half the
count from one whose value is known. Cells that are too heavy for that are counted again, in finer
cells. Nothing here depends on the order of the values, or on who counted them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native

MOST_EXACT_VALUES = 4096
# A share is at most 1/4000 from one of `SHARES`, whose value is at most 1/1400 off: under 1/1000.
_STEPS, _HEAVY_PART = 2000, 700
_TAIL = np.outer([1e-6, 1e-5, 1e-4], range(1, 10)).ravel()  # For clipping rare outliers.
SHARES = np.unique(np.concatenate([np.arange(_STEPS + 1) / _STEPS, _TAIL, 1 - _TAIL]))
_MIDDLES = (SHARES[:-1] + SHARES[1:]) / 2
_Values = NDArray[Any]  # Of the column's type.


class Distribution(NamedTuple):
    """Either all distinct values and how many are at most each, or the values at `SHARES`."""

    values: _Values
    ends: NDArray[np.unsignedinteger[Any]]  # Empty in the second case.

    def at(self, shares: NDArray[np.float64]) -> _Values:
        if len(self.ends):
            return self.values[np.searchsorted(self.ends, shares * int(self.ends[-1]))]
        return self.values[np.searchsorted(_MIDDLES, shares)]

    @property
    def needs_integers(self) -> bool:
        """Whether float64 would make one value of several."""
        rounded = self.values.astype(np.float64)
        return bool(((rounded[1:] == rounded[:-1]) & (self.values[1:] != self.values[:-1])).any())


class Ranges(NamedTuple):
    """Rising, from each first value to its last. Without any, all values count."""

    firsts: _Values
    lasts: _Values


class Cells(NamedTuple):
    """In rising order."""

    least: _Values
    greatest: _Values
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, summary: "_native._Summary") -> "Cells":
        least, greatest, counts = summary.cells()
        order = np.argsort(least)
        return cls(least[order], greatest[order], counts[order])

    def exactly(self) -> Distribution | None:
        if len(self.counts) > MOST_EXACT_VALUES or (self.least != self.greatest).any():
            return None
        ends = self.counts.cumsum()
        return Distribution(self.least, ends.astype(np.min_scalar_type(self.counts.sum())))


class Search:
    """For the values at `SHARES`, in one histogram of a column after another."""

    def __init__(self, count: int, dtype: str) -> None:
        self._most_in_cell = count // _HEAVY_PART
        self.found = Distribution(np.zeros(len(SHARES), dtype), np.zeros(0, np.uint8))
        self._open = np.arange(len(SHARES))
        # Of the open shares, from 1, among the values that the next histogram counts.
        self._ranks = np.ceil(SHARES * count).clip(1).astype(np.int64)

    def narrow(self, cells: Cells) -> Ranges | None:
        """Returns the ranges that the next histogram must count, if one is needed."""
        least, greatest, counts = cells
        ends = counts.cumsum()
        own = np.searchsorted(ends, self._ranks)
        above = ends[own] - self._ranks
        self.found.values[self._open] = np.where(
            2 * above + 1 >= counts[own], least[own], greatest[own]
        )
        is_heavy = (counts > self._most_in_cell) & (least != greatest)
        stays = is_heavy[own]
        self._open = self._open[stays]
        self._ranks = ((counts * is_heavy).cumsum()[own] - above)[stays]
        return Ranges(least[is_heavy], greatest[is_heavy]) if stays.any() else None
