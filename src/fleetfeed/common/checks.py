"""Checks of users' arguments. Each returns the value in its plain Python type."""

import datetime
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from numbers import Integral, Real

from fleetfeed.errors import ConfigError

MAX_UINT64 = 2**64 - 1


def integer(name: str, value: object, least: int, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise ConfigError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) <= most:
        raise ConfigError(f"{name} must be from {least} to {most}, not {value}")
    return int(value)


def uint64(name: str, value: object) -> int:
    return integer(name, value, 0, MAX_UINT64)


def optional_uint64(name: str, value: object) -> int | None:
    return None if value is None else uint64(name, value)


def seconds(name: str, value: object, least: float = 0) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) < math.inf:
        return float(value)
    raise ConfigError(f"{name} must be a finite number of seconds, {least:g} or more: {value!r}")


def flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise ConfigError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise ConfigError(f"{name} must be a string, not {type(value).__name__}")
    if "\0" in value:
        raise ConfigError(f"{name} must not contain a NUL character")
    return value


def choice(name: str, value: object, options: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ConfigError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}")
    return value


def sequence(name: str, value: object) -> list[object]:
    """A set is refused because its order differs from process to process."""
    if isinstance(value, (str, bytes, set, frozenset)) or not isinstance(value, Iterable):
        raise ConfigError(f"{name} must be a list, not {type(value).__name__}")
    return list(value)


def names(name: str, value: object) -> tuple[str, ...]:
    return tuple(text(f"each of {name}", each) for each in sequence(name, value))


def path(name: str, value: object) -> str:
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise ConfigError(f"{name} must be a path, not {value!r}")
    return text(name, os.fsdecode(value))


def date(name: str, value: object) -> str:
    if isinstance(value, str) and len(value) == 8 and value.isascii() and value.isdigit():
        with suppress(ValueError):
            datetime.date(int(value[:4]), int(value[4:6]), int(value[6:]))
            return value
    raise ConfigError(f"{name} must be a real date as a string YYYYMMDD, not {value!r}")
