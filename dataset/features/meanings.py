"""Which operations take times and strings, and what their results then mean."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fleetfeed.dataset.features.operands import Given, Meaning, Micros, Term, bare
from fleetfeed.errors import ConfigError

_KEEP_MEANING = "first", "last", "history", "pad"
_TAKE_STRINGS = *_KEEP_MEANING, "equal", "not_equal", "isin", "lookup", "join", "cross", "length"
_COMPARISONS = "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"
_BOUNDS = "at_least", "at_most"
_TAKE_MOMENTS = *_COMPARISONS, *_BOUNDS, "bucketize", "isin", "join"
_SCALINGS = "multiply", "divide", "floor_divide", "modulo"


def meaning_of(operation: str, arguments: Sequence[Any]) -> Meaning:
    """Of the result. A plain number beside a time counts microseconds."""
    arguments = bare(arguments)
    meanings = [a.meaning if isinstance(a, (Term, Micros)) else "number" for a in arguments]
    if "string" in meanings and operation not in _TAKE_STRINGS:
        raise ConfigError("it takes numbers, not strings; lookup gives strings an index")
    if any(isinstance(each, Micros) for each in arguments):
        _require_times(operation, arguments)
    if operation in _KEEP_MEANING or operation in _BOUNDS:
        return meanings[0]
    if operation == "subtract" and meanings == ["time", "time"]:
        return "duration"
    if operation == "add" and meanings == ["time", "time"]:
        raise ConfigError("two times cannot be added")
    if operation in ("add", "subtract") and "time" in meanings:
        return "time" if operation == "add" or meanings[0] == "time" else "duration"
    if operation in ("add", "subtract", "negative", "abs") and "duration" in meanings:
        return "duration"
    return "number"


def count_in_other_unit(operation: str, arguments: Sequence[Any]) -> int | None:
    """A number beside a time that would be a date in seconds, milliseconds or nanoseconds."""
    if operation not in _TAKE_MOMENTS or arguments[0].meaning != "time":
        return None
    if not isinstance(given := arguments[1], Given) or isinstance(given.value, Term):
        return None
    numbers = np.asarray(given.value, float)
    latest = numbers[np.isfinite(numbers)].max(initial=0)
    return int(latest) if 1e8 <= latest < 1e13 or 1e18 <= latest < 5e18 else None


def _require_times(operation: str, arguments: Sequence[Any]) -> None:
    """Other integers may count seconds, or anything else."""
    term = next(each for each in arguments if isinstance(each, Term))
    given = next(each for each in arguments if isinstance(each, Micros))
    if term.meaning == "number":
        raise ConfigError(f'a {given.meaning} goes with a slot of the type "time", not with {term}')
    is_comparison = operation in _TAKE_MOMENTS
    if is_comparison and given.meaning != term.meaning:
        raise ConfigError(f"a {given.meaning} cannot be compared with {term}")
    if operation in _SCALINGS and given.meaning == "time":
        raise ConfigError("it takes a timedelta, not a time")
