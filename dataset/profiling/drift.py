"""How far two sets of values are apart: their total variation distance, less what chance gives.

The overlap of two histograms is the sum of the lesser share in each bin, and the distance is 1
minus that. Two samples of sparse ids overlap little even if nothing has changed. So the overlap is
divided by the least that dealing the same values out to the two sides at random would likely give.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed.dataset.profiling.frequencies import Frequencies, Sample, Steps

NOTABLE, SEVERE = 0.05, 0.25
_DEVIATIONS = 3  # Chance falls that far short about once in a thousand times.
_QUANTILES = 20
_SEVERAL_FOLD = 3
_ROOT_ERROR = 2  # The root of a count has a deviation of about a half.
_LEAST_GAP = 90 * 86400 * 10**6  # Times that are closer may just be those of other days.
_Floats = NDArray[np.float64]
_log_gamma = np.vectorize(math.lgamma, otypes=[float])


def of_values(first: Frequencies, second: Frequencies, defaults: Sequence[Any] = ()) -> float:
    """Ids are compared one by one, numbers in bins, and plain integers in both ways.

    Ids may all have changed although a default has stayed, so that is left out of them.
    """
    if not (first.total and second.total):
        return 0.0
    found = []
    if first.steps and second.steps:
        found.append(_of_numbers(first.steps, second.steps))
    if {first.kind, second.kind} <= {"ids", "integers"}:
        (a, a_size), (b, b_size) = _without(first, defaults), _without(second, defaults)
        found.append(_of_samples(a, b, a_size, b_size))
    return max(found, default=1.0)


def of_bins(first: ArrayLike, second: ArrayLike) -> float:
    """For the counts in the same bins."""
    a, b = (Sample(np.flatnonzero(c), c[c > 0]) for c in map(np.asarray, (first, second)))
    return _of_samples(a, b, int(a.counts.sum()), int(b.counts.sum()))


def of_rates(first: tuple[float, float], second: tuple[float, float]) -> float:
    """The part of the greater rate that the lesser lacks, if they differ several-fold.

    Each is a count and its total. A rare label may vanish while few of all values change.
    """
    if not (first[1] and second[1]):
        return 0.0
    (few, of_few), (many, of_many) = sorted([first, second], key=lambda each: each[0] / each[1])
    lesser = (math.sqrt(max(0, few)) + _ROOT_ERROR) ** 2 / of_few
    greater = max(0, math.sqrt(max(0, many)) - _ROOT_ERROR) ** 2 / of_many
    return round(1 - lesser / greater, 6) if greater >= _SEVERAL_FOLD * lesser else 0.0


def of_exceptions(first: Frequencies, second: Frequencies) -> float:
    """Where both sides have mostly the same value, for the rate of all others."""
    sides, key = (first, second), next(iter(first.top), 0)
    if any(2 * side.top.get(key, 0) <= side.total for side in sides):
        return 0.0
    return of_rates(*((side.total - side.top[key], side.total) for side in sides))


def of_far_times(now: Steps, before: Steps, defaults: Sequence[Any]) -> float:
    """For times that a gap parts from all the other side's, which is longer than their span."""
    now, before = (side.where(~np.isin(side.values, defaults)) for side in (now, before))
    if not (now.counts.sum() and before.counts.sum()):
        return 0.0
    low, high = before.at(0.01, 0.99).tolist()
    times = np.union1d(now.values, before.values)
    era_starts = times[1:][np.diff(times.astype(float)) > max(high - low, _LEAST_GAP)]
    eras = ((era_starts.searchsorted(side.values, "right"), side.counts) for side in (now, before))
    return of_bins(*(np.bincount(*each).astype(np.int64) for each in eras))


def _without(side: Frequencies, left_out: Sequence[Any]) -> tuple[Sample, int]:
    keys, counts, bar = side.sample
    is_kept = ~np.isin(keys, np.array(left_out, np.int64))
    return Sample(keys[is_kept], counts[is_kept], bar), side.total - int(counts[~is_kept].sum())


def _of_numbers(*sides: Steps) -> float:
    """The bins lie between both sides' quantiles. A value that is several has a bin to itself."""
    shares = np.linspace(0, 1, _QUANTILES + 1)[1:].tolist()
    edges, repeats = np.unique([side.at(*shares) for side in sides], return_counts=True)
    common = edges[repeats > 1]

    def counts_of(side: Steps) -> NDArray[np.int64]:
        bins = edges.searchsorted(side.values) + common.searchsorted(side.values, "right")
        return np.bincount(bins, side.counts).astype(np.int64)

    return of_bins(*map(counts_of, sides))


def _of_samples(first: Sample, second: Sample, first_size: int, second_size: int) -> float:
    if not (first_size and second_size):
        return 0.0
    keys = np.union1d(first.keys, second.keys)
    a, b = (side.counts_of(keys).astype(float) for side in (first, second))
    chance = _Chance(first, second, first_size, second_size)
    weight_a, weight_b = first.weights_of(a), second.weights_of(b)
    # Both samples drew the same lots, so a key that is in the pickier one is in both.
    weight_both = np.maximum(weight_a, weight_b) * (a * b > 0)

    def summed(of_bin: Callable[[_Floats], _Floats]) -> float:
        """Over all keys. A sample tells nothing of a key that it lacks, hence the three terms."""
        totals, places = np.unique(np.concatenate([a, b, a + b]), return_inverse=True)
        of_a, of_b, of_both = of_bin(totals)[places].reshape(3, -1)
        return float(
            (weight_a * of_a + weight_b * of_b + weight_both * (of_both - of_a - of_b)).sum()
        )

    overlap = float((weight_both * np.minimum(a / first_size, b / second_size)).sum())
    least = summed(chance.overlap) - _DEVIATIONS * math.sqrt(max(0, summed(chance.variance)))
    is_telling = least * (first_size + second_size) > 1e-3  # Less is a rounding error.
    return round(max(0.0, 1 - overlap / least), 6) if is_telling else 0.0


class _Chance:
    """The overlap in a bin, if its `totals` values are dealt out to the two sides at random."""

    def __init__(self, first: Sample, second: Sample, first_size: int, second_size: int) -> None:
        self._samples, self._size = (first, second), first_size + second_size
        self._p, self._q = first_size / self._size, second_size / self._size

    def overlap(self, totals: _Floats) -> _Floats:
        return np.maximum(0, totals / self._size - self._shortfall(totals))

    def variance(self, totals: _Floats) -> _Floats:
        p, q, mean, most = self._p, self._q, self.overlap(totals), totals / self._size
        squares = totals * self._narrowing(totals) * (p / q + q / p) / 2 / self._size**2
        # The first holds for large bins. The second is a bound, which is tight for small ones.
        dealing = np.minimum(squares - (most - mean) ** 2, mean * (most - mean))
        first, second = self._samples
        weight = np.maximum(first.weights_of(totals * p), second.weights_of(totals * q))
        variance: _Floats = np.maximum(0, dealing) + mean * most * (weight - 1)
        return variance

    def _shortfall(self, totals: _Floats) -> _Floats:
        """By de Moivre's mean absolute deviation of a binomial."""
        n = np.maximum(1, totals)
        k = np.floor(n * self._p) + 1
        log_ways = _log_gamma(n + 1) - _log_gamma(k) - _log_gamma(n - k + 1)
        half = np.exp(log_ways + k * math.log(self._p) + (n - k + 1) * math.log(self._q))
        shortfall: _Floats = half * np.sqrt(self._narrowing(n)) / (self._p * self._q * self._size)
        return shortfall

    def _narrowing(self, totals: _Floats) -> _Floats:
        """Each side's size is fixed, so a bin that holds most values can vary only little."""
        return (self._size - totals) / (self._size - 1)
