"""What decided the meaning of a slot's cells, besides the slot. A request is read by the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

# "csv": text without types, in which a list is one cell.
# "tokens": text without types, in which blanks part the values.
# "json", "table" and "tfrecord" have types and lists. In JSON, numbers are text too.
# "plain": no dataset is known, so each value is taken as it is given.
Source = Literal["csv", "tokens", "json", "table", "tfrecord", "plain"]
_FOUND = "id_base", "is_spaced", "has_text", "has_nan"


@dataclass(frozen=True)
class Reading:
    """Saved features hold these fields, so their names never change."""

    source: Source
    columns: tuple[str, ...]
    # The settings of these names.
    null_values: tuple[str, ...] | None = None
    list_separator: str = ""
    decimal: str = "."
    time_format: str = ""
    missing_value: float | None = None
    drop_zeros: bool = False
    holds_only_times: bool = False  # `time_format` named the slot, so it spells digits too.
    minds_gaps: bool = False  # Another slot has lists, which may have to line up with this one's.
    # The files tell these. Until they have, each is None.
    id_base: int | None = 10
    is_spaced: bool | None = False  # Blanks around a string are no part of it.
    has_text: bool | None = True  # False if its columns held only numbers, times or lists.
    has_nan: bool | None = False  # Of a slot of floats: whether a row had a NaN, or may have.

    @classmethod
    def from_json(cls, facts: Mapping[str, Any]) -> "Reading":
        given: Any = {
            k: tuple(each) if isinstance(each, list) else each for k, each in facts.items()
        }
        return cls(**given)

    def settled(self, **found: Sequence[Any]) -> list["Reading"]:
        """One for each choice among these values of the fields that are open."""
        told = {name: each for name, each in found.items() if each and getattr(self, name) is None}
        return [
            replace(self, **dict(zip(told, each, strict=True))) for each in product(*told.values())
        ]

    @property
    def found(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FOUND}
