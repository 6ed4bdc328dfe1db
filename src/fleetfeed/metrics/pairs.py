"""Comparing a block of rows of the common label to the rare rows of their groups.

A table here has the rows' keys, and then any weights. A win scores 2 points, and a tie 1.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed.metrics.rows import CHUNK_ROWS, Ints, Table

# Over all ranks, the first numbers add up to the groups' AUCs times their weights, and the second
# to those weights.
Sums = list[tuple[float, float]]
_BITS_OF_ALL_WEIGHTS = 61  # Twice their sum fits int64.
_FRACTION_BITS, _HALF_WORD_BITS = 20, 32


class Pairs:
    """Counts each group's points."""

    def __init__(self, rare: Ints, common: Ints, own: Ints) -> None:
        """Each group's rows of either label on all ranks, and of both on this one."""
        self._rare, self._common, self._own = rare, common, own
        self._points = np.zeros(len(rare), np.int64)

    def compare(self, block: Table, rivals: Iterable[Table]) -> None:
        (own,) = block
        own.sort()
        for (keys,) in rivals:
            keys = np.sort(keys)  # Searches in order stay in the processor's cache.
            won = np.add(*_bounds(own, keys))
            if own.dtype.kind == "f":
                self._points += won.sum()
            else:
                np.add.at(self._points, _groups_of(keys), won)
        # Each rare row has also won against the rows of all earlier groups.
        self._points -= 2 * _starts(own, len(self._rare)) * self._rare

    def sums(self) -> Sums:
        counted = (self._rare > 0) & (self._common > 0)
        rare, common = self._rare[counted], self._common[counted]
        shares = self._points[counted] / (2.0 * rare * common)
        return [(float((shares * (rare + common)).sum()), int(self._own[counted].sum()))]


class Units(NamedTuple):
    """Weights are added as whole numbers of a unit, so that no sum depends on who has which row."""

    exponents: Ints  # The unit of each label is 2 to that power.

    @classmethod
    def of(cls, heaviest: NDArray[np.float64], rows: int) -> "Units":
        """The finest in which the weights of so many rows can be added up."""
        return cls(np.frexp(heaviest)[1] + rows.bit_length() - _BITS_OF_ALL_WEIGHTS)

    def counted(self, label: int, weights: NDArray[Any]) -> Ints:
        exact = np.ldexp(weights.astype(np.float64), -self.exponents[label])
        units: Ints = np.rint(exact).clip(1).astype(np.int64)
        return units

    def in_one_unit(self, by_label: Ints) -> NDArray[np.float64]:
        """The sum of each line's two counts, in the larger unit."""
        both = np.ldexp(by_label.astype(np.float64), self.exponents - self.exponents.max())
        sums: NDArray[np.float64] = both.sum(axis=1)
        return sums


class WeightedPairs:
    """Counts the points against each common row, which are the same whichever rank has the row."""

    def __init__(self, rare: Ints, common: Ints, both: NDArray[np.float64]) -> None:
        """Each group's weight on all ranks: of either label in its own unit, and of both."""
        self._rare, self._sums = rare, [0, 0]
        # The common rows stand for their whole group, unless it has only one label.
        self._factors = np.where(rare > 0, both / common.clip(1), 0)

    @staticmethod
    def bytes_per_row(key_type: np.dtype[Any]) -> int:
        """Of a block, while it is sorted."""
        return key_type.itemsize + 24

    def compare(self, block: Table, rivals: Iterable[Table]) -> None:
        own, weights = block
        weights[:] = weights[own.argsort()]
        own.sort()
        # A rare row's points begin with its group, and fall by half where its ties begin and end.
        steps = np.zeros(len(own) + 1, np.int64)
        np.add.at(steps, _starts(own, len(self._rare)), 2 * self._rare)
        for keys, theirs in rivals:
            order = keys.argsort()
            for bound in _bounds(own, keys[order]):
                np.subtract.at(steps, bound, theirs[order])
        points = np.cumsum(steps, out=steps)[:-1]
        for first in range(0, len(own), CHUNK_ROWS):
            some = slice(first, first + CHUNK_ROWS)
            groups = _groups_of(own[some])
            worth = weights[some] * self._factors[groups]
            self._sums[0] += _fixed_sum(worth * (points[some] / (2 * self._rare[groups].clip(1))))
            self._sums[1] += _fixed_sum(worth)

    def sums(self) -> Sums:
        """In pieces that floats hold exactly."""
        pieces = [
            [float(each % 2**_HALF_WORD_BITS), float(each >> _HALF_WORD_BITS << _HALF_WORD_BITS)]
            for each in self._sums
        ]
        return list(zip(*pieces, strict=True))


def keys_of(groups: Ints, scores: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """They sort by group and then by score, as numpy sorts complex numbers by their two parts."""
    keys = np.empty(len(groups), dtype)
    if dtype.kind == "f":
        keys[:] = scores
    elif dtype.kind == "c":
        keys.real, keys.imag = groups, scores
    else:
        bits = scores.view(np.int32)
        size = bits & 0x7FFFFFFF
        keys[:] = (groups << 32) + 2**31 + np.where(bits < 0, -size, size)
    return keys


def _groups_of(keys: NDArray[Any]) -> Ints:
    if keys.dtype.kind == "f":
        return np.zeros(len(keys), np.int64)
    return keys.real.astype(np.int64) if keys.dtype.kind == "c" else keys >> 32


def _starts(block: NDArray[Any], groups: int) -> Ints:
    """Of each group, in a sorted block."""
    return np.searchsorted(block, keys_of(np.arange(groups), np.array(-np.inf, "f4"), block.dtype))


def _bounds(block: NDArray[Any], keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """Where the keys of a sorted block that equal each given one begin, and where they end."""
    first = np.searchsorted(block, keys)
    end = first.copy()
    if len(block):
        is_tied = block.take(first, mode="clip") == keys
        end[is_tied] = np.searchsorted(block, keys[is_tied], "right")
    return first, end


def _fixed_sum(numbers: NDArray[np.float64]) -> int:
    """In fixed point, where the order of the terms does not matter."""
    fractions, wholes = np.modf(numbers)
    low = np.rint(fractions * 2**_FRACTION_BITS).astype(np.int64).sum()
    return (int(wholes.astype(np.int64).sum()) << _FRACTION_BITS) + int(low)
