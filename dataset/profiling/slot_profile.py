"""What a profile says of one slot or feature."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.profiling import drift, histograms
from fleetfeed.dataset.profiling.defaults import Default
from fleetfeed.dataset.profiling.frequencies import Frequencies
from fleetfeed.dataset.schema.variables import Variable


class Gaps(NamedTuple):
    """In rows. A row counts by the share of its values that are NaN, or equal to the default."""

    rows: float
    empty: float
    nan: float
    default: float

    @property
    def missing(self) -> float:
        return self.empty + self.nan + self.default


class LookedUp(NamedTuple):
    unknown: int
    values: int

    @property
    def share(self) -> float:
        return self.unknown / max(1, self.values)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SlotProfile:
    """What `profile` found in one slot or feature, on all trainers.

    If a feature replaces the slot of its name, these are the figures of the stored values, with
    that feature's `unknown`. A slot of over 64 floats is taken as one vector, whose values are
    counted to three digits.

    Attributes:
        name: The slot's or the feature's.
        feature: The figures of the feature that replaces this slot, if one does.
        columns: Those of each column by its name or number, for a dense slot of up to 64 floats or
            named `columns`.
        against: The same figures in what the profile was made against, if that has this name.

    Examples:
        >>> ds.set_features(ff.Features(tags=ff.col("tags").lookup(ff.Vocabulary([7, 8])).pad(4)))
        >>> tags = ds.profile()["tags"]
        >>> tags.missing, round(tags.unknown, 2), tags.distinct, tags.most_frequent[0]
        (0.2, 0.33, 3, (7, 2))
    """

    name: str
    feature: "SlotProfile | None" = None
    columns: "Mapping[str, SlotProfile]" = field(default_factory=dict)
    against: "SlotProfile | None" = None
    _slot: Variable
    _default: Default | None
    _gaps: Gaps
    _values: Frequencies
    _lengths: Frequencies | None  # Unless its shape is fixed.
    _looked_up: LookedUp | None = None
    _is_rounded: bool = False
    _is_feature: bool = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SlotProfile) and self._figures() == other._figures()

    def __repr__(self) -> str:
        names = "missing", "unknown", "distinct", *["drift"] * bool(self.against)
        figures = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        return f"SlotProfile({self.name!r}, {figures})"

    @property
    def missing(self) -> float:
        """The share that is an empty list, NaN, or equal to the slot's default.

        Every row weighs the same. Stored rows do not tell a default from a real value that equals
        it, so both count.
        """
        return self._gaps.missing / max(1, self._gaps.rows)

    @property
    def unknown(self) -> float | None:
        """The share of the values that a `lookup` or a `join` does not know, without padding.

        Of several lookups, it is the greatest share. None if no feature looks these values up.
        """
        return self._looked_up.share if self._looked_up else None

    @property
    def distinct(self) -> int | None:
        """The exact number of distinct values, besides NaN. None for a vector of over 64 floats."""
        return None if self._is_rounded else self._values.distinct

    @property
    def most_frequent(self) -> list[tuple[Any, int]]:
        """Up to 20 values with their exact counts. A hashed word is a `str` where it is known."""
        values = self._values
        return [] if self._is_rounded else [(values.value_of(k), n) for k, n in values.top.items()]

    @property
    def lengths(self) -> dict[int, int]:
        """The number of rows of each length, from the shortest."""
        if self._lengths and (steps := self._lengths.steps):
            return dict(zip(steps.values.tolist(), steps.counts.tolist(), strict=True))
        return {self._slot.width: int(self._gaps.rows)} if self._gaps.rows else {}

    @property
    def histogram(self) -> tuple[NDArray[np.int64], NDArray[np.float64]] | None:
        """Counts and edges, as numpy's. None for hashes, strings and other ids without an order.

        With over 4,096 distinct values, a count may be off by about 0.1% of all values.
        """
        if not self._values.steps:
            return None
        found = self._histogram_with([])
        return found.counts[0], found.edges

    @property
    def drift(self) -> float | None:
        """How far it has moved, from 0 for no more than chance explains to 1 for entirely.

        It is the greatest among its values, rate, lengths, missing and unknown shares, columns and
        feature. None without `against`, or if a side has no rows.
        """
        return max(self._drifts.values(), default=None)

    @cached_property
    def _drifts(self) -> dict[str, float]:
        """By what has moved. Of equal ones, the first says the most."""
        if not ((other := self.against) and self._gaps.rows and other._gaps.rows):
            return {}
        found = {}
        if self._looked_up and other._looked_up:
            sides = self._looked_up, other._looked_up
            found["unknown"] = drift.of_bins(*([s.unknown, s.values - s.unknown] for s in sides))
        missing = [(round(s._gaps.missing), round(s._gaps.rows)) for s in (self, other)]
        found["missing"] = drift.of_bins(*([gaps, rows - gaps] for gaps, rows in missing))
        if self._lengths and other._lengths:
            found["lengths"] = drift.of_values(self._lengths, other._lengths)
        else:
            sizes = list(self.lengths | other.lengths)
            found["lengths"] = drift.of_bins(
                *([s.lengths.get(n, 0) for n in sizes] for s in (self, other))
            )
        now, before, defaults = self._values, other._values, _defaults([self, other])
        found["values"] = drift.of_values(now, before, defaults)
        present = drift.of_rates(*((rows - gaps, rows) for gaps, rows in missing))
        found["rate"] = max(present, drift.of_exceptions(now, before))
        if now.kind == before.kind == "times" and now.steps and before.steps:
            found["far times"] = drift.of_far_times(now.steps, before.steps, defaults)
        return found | {part: each.drift for part, each in self._parts() if each.drift is not None}

    def _figures(self) -> list[object]:
        sample = self._values.sample
        own = (
            self.name,
            self._gaps,
            self._looked_up,
            self.distinct,
            self.most_frequent,
            self.lengths,
        )
        parts = self.feature, self.columns, self.against
        return [own, parts, sample.keys.tolist(), sample.counts.tolist()]

    def _parts(self) -> Iterator[tuple[str, "SlotProfile"]]:
        yield from ((f"column {name}", each) for name, each in self.columns.items())
        if self.feature:
            yield "feature", self.feature

    def _compared(self, other: "SlotProfile | None") -> "SlotProfile":
        """Without what the other was compared with, or a daily profile would keep all others."""
        columns = other.columns if other else {}
        return replace(
            self,
            against=other and other._compared(None),
            feature=self.feature and self.feature._compared(other and other.feature),
            columns={
                name: each._compared(columns.get(name)) for name, each in self.columns.items()
            },
        )

    def _histogram_with(self, others: list["SlotProfile"]) -> histograms.Histogram:
        sides = [self, *others]
        values = [each._values for each in sides]
        if not all(each.steps for each in values):
            return histograms.of_ranks(values)
        return histograms.of_values(values, _defaults(sides))


def _defaults(sides: list[SlotProfile]) -> list[Any]:
    return [s._default.values[0] for s in sides if s._default and not s._default.is_list]
