"""Bins with round edges, which are the same for all sides of a comparison."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.profiling.frequencies import Frequencies, Steps, lots_of

_BINS = 28  # At most, about.
_TAIL = 0.005  # On each side, so many values may be outliers.
_SKEW = 25  # A range of so many medians gets bins that grow.
_MINUTE, _HOUR, _DAY = 60 * 10**6, 3600 * 10**6, 86400 * 10**6
_WIDTHS_OF_TIMES = [
    *(10**power * each for power in range(7) for each in (1, 2, 5)),
    *(each * unit for unit in (10**6, _MINUTE) for each in (10, 15, 30, 60)),
    *(each * _MINUTE for each in (2, 5)),
    *(each * _HOUR for each in (2, 3, 6, 12, 24)),
]
_Edges = NDArray[np.float64]


class Histogram(NamedTuple):
    counts: list[NDArray[np.int64]]  # Of each side.
    edges: _Edges  # As numpy's. Outliers are in bins that end at an infinity.
    is_whole: bool = True  # Whether all values are whole numbers.
    beyond: str = "more"  # What the values after the last finite edge are.


def of_values(sides: Sequence[Frequencies], defaults: Sequence[Any] = ()) -> Histogram:
    """A default may lie far from all real values, so it does not decide the range."""
    steps = [side.steps for side in sides if side.steps]
    finite = [each.where(np.isfinite(each.values)) for each in steps]
    real = [each.where(~np.isin(each.values, defaults)) for each in finite]
    usual = [each for each in real if len(each.values)] or [e for e in finite if len(e.values)]
    values = np.concatenate([each.values for each in finite]).astype(float)
    is_whole = bool((values == np.floor(values)).all())
    edges = _edges(usual, values, is_whole, sides[0].kind == "times") if usual else np.zeros(1)
    counts = np.array([_counts(each, edges) for each in steps])
    first, end = int(not counts[:, 0].any()), len(edges) + int(counts[:, -1].any())
    edges = np.concatenate([[-np.inf], edges, [np.inf]])
    return Histogram(list(counts[:, first:end]), edges[first : end + 1], is_whole)


def of_ranks(sides: Sequence[Frequencies]) -> Histogram:
    """Ids from the most frequent on, as the last side ranks them, and then those that it lacks.

    Where a sample does not have all ids, the counts are estimates.
    """
    ranked = sides[-1].sample
    order = np.lexsort([lots_of(ranked.keys), -ranked.counts])
    keys, weights = ranked.keys[order], ranked.weights_of(ranked.counts[order])
    ranks = weights.cumsum() - weights + 1
    last = ranks.max(initial=1)
    edges = _growing(1, 1, last) if last > _BINS else np.arange(1, last + 2)
    bins, counts = edges.searchsorted(ranks, "right") - 1, []
    for side in sides:
        own = side.sample.counts_of(keys)
        known = own * np.maximum(weights, side.sample.weights_of(own))
        found = np.bincount(bins, known, len(edges)).round().astype(np.int64)
        found[-1] = 0 if side is sides[-1] else max(0, side.total - found.sum())
        counts.append(found[: len(edges) - 1 + (len(sides) > 1)])
    return Histogram(counts, np.append(edges, [np.inf] * (len(sides) > 1)), beyond="new")


def _counts(steps: Steps, edges: _Edges) -> NDArray[np.int64]:
    """With those below and above the edges. A float32 of 0.7 has reached the edge 0.7."""
    if steps.values.dtype == np.float32:
        largest = np.finfo(np.float32).max
        edges = edges.clip(-largest, largest).astype(np.float32)
    bins = edges.searchsorted(steps.values, "right") - (steps.values == edges[-1])
    return np.bincount(bins, steps.counts, len(edges) + 1).astype(np.int64)


def _edges(usual: list[Steps], values: NDArray[Any], is_whole: bool, are_times: bool) -> _Edges:
    lows, medians, highs = np.array([each.at(_TAIL, 0.5, 1 - _TAIL) for each in usual], float).T
    low, high, least, greatest = lows.min(), highs.max(), values.min(), values.max()
    reach = (high - low) / 2 or math.inf
    low = least if low - least <= reach else low
    high = greatest if greatest - high <= reach else high
    is_skewed = high > _SKEW * abs(low) and high - low > _SKEW * (medians.min() - low)
    if is_skewed and len(np.unique(values)) > _BINS and not are_times:
        positive = [each.where(each.values > 0) for each in usual]
        start = min(float(each.at(_TAIL)[0]) for each in positive if len(each.values))
        if high > _SKEW * start:
            return _growing(low, start, high)
    wanted = (high - low or abs(high) or 1) / _BINS if high > low or not is_whole else 1
    width = _width_of_times(wanted) if are_times else _round_up(max(wanted, is_whole))
    first = math.floor(low / width)
    last = high // width + 1 if is_whole else max(math.ceil(high / width), first + 1)
    return np.array([float(f"{each * width:.16g}") for each in range(first, int(last) + 1)])


def _growing(low: float, start: float, high: float) -> _Edges:
    powers = range(math.floor(math.log10(start)), math.floor(math.log10(high)) + 2)
    if 3 * len(powers) > _BINS:
        stride = -(-len(powers) // _BINS)
        edges = [float(f"1e{power}") for power in range(powers[0], powers[-1] + stride, stride)]
    else:
        edges = [float(f"{each}e{power}") for power in powers for each in (1, 2, 5)]
    kept = edges[max(0, bisect_right(edges, start) - 1) : bisect_right(edges, high) + 1]
    return np.array([0.0] * bool(low < kept[0]) + kept)


def _round_up(width: float) -> float:
    power = math.floor(math.log10(width))
    return next(nice for each in (1, 2, 5, 10) if (nice := float(f"{each}e{power}")) >= width)


def _width_of_times(wanted: float) -> float:
    fitting = [each for each in _WIDTHS_OF_TIMES if each >= wanted]
    return min(fitting) if fitting else _round_up(wanted / _DAY) * _DAY
