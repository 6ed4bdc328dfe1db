"""Expressions as users write them. They only record the calls; compiler.py gives them meaning."""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed.common import checks
from fleetfeed.dataset.features.constants import (
    are_texts,
    are_times,
    as_micros,
    distinct_ids,
    hashes_of,
    integers_of,
    numbers_of,
    table_of,
)
from fleetfeed.dataset.features.vocabulary import Vocabulary, power_of
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.slot import MAX_WIDTH, Hashed
from fleetfeed.dataset.schema.times import Duration, Time, micros_of
from fleetfeed.errors import ConfigError

_WAYS_TO_HASH: tuple[Hashed, ...] = "text", True, "value"


def col(name: str) -> "Expression":
    """Returns the expression for a slot's values, as they are stored.

    Args:
        name: The slot's name.

    Examples:
        >>> ff.Features(twice=ff.col("label") * 2)(batch)["twice"]
        array([2, 0])
    """
    return Expression("col", checks.text("a slot's name", name))


def cross(*parts: "str | Expression", buckets: int) -> "Expression":
    """Returns an id for each combination of the parts' ids.

    The id is the XXH64, with seed 0, of their little-endian words, modulo `buckets`. Where a part
    has several ids in a row, every combination is made, and the last part changes fastest.

    Args:
        *parts: Two or more names of id slots, or expressions of integers.
        buckets: The result is below this.

    Examples:
        >>> ff.Features(pair=ff.cross("label", "tags", buckets=100))(batch)["pair"].lengths
        array([2, 0])
    """
    if len(parts) < 2:
        raise ConfigError("a cross needs two or more slots, each as an argument of its own")
    operands = [part if isinstance(part, Expression) else col(part) for part in parts]
    return Expression("cross", checks.integer("buckets", buckets, 1, 2**63 - 1), *operands)


def later_rows() -> "Expression":
    """Returns how many rows of its group come after each row, so the last has 0.

    It needs the settings `group_by` and `order_by`. Rows that tie keep the order of the files.

    Examples:
        >>> ds.update_settings(group_by="label", order_by="label")
        >>> ds.filter(ff.later_rows() == 0).get_memory_data_size()  # the last row of each group
        2
    """
    return Expression("later_rows")


def negatives(
    vocabulary: Vocabulary,
    n: int,
    power: float = 0.75,
    exclude: "Expression | Sequence[Expression] | None" = None,
) -> "Expression":
    """Returns `n` indices of a vocabulary for each row, drawn with replacement, and never 0.

    They depend only on the seed, the epoch and the row's number.

    Args:
        vocabulary: Each index is drawn in proportion to its count, raised to `power`.
        n: How many a row gets.
        power: With 0, all are equally likely. With 1, they are as frequent as in the rows.
        exclude: The indices that a row must not get: a `lookup`, its `history`, or a list of such.

    Raises:
        ConfigError: An argument is wrong, or the vocabulary has no counts and `power` is not 0.

    Examples:
        >>> tags = ff.Vocabulary([7, 8, 9], counts=[5, 3, 1])
        >>> own = ff.col("tags").lookup(tags)
        >>> ds.set_features(ff.Features(other=ff.negatives(tags, 4, exclude=own)))
        >>> next(iter(ds))["other"][0]  # this row has the tags 7 and 8
        array([3, 3, 3, 3])
    """
    if not isinstance(vocabulary, Vocabulary):
        raise ConfigError(f"negatives takes one slot's Vocabulary, not {vocabulary!r:.200}")
    given = [] if exclude is None else exclude if isinstance(exclude, (list, tuple)) else [exclude]
    excluded = [_expression("exclude", each) for each in given]
    width = checks.integer("n", n, 1, MAX_WIDTH)
    return Expression("negatives", vocabulary, width, power_of(power), *excluded)


def _comparison(operation: str) -> Any:
    def apply(self: "Expression", other: object) -> "Expression":
        if isinstance(other, str) and operation in ("equal", "not_equal"):
            return Expression(operation, self, _hashed([other]))
        return Expression(operation, self, _given(f"an operand of {operation}", other))

    return apply


def _operator(operation: str, is_reflected: bool = False) -> Any:
    def apply(self: "Expression", other: object) -> "Expression":
        operands = self, _operand(f"an operand of {operation}", other)
        return Expression(operation, *(operands[::-1] if is_reflected else operands))

    return apply


class Expression:
    """Says how to compute values for each row. Begin one with `ff.col`.

    Besides its methods, it has the operators `+ - * / // % **`, `abs`, the comparisons, and
    `& | ~` for their results. The other operand is an expression, a number, or an array with a
    number for each column. A slot of strings or hashes is compared with a string, and one of times
    with a `datetime`, or is moved by a `timedelta`. Results are numpy's, except that `%` takes a
    slot's ids as unsigned, `**` always gives floats, and constants are compared in the slot's type.

    Examples:
        >>> long = (ff.col("tags").length() > 1) & (ff.col("label") == 1)
        >>> ff.Features(long=long)(batch)["long"]
        array([1, 0])
    """

    __array_ufunc__ = None  # So that `array + expression` comes here.

    def __init__(self, operation: str, *arguments: Any) -> None:
        self._operation, self._arguments = operation, arguments

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("modulo"), _operator("modulo", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __eq__, __ne__ = _comparison("equal"), _comparison("not_equal")
    __lt__, __le__ = _comparison("less"), _comparison("less_equal")
    __gt__, __ge__ = _comparison("greater"), _comparison("greater_equal")

    def __neg__(self) -> "Expression":
        return Expression("negative", self)

    def __abs__(self) -> "Expression":
        return Expression("abs", self)

    def __invert__(self) -> "Expression":
        return Expression("not", self)

    def __bool__(self) -> NoReturn:
        raise ConfigError(
            "an expression is neither true nor false: in place of and, or, not and a < x < b, use "
            "&, | and ~ with each comparison in parentheses"
        )

    def __repr__(self) -> str:
        texts: dict[int, str] = {}
        for part in operands_first([self]):
            shown = ", ".join((texts.get(id(each)) or repr(each))[:200] for each in part._arguments)
            texts[id(part)] = shown if part._operation == "given" else f"{part._operation}({shown})"
        return texts[id(self)]

    def __getstate__(self) -> list[tuple[str, list[Any]]]:
        """Its parts in a row, since pickle would recurse. A tuple has an earlier part's place."""
        parts = list(operands_first([self]))
        places = {id(part): (place,) for place, part in enumerate(parts)}
        return [
            (p._operation, [places.get(id(each), each) for each in p._arguments]) for p in parts
        ]

    def __setstate__(self, state: list[tuple[str, list[Any]]] | dict[str, Any]) -> None:
        """A pickle of release 0.7 or earlier holds the attributes."""
        parts: list[Expression] = []
        for operation, arguments in [] if isinstance(state, dict) else state:
            operands = (parts[each[0]] if isinstance(each, tuple) else each for each in arguments)
            parts.append(Expression(operation, *operands))
        vars(self).update(state if isinstance(state, dict) else vars(parts[-1]))

    def clip(
        self, low: ArrayLike | Time | None = None, high: ArrayLike | Time | None = None
    ) -> "Expression":
        """Keeps values within bounds. NaN stays NaN.

        Args:
            low: The least value, or None for no bound.
            high: The greatest value, or None for no bound.

        Examples:
            >>> ff.Features(tags=ff.col("tags").clip(None, 7))(batch)["tags"].tolist()
            [[7, 7], []]
        """
        raised = self if low is None else Expression("at_least", self, _given("low", low))
        return raised if high is None else Expression("at_most", raised, _given("high", high))

    def log1p(self) -> "Expression":
        """Takes the natural logarithm of 1 plus each value. Below -1, that is NaN.

        Examples:
            >>> ff.Features(x=ff.col("label").log1p())(batch)["x"]
            array([0.6931472, 0.       ], dtype=float32)
        """
        return Expression("log1p", self)

    def fill_nan(self, value: ArrayLike) -> "Expression":
        """Replaces each NaN.

        Args:
            value: A number, or one for each column.

        Examples:
            >>> ff.Features(x=ff.col("x").fill_nan(0))({"x": [1.5, np.nan]})["x"]
            array([1.5, 0. ], dtype=float32)
        """
        return Expression("fill_nan", self, _given("value", value))

    def standardize(self, mean: ArrayLike, std: ArrayLike) -> "Expression":
        """Subtracts the mean, and divides by the standard deviation unless that is 0.

        Args:
            mean: A number, or one for each column, as `describe` gives them.
            std: Likewise.

        Examples:
            >>> ff.Features(x=ff.col("label").standardize(0.5, 0.5))(batch)["x"]
            array([ 1., -1.], dtype=float32)
        """
        means, stds = numbers_of("mean", mean), numbers_of("std", std)
        _require_values("mean", np.isnan(means))
        if not (np.isfinite(means).all() and np.isfinite(stds).all() and (stds >= 0).all()):
            raise ConfigError(f"mean and std must be finite, and std not negative: {means}, {stds}")
        scaled: Expression = (self - means.astype(float)) / np.where(stds, stds, 1).astype(float)
        return scaled

    def bucketize(self, edges: ArrayLike | Sequence[Time]) -> "Expression":
        """Counts the edges that each value has reached, as numpy's `digitize` does.

        Args:
            edges: Rising numbers or times. With more dimensions, as `quantiles` gives them, each
                column has edges of its own. NaN is beyond all edges.

        Examples:
            >>> ff.Features(tags=ff.col("tags").bucketize([0, 8]))(batch)["tags"].tolist()
            [[1, 2], []]
        """
        array = numbers_of("edges", as_micros(edges))
        if array.ndim and array.size:
            _require_values("edges", np.isnan(array).all(axis=0))
        if (
            not (array.ndim and array.size)
            or np.isnan(array).any()
            or (array[1:] < array[:-1]).any()
        ):
            raise ConfigError(f"edges must be a list of rising numbers, not {edges!r:.200}")
        return Expression("bucketize", self, _constants(array, edges))

    def lookup(self, vocabulary: Vocabulary) -> "Expression":
        """Replaces each id or string by its index in a vocabulary, which is 0 for an unknown one.

        Args:
            vocabulary: One of those that `build_vocabulary` returns.

        Examples:
            >>> ff.Features(tags=ff.col("tags").lookup(ff.Vocabulary([8])))(batch)["tags"].tolist()
            [[0, 1], []]
        """
        if not isinstance(vocabulary, Vocabulary):
            raise ConfigError(f"lookup takes one slot's Vocabulary, not {vocabulary!r:.200}")
        return Expression("lookup", self, vocabulary, True)

    def isin(self, ids: Iterable[int] | Iterable[str]) -> "Expression":
        """Tells whether each integer is one of some.

        Args:
            ids: The integers to look for, or strings for a slot of strings or hashes.

        Examples:
            >>> ff.Features(tags=ff.col("tags").isin([8, 9]))(batch)["tags"].tolist()
            [[0, 1], []]
        """
        given = ids if isinstance(ids, np.ndarray) else checks.sequence("ids", _in_order(ids))
        if are_texts(given):
            return Expression("isin", self, _hashed(sorted(given)))
        return Expression(
            "isin", self, _constants(np.unique(integers_of("ids", as_micros(given))), given)
        )

    def join(self, keys: ArrayLike, values: ArrayLike | Ragged) -> "Expression":
        """Replaces each id by its row of a side table.

        An id that is not among the keys gets zeros, or no values from a `Ragged`. If the ids or the
        table are ragged, the result is too: the table's rows, one after another.

        Args:
            keys: Distinct ids. For a slot of strings or hashes, its cells.
            values: An array or a `Ragged`, with a row for each key. Ids must be integers.

        Examples:
            >>> price = ff.col("tags").join([8, 7], [0.5, 2.0])
            >>> ff.Features(price=price)(batch)["price"].tolist()
            [[2.0, 0.5], []]
        """
        keys = keys.to_pylist() if hasattr(keys, "to_pylist") else keys
        hashes = hashes_of(keys) if are_texts(keys) else None
        ids = distinct_ids("a table's keys", as_micros(keys) if hashes is None else hashes)
        table = table_of("a table's values", values)
        if len(table) != len(ids):
            raise ConfigError(f"a table has {len(ids)} keys, but {len(table)} rows of values")
        return Expression(
            "join", self, _constants(ids, keys) if hashes is None else _hashed(keys), table
        )

    def hour(self) -> "Expression":
        """Takes the hour, from 0 to 23 in UTC, of times or of integers that count seconds.

        An integer that is no time of the years 1 to 9999 is a `DataError`.

        Examples:
            >>> ff.Features(hour=ff.col("time").hour())({"time": [7200]})["hour"]
            array([2])
        """
        return Expression("hour", self, True)

    def weekday(self) -> "Expression":
        """Takes the day of the week in UTC, where Monday is 0, of times or of seconds.

        Examples:
            >>> ff.Features(day=ff.col("time").weekday())({"time": [0]})["day"]
            array([3])
        """
        return Expression("weekday", self, True)

    def length(self) -> "Expression":
        """Counts each row's values, in a ragged slot.

        Examples:
            >>> ff.Features(count=ff.col("tags").length())(batch)["count"]
            array([2, 0])
        """
        return Expression("length", self)

    def first(self, n: int) -> "Expression":
        """Keeps up to `n` values from the start of each ragged row.

        Args:
            n: The most values.

        Examples:
            >>> ff.Features(tags=ff.col("tags").first(1))(batch)["tags"].tolist()
            [[7], []]
        """
        return Expression("first", self, checks.integer("n", n, 1))

    def last(self, n: int) -> "Expression":
        """Keeps up to `n` values from the end of each ragged row.

        Args:
            n: The most values.

        Examples:
            >>> ff.Features(tags=ff.col("tags").last(1))(batch)["tags"].tolist()
            [[8], []]
        """
        return Expression("last", self, checks.integer("n", n, 1))

    def pad(
        self, n: int, side: Literal["left", "right"] = "right", value: float = 0
    ) -> "Expression":
        """Makes ragged rows dense. A row that is too long is cut on the side of the padding.

        Args:
            n: The number of values in each row.
            side: Where the padding goes.
            value: What it is made of.

        Examples:
            >>> ff.Features(tags=ff.col("tags").pad(3, side="left"))(batch)["tags"].tolist()
            [[0, 7, 8], [0, 0, 0]]
        """
        if np.ndim(filler := _operand("value", value)) or isinstance(filler, Expression):
            raise ConfigError(f"value must be one number, not {value!r:.200}")
        width = checks.integer("n", n, 1, MAX_WIDTH)
        checks.choice("side", side, ["left", "right"])
        return Expression("pad", self, width, side, Expression("given", filler))

    def history(self, n: int, where: "Expression | None" = None) -> "Expression":
        """Gives each row the last `n` values of its group's earlier rows, oldest first.

        It needs the settings `group_by` and `order_by`, and sees only rows whose `order_by` is
        strictly smaller. The result is ragged.

        Args:
            n: The most values.
            where: A comparison that the earlier rows must meet. It may also have a result for each
                of a ragged row's values.

        Examples:
            >>> seen = ff.Features(seen=ff.col("item").history(2))
            >>> seen({"item": [4, 5, 6, 7, 8]}, group_offsets=[0, 4, 5])["seen"].tolist()
            [[], [4], [4, 5], [5, 6], []]
        """
        condition = True if where is None else _expression("where", where)
        return Expression("history", self, checks.integer("n", n, 1), condition)


def operands_first(results: Iterable[Expression]) -> Iterator[Expression]:
    """Every part of these, once. It does not recurse, since a sum may have thousands of terms."""
    seen: set[int] = set()
    stack = [(result, False) for result in results][::-1]
    while stack:
        part, has_operands = stack.pop()
        if has_operands:
            yield part
        elif id(part) not in seen:
            seen.add(id(part))
            stack.append((part, True))
            stack += [
                (each, False) for each in part._arguments[::-1] if isinstance(each, Expression)
            ]


def _hashed(texts: Any) -> Expression:
    """Only the slot tells how a word is hashed, so it gets each hash that it may have."""
    ways = [hashes_of(texts, hashed) for hashed in _WAYS_TO_HASH]
    while len(ways) > 1 and np.array_equal(ways[-1], ways[-2]):
        ways.pop()
    return Expression("hashes", *ways)


def _expression(name: str, given: object) -> Expression:
    if not isinstance(given, Expression):
        raise ConfigError(f"{name} must be an expression, begun with ff.col, not {given!r:.200}")
    return given


def _require_values(name: str, is_nan: NDArray[np.bool_]) -> None:
    if is_nan.any():
        raise ConfigError(
            f"column {np.flatnonzero(is_nan)[0]} has no values, which is why it has NaN for its "
            f"{name}: describe the slot after fill_nan, as in "
            'describe({"x": ff.col("x").fill_nan(0)}), or leave that column out'
        )


def _given(name: str, value: object) -> Expression:
    operand = _operand(name, value)
    return operand if isinstance(value, Time | Duration) else Expression("given", operand)


def _constants(array: NDArray[Any], given: object) -> Expression:
    """The array has the numbers or the times that were given."""
    return Expression("time" if are_times(given) else "given", array)


def _in_order(items: object) -> object:
    return list(items) if isinstance(items, Set) else items


def _operand(name: str, value: object) -> Any:
    """Python's numbers stay as they are, since they take the type of the other operand."""
    if isinstance(value, Expression) or type(value) in (bool, float):
        return value
    if type(value) is int:
        return checks.integer(name, value, -(2**63), 2**64 - 1)
    if isinstance(value, Time | Duration):
        return Expression("time" if isinstance(value, Time) else "duration", micros_of(value))
    if isinstance(value, np.uint64):
        return int(value)
    return numbers_of(name, value)
