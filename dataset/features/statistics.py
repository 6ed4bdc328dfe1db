"""What `describe` finds. Its sums are exact, so no result depends on who counted which row."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.constants import numbers_of
from fleetfeed.dataset.features.quantiles import Cells, Distribution
from fleetfeed.errors import ConfigError


class Moments(NamedTuple):
    size: int
    mean: float
    std: float

    @classmethod
    def of(cls, summary: "_native._Summary", cells: Cells) -> "Moments":
        if not (size := int(cells.counts.sum())):
            return cls(0, math.nan, math.nan)
        least, greatest = float(cells.least[0]), float(cells.greatest[-1])
        if math.isinf(least) or math.isinf(greatest):
            return cls(size, least + greatest, math.nan)
        (total, squares), unit = summary.sums, Fraction(2) ** summary.UNIT_EXPONENT / size
        return cls(size, float(total * unit), math.sqrt((squares * size - total**2) * unit**2))


class Figures(NamedTuple):
    """Of one column on all ranks."""

    moments: Moments
    distribution: Distribution


class Statistics:
    """What `describe` found in one slot or expression.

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

    def __init__(
        self, columns: list[Figures], shape: tuple[int, ...], dtype: str, is_computed: bool
    ) -> None:
        def each(values: Any, dtype: str) -> Any:
            return np.array(values, dtype).reshape(shape)[()]

        counts, means, stds = zip(*(column.moments for column in columns), strict=True)
        self.count = each(counts, "int64")
        self.mean, self.std = each(means, "float64"), each(stds, "float64")
        nothing = Distribution(
            np.full(1, 0 if dtype == "int64" else np.nan, dtype), np.ones(1, "u1")
        )
        self._columns = [found if moments.size else nothing for moments, found in columns]
        self.min = each([column.values[0] for column in self._columns], dtype)
        self.max = each([column.values[-1] for column in self._columns], dtype)
        needs_integers = any(column.needs_integers for column in self._columns)
        # A computed value was rounded to float32, and only in that type is it equal to itself.
        self._keeps_type = needs_integers or (is_computed and dtype == "float32")

    def __repr__(self) -> str:
        names = "count", "mean", "std", "min", "max"
        return f"Statistics({', '.join(f'{name}={getattr(self, name)}' for name in names)})"

    def quantiles(self, qs: ArrayLike) -> NDArray[Any]:
        """Returns the values below which those shares of each column lie.

        They are numpy's with `method="inverted_cdf"`: exactly, for a column with up to 4096
        distinct values, and otherwise for a share that is less than 0.001 from the given one.

        They are NaN for a column without values. They are float64, but float32 for an expression
        of floats, and int64 for integers beyond 2^53 that float64 cannot tell apart.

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
        found = np.stack([column.at(shares) for column in self._columns], -1)
        found = found.reshape(shares.shape + self.count.shape)
        if not self._keeps_type:
            found = np.where(self.count, found.astype(np.float64), np.nan)
        return found[()]
