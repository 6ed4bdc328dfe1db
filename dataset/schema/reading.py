"""What decided the meaning of a slot's cells, besides the slot. A request is read by the same."""

from dataclasses import dataclass
from typing import Literal

# "csv": text without types, in which a list is one cell.
# "tokens": text without types, in which blanks part the values.
# "json", "table" and "tfrecord" have types and lists. In JSON, numbers are text too.
Source = Literal["csv", "tokens", "json", "table", "tfrecord"]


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
    # The files tell these two. Until they have, each is None.
    id_base: int | None = 10
    is_spaced: bool | None = False  # Blanks around a string are no part of it.
