"""What `describe` finds. Its sums are exact, so no result depends on who counted which row."""

import json
import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.constants import numbers_of
from fleetfeed.dataset.features.scan import Scan, slot_names
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.terms import argument_terms, combined
from fleetfeed.errors import ConfigError

_SUMMARIES = {"int64": _native.IdSummary, "float32": _native.FloatSummary}
_MOST_COLUMNS = 1 << 14  # Each takes up to a quarter of a megabyte.


class Statistics:
    """What `describe` found in one slot.

    Each attribute has the shape of one row of the slot, and is one number for all values of a
    ragged slot. NaN is not a value. Ids count as signed integers.

    Attributes:
        count (NDArray[np.int64]): The number of values.
        mean (NDArray[np.float64]): NaN without values.
        std (NDArray[np.float64]): The standard deviation, as numpy's: it divides by `count`.
        min (NDArray): Of the slot's type. Without values it is NaN, or 0 for ids.
        max (NDArray): Likewise.

    Examples:
        >>> tags = ds.describe()["tags"]
        >>> int(tags.count), float(tags.mean), int(tags.max)
        (6, 8.0, 9)
    """

    def __init__(self, totals: list["_Total"], shape: tuple[int, ...], dtype: str) -> None:
        def each(name: str, dtype: str) -> Any:
            return np.array([getattr(total, name) for total in totals], dtype).reshape(shape)[()]

        self.count = each("count", "int64")
        self.mean, self.std = each("mean", "float64"), each("std", "float64")
        self.min, self.max = each("least", dtype), each("greatest", dtype)
        self._shape, self._distributions = shape, [total.distribution() for total in totals]

    def __repr__(self) -> str:
        names = "count", "mean", "std", "min", "max"
        return f"Statistics({', '.join(f'{name}={getattr(self, name)}' for name in names)})"

    def quantiles(self, qs: ArrayLike) -> NDArray[np.float64]:
        """Returns the values below which those shares of each column lie.

        They are numpy's with `method="inverted_cdf"`: exactly, for a column with up to 4096
        distinct values, and otherwise to within 1/128 of the value.

        Args:
            qs: Shares from 0 to 1. Their axis comes first in the result.

        Raises:
            ConfigError: A share is outside that range.

        Examples:
            >>> ds.describe()["tags"].quantiles([0, 0.5, 1])
            array([7., 8., 9.])
        """
        shares = numbers_of("qs", qs).astype(np.float64)
        if not ((shares >= 0) & (shares <= 1)).all():
            raise ConfigError(f"qs must be from 0 to 1, not {qs!r:.200}")
        columns = [
            values[np.searchsorted(ends, shares * ends[-1])] for values, ends in self._distributions
        ]
        found = np.stack(columns, -1).reshape(shares.shape + self._shape)
        found[shares == 0], found[shares == 1] = self.min, self.max
        return np.where(self.count, found, np.nan)[()]


class _Total:
    """Of one column on all ranks."""

    def __init__(self, empty: "_native._Summary") -> None:
        self._unit, self._histogram = Fraction(2) ** empty.UNIT_EXPONENT, _native.Histogram()
        self.count = self._sum = self._squares = 0
        self.least = self.greatest = math.nan if isinstance(empty, _native.FloatSummary) else 0

    @staticmethod
    def part_of(summary: "_native._Summary") -> list[Any]:
        """One rank's, as JSON values."""
        cells = [each.tobytes().hex() for each in summary.histogram.cells()]
        bounds = summary.least, summary.greatest
        return [summary.count, *bounds, *summary.sums, summary.histogram.dropped_bits, *cells]

    def add(self, part: list[Any]) -> None:
        count, least, greatest, total, squares, dropped_bits, *encoded = part
        if not count:
            return
        self.least = min(self.least, least) if self.count else least
        self.greatest = max(self.greatest, greatest) if self.count else greatest
        self.count, self._sum = self.count + count, self._sum + total
        self._squares += squares
        cells, counts = (np.frombuffer(bytes.fromhex(each), np.int64) for each in encoded)
        self._histogram.merge(dropped_bits, cells, counts)

    @property
    def mean(self) -> float:
        if math.isinf(self.least) or math.isinf(self.greatest):
            return self.least + self.greatest
        return float(self._sum * self._unit / self.count) if self.count else math.nan

    @property
    def std(self) -> float:
        if not math.isfinite(self.mean):
            return math.nan
        spread = self._squares * self.count - self._sum**2
        return math.sqrt(spread * (self._unit / self.count) ** 2)

    def distribution(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Rising values, and how many values are at most each."""
        cells, counts = self._histogram.cells()
        if not self.count:
            return np.zeros(1), np.zeros(1, np.int64)
        values = cells.view(np.float64)
        order = np.argsort(values)
        return values[order].clip(float(self.least), float(self.greatest)), counts[order].cumsum()


def describe_slots(exchange: Exchange, scan: Scan, slots: object) -> dict[str, Statistics]:
    schema = scan.schema
    numeric = [name for name, column in schema.slots.items() if column.kind != _native.TEXT]
    names = numeric if slots is None else slot_names(slots)
    shapes = {name: _shape_of(schema, name) for name in names}
    if (width := sum(map(math.prod, shapes.values()))) > _MOST_COLUMNS:
        raise ConfigError(f"describe takes {_MOST_COLUMNS} columns, not {width}: name fewer slots")
    terms, hints = scan.terms()
    collectives.compare(exchange, combined(terms, argument_terms(slots=names)), hints)

    dtypes = {n: "int64" if schema.slots[n].kind == _native.ID else "float32" for n in names}
    summaries = {n: [_SUMMARIES[dtypes[n]]() for _ in range(math.prod(shapes[n]))] for n in names}
    for rows in scan.stores:
        columns = Columns.of(schema, rows)
        for name, of_slot in summaries.items():
            for index, summary in enumerate(of_slot):
                summary.add(columns.flat(schema.slots[name]), index, len(of_slot))
    collectives.compare(exchange, scan.terms()[0])
    return {n: Statistics(_totals(exchange, summaries[n]), shapes[n], dtypes[n]) for n in names}


def _shape_of(schema: Schema, name: str) -> tuple[int, ...]:
    """A slot whose rows differ in size is one column."""
    is_dense = schema.numeric_slot("slots", name).ragged_number is None
    return (schema.variables[name].shape or ()) if is_dense else ()


def _totals(exchange: Exchange, summaries: list["_native._Summary"]) -> list[_Total]:
    totals, own = list(map(_Total, summaries)), list(map(_Total.part_of, summaries))
    for of_rank in collectives.gathered(exchange, json.dumps(own).encode()):
        for total, part in zip(totals, json.loads(of_rank), strict=True):
            total.add(part)
    return totals
