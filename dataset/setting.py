"""How a setting is declared. Its check, its docs, its place in the cache's key and among the terms
that ranks compare all follow from that."""

from collections.abc import Mapping
from dataclasses import field, fields
from enum import Enum, auto
from functools import cache, partial
from typing import Any, Literal, NamedTuple, get_args, get_origin

from fleetfeed.common import checks
from fleetfeed.dataset.setting_values import Check


class Compared(Enum):
    """Why the ranks must agree on a setting."""

    NEVER = auto()
    STEPS = auto()  # Or their steps would differ.
    VALUES = auto()  # Or their rows would mean different things.
    SHARED_FILES = auto()  # If they share files out. Files of their own may be in other formats.


class Setting(NamedTuple):
    doc: str
    check: Check
    accepts: str  # The type that users pass, if it is not the one that is kept.
    in_cache_key: bool
    compared: Compared
    is_paddles: bool  # Only Paddle's programs need it, so the manual lists it apart.


def setting(
    default: Any,
    doc: str,
    *,
    check: Check | None = None,
    accepts: str = "",
    in_cache_key: bool = True,
    compared: Compared = Compared.NEVER,
    is_secret: bool = False,
    is_paddles: bool = False,
) -> Any:
    """A field of `Settings`. Text, flags and choices need no `check`.

    A setting is in the cache's key unless it says otherwise, so a new one is safe. Those that
    matter only through the schema, such as `batch_size`, are covered by that.
    """
    declared = doc, check, accepts, in_cache_key, compared, is_paddles
    return field(default_factory=lambda: default, repr=not is_secret, metadata={Setting: declared})


@cache
def declared_in(settings_class: Any) -> Mapping[str, Setting]:
    found = {}
    for each in fields(settings_class):
        if declared := each.metadata.get(Setting):
            doc, check, *others = declared
            found[each.name] = Setting(doc, check or _check_of(each.type), *others)
    return found


def _check_of(kind: Any) -> Check:
    if get_origin(kind) is Literal:
        return partial(checks.choice, options=get_args(kind))
    return checks.flag if kind is bool else checks.text
