"""A profile's entries in the order in which they are shown, beside what they are compared with."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fleetfeed.dataset.profiling.drift import NOTABLE
from fleetfeed.dataset.profiling.slot_profile import SlotProfile


class Source(NamedTuple):
    """What was profiled."""

    rows: int
    files: tuple[str, ...]


class Comparison(NamedTuple):
    entries: Mapping[str, SlotProfile]
    source: Source
    against: Source | None = None
    gone: tuple[str, ...] = ()  # The names that only the other side has.

    def beside(self, other: "Comparison") -> "Comparison":
        entries = [each._compared(other.entries.get(name)) for name, each in self.entries.items()]
        entries.sort(key=_urgency, reverse=True)
        gone = tuple(name for name in other.entries if name not in self.entries)
        return Comparison({each.name: each for each in entries}, self.source, other.source, gone)

    @property
    def moved(self) -> list[SlotProfile]:
        return [each for each in self.entries.values() if unexpected_drift(each) >= NOTABLE]


def unexpected_drifts(entry: SlotProfile) -> dict[str, float]:
    """By what has moved. Later data always has other times, so their values do not count."""
    expected = "values" if entry._values.kind == "times" else None
    return {part: drift for part, drift in entry._drifts.items() if part != expected}


def unexpected_drift(entry: SlotProfile) -> float:
    return max(unexpected_drifts(entry).values(), default=0.0)


def shares_no_value(entry: SlotProfile) -> bool:
    """Ids that never repeat, as those of requests, may be all new without having moved."""
    if not entry.against or entry._values.kind == "floats":
        return False
    own, other = entry._values.sample.keys, entry.against._values.sample.keys
    return bool(len(own) and len(other)) and not len(np.intersect1d(own, other))


def _urgency(entry: SlotProfile) -> tuple[float, ...]:
    """What has moved, then what cannot be judged, and then the rest."""
    drift, unknown, values = unexpected_drift(entry), entry.unknown or 0, entry._values
    if drift >= NOTABLE:  # Among equals, ids that recur are the greater surprise.
        return 2, drift, unknown, values.total / max(1, values.distinct)
    if entry.drift is None or entry.drift >= NOTABLE or shares_no_value(entry):
        return 1, unknown, values.kind != "times"
    return 0, drift
