"""A slot's values in the type that a program declares, for a feed and for a hand-over alike."""

from typing import Any

from fleetfeed.errors import ConfigError


def as_declared(name: str, values: Any, dtype: str) -> Any:
    if values.dtype == dtype:
        return values
    cast = values.astype(dtype)
    if cast.dtype.kind != "f" and (cast != values).any():
        raise ConfigError(f"slot {name!r} has values that the program's {dtype} cannot hold")
    return cast
