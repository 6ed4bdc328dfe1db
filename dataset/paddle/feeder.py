"""Samples in Python lists to the arrays of one batch."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fleetfeed.common import checks
from fleetfeed.dataset.schema import variables
from fleetfeed.dataset.schema.ragged import Ragged, offsets_of
from fleetfeed.dataset.schema.slot import Slot
from fleetfeed.errors import ConfigError, ConfigTypeError


@dataclass(frozen=True)
class FeedVar:
    """Declares one input of a `DataFeeder`, as `paddle.static.data` would.

    Attributes:
        name: The input's key in the feed.
        shape: The shape of a whole batch. One size may be -1 or None.
        dtype: Any numpy dtype.
        lod_level: 0 for a dense input, 1 for sequences, 2 for sequences of sequences, and so on.

    Examples:
        >>> words = ff.FeedVar("words", [-1], "int32", lod_level=1)
    """

    name: str
    shape: Sequence[int | None]
    dtype: DTypeLike
    lod_level: int = 0


class DataFeeder:
    """Turns Python samples into the inputs of one batch, as Paddle's `DataFeeder` does.

    Args:
        feed_list: The inputs: `FeedVar`s, `Slot`s, Paddle variables, or names of variables.
        place: A Paddle place, to get tensors on it in place of numpy arrays.
        program: The Paddle program in which names are looked up.

    Raises:
        ConfigError: An input is not valid, or two have the same name.

    Examples:
        >>> feeder = ff.DataFeeder([ff.FeedVar("x", [-1, 2], "float32")])
        >>> feeder.feed([([1, 2],), ([3, 4],)])["x"].shape
        (2, 2)
    """

    def __init__(self, feed_list: Iterable[Any], place: Any = None, program: Any = None) -> None:
        declared = checks.sequence("feed_list", feed_list)
        self._inputs = [_Input(_declaration(each, program)) for each in declared]
        self._place = place
        if len({each.name for each in self._inputs}) < len(self._inputs):
            raise ConfigError("feed_list has two inputs of one name")

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, Any]:
        """Joins samples into a batch.

        Args:
            iterable: The samples. Each has one field for each input, in order.

        Returns:
            An array or a `Ragged` for each input's name or, with a Paddle place, a tensor.

        Raises:
            ConfigError: A sample does not fit the inputs.

        Examples:
            >>> ff.DataFeeder(slots).feed([(1, [7, 8]), (0, [])])["tags"].tolist()
            [[7, 8], []]
        """
        samples = list(iterable)
        for number, sample in enumerate(samples):
            if (fields := len(sample) if hasattr(sample, "__len__") else 0) != len(self._inputs):
                raise ConfigError(
                    f"sample {number} has {fields} fields, but feed_list has {len(self._inputs)}"
                )
        fed = {
            each.name: each.join([sample[index] for sample in samples])
            for index, each in enumerate(self._inputs)
        }
        if self._place is None:
            return fed
        from fleetfeed.dataset.paddle.feed import feed_of

        return feed_of(fed, None, self._place)


class _Input:
    def __init__(self, variable: Any) -> None:
        self.name = checks.text("an input's name", variable.name)
        checks.sequence(f"the shape of {self.name!r}", variable.shape)
        self._dims = variables.dims_of(variable)
        self._levels = checks.integer("lod_level", variables.lod_level_of(variable), 0)
        try:
            self._dtype = np.dtype(variables.dtype_of(variable))
        except TypeError:
            raise ConfigError(f"{self.name!r} has the unknown dtype {variable.dtype!r}") from None
        self._level_is_guessed = not hasattr(variable, "lod_level")

    def join(self, rows: list[Any]) -> Any:
        try:
            if self._levels and self._level_is_guessed:
                rows = [row if hasattr(row, "__len__") else [row] for row in rows]
            return self._nest(rows, self._levels)
        except (TypeError, ValueError, OverflowError) as error:
            hint = "; Paddle 3's variables drop lod_level, which a FeedVar keeps"
            raise ConfigError(
                f"the samples do not fit {self.name!r} ({self._dtype}, shape {list(self._dims)}, "
                f"lod_level {self._levels}): {error}{hint if self._level_is_guessed else ''}"
            ) from None

    def _nest(self, rows: list[Any], levels: int) -> Any:
        if levels == 0:
            return self._stack(rows)
        offsets = offsets_of([len(row) for row in rows])
        return Ragged(self._nest(list(chain.from_iterable(rows)), levels - 1), offsets)

    def _stack(self, rows: list[Any]) -> NDArray[Any]:
        array = np.array(rows, self._dtype)
        # Paddle's rule: only an array of another rank is reshaped, and only with one -1 at most.
        if self._dims and array.ndim != len(self._dims) and self._dims.count(-1) <= 1:
            array = array.reshape(self._dims)
        if self._levels and len(array) != len(rows):
            raise ValueError(f"the shape makes {len(array)} rows of {len(rows)} sequence elements")
        return array


def _declaration(given: Any, program: Any) -> Any:
    if isinstance(given, Slot):
        if given.dtype == "string":
            raise ConfigError(f"slot {given.name!r} holds strings, which a program cannot take")
        dtype = "int64" if given.dtype == "time" else given.dtype
        if given.shape is None:
            return FeedVar(given.name, [-1], dtype, lod_level=1)
        return FeedVar(given.name, [-1, *given.shape], dtype)
    if isinstance(given, str):
        if program is None and "paddle" not in sys.modules:
            raise ConfigError(f"feed_list names {given!r}, but there is no Paddle program to ask")
        from fleetfeed.dataset.paddle.feed import inputs_of

        if (variable := inputs_of(program).get(given)) is None:
            raise ConfigError(f"feed_list names {given!r}, which the program lacks")
        return variable
    if not variables.is_variable(given):
        raise ConfigTypeError(f"feed_list must hold variables or their names, not {given!r}")
    return given
