"""What a profile keeps of the exact counts of some values. Its size does not grow with them.

A value is counted under a key: an integer itself, a string's hash, or a float's bits.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Kind = Literal["ids", "integers", "floats", "times"]  # Ids have no order that means anything.
Integers = NDArray[np.int64]
SAMPLE_SIZE, TOP_SIZE = 4096, 20


def keys_of(values: NDArray[Any]) -> Integers:
    if values.dtype != np.float32:
        return np.ascontiguousarray(values)
    return np.asarray((values + np.float32(0)).view(np.uint32), np.int64)  # -0 becomes 0.


def values_of(keys: Integers, kind: Kind) -> NDArray[Any]:
    return keys.astype(np.uint32).view(np.float32) if kind == "floats" else keys


def lots_of(keys: Integers) -> NDArray[np.float64]:
    """A random number above 0 and up to 1 for each key, which is the same in every profile."""
    mixed = keys.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return ((mixed >> np.uint64(11)).astype(np.float64) + 1) / 2**53


class Sample(NamedTuple):
    """A priority sample (Duffield, Lund and Thorup): the keys whose count / lot passes a bar.

    A key is in it with the chance count / bar, so frequent ones always are.
    """

    keys: Integers  # Rising.
    counts: Integers
    bar: float = 0  # With 0 it has every key.

    def weights_of(self, counts: NDArray[Any]) -> NDArray[np.float64]:
        """How many keys one of its own stands for."""
        return np.asarray(np.maximum(1, self.bar / np.maximum(1, counts)))

    def counts_of(self, keys: Integers) -> Integers:
        """0 for those that it lacks."""
        places = self.keys.searchsorted(keys)
        counts = np.append(self.counts, 0)[places]
        return np.where(np.append(self.keys, 0)[places] == keys, counts, 0)


class Steps(NamedTuple):
    """Rising values, and how many are at most each but above the one before."""

    values: NDArray[Any]
    counts: Integers

    def at(self, *shares: float) -> NDArray[Any]:
        ends = self.counts.cumsum()
        return np.asarray(self.values[ends.searchsorted(np.array(shares) * ends[-1])])

    def where(self, is_kept: NDArray[np.bool_]) -> "Steps":
        return Steps(self.values[is_kept], self.counts[is_kept])


@dataclass(frozen=True, eq=False)
class Frequencies:
    kind: Kind
    total: int
    distinct: int
    top: Mapping[int, int]  # The counts of the most frequent keys, from the greatest.
    sample: Sample
    steps: Steps | None  # At the sample's values and the extremes, unless they are ids.
    strings: Mapping[int, str]  # Of some keys.

    def value_of(self, key: int) -> Any:
        if key in self.strings:
            return self.strings[key]
        if self.kind == "times":
            return np.datetime64(key, "us")
        return values_of(np.array([key]), self.kind)[0].item()

    def share_of(self, key: int) -> tuple[float, bool]:
        """With whether that is the share itself, and not only a bound."""
        keys = np.array([key])
        if count := self.top.get(key) or int(self.sample.counts_of(keys)[0]):
            return count / self.total, True
        most = int(min([self.sample.bar * lots_of(keys)[0], *self.top.values()]))
        return most / max(1, self.total), most == 0
