"""Finding a slot's columns among those of a file or a table."""

from collections.abc import Sequence

from fleetfeed.dataset.schema.schema import Field


class NoColumn(Exception):
    pass


def indices_of(field: Field, available: Sequence[str]) -> list[int]:
    return [_index_of(name, field, available) for name in field.columns]


def _index_of(name: str, field: Field, available: Sequence[str]) -> int:
    """The exact name wins, and otherwise case does not matter."""
    folded = [each.strip().casefold() for each in available]
    choices = [(name, available), (name.casefold(), folded)]
    if field.is_text and name == "ins_id":
        choices.append(("id", folded))
    for wanted, names in choices:
        if (count := names.count(wanted)) > 1:
            raise NoColumn(f"{count} columns are named {name!r}")
        if count:
            return names.index(wanted)
    shown = ", ".join(map(repr, available[:60])) + (", ..." if len(available) > 60 else "")
    raise NoColumn(
        f"there is no column {name!r} (Slot(columns=[...]) picks others) among {shown:.900}"
    )
