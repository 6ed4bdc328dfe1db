"""Python's and numpy's times as the microseconds that a slot of times holds."""

from datetime import date, datetime, timedelta, timezone
from typing import Any, Literal

import numpy as np

from fleetfeed.errors import ConfigError

Unit = Literal["s", "ms", "us", "ns"]
Time = date | np.datetime64  # A datetime is a date too.
Duration = timedelta | np.timedelta64
# The power of ten that makes microseconds of each unit.
EXPONENTS: dict[str, int] = {"s": 6, "ms": 3, "us": 0, "ns": -3}


def micros_of(value: Time | Duration) -> int:
    """Since 1970, for a time. One without a zone is UTC."""
    plain: Any = value
    if plain != plain:
        raise ConfigError("NaT is not a time")
    if isinstance(value, datetime) and value.tzinfo:
        plain = value.astimezone(timezone.utc).replace(tzinfo=None)
    kind = "timedelta64[us]" if isinstance(value, Duration) else "datetime64[us]"
    return int(np.array(plain, kind).astype(np.int64))


def iso_text_of(value: Time) -> str:
    return str(np.datetime64(micros_of(value), "us"))
