"""The columns of an Iceberg table, which finds them by their ids, while slots go by names."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any
from uuid import UUID

from pyiceberg import types
from pyiceberg.schema import make_compatible_name
from pyiceberg.utils import datetime as times

Fields = Mapping[str, Any]  # By the names that slots have for them.


def fields_of(schema: Any) -> Fields:
    return dict(_fields_in(schema.as_struct(), "", str))


def fields_as_written(schema: Any) -> Fields:
    """Iceberg's writers keep to Avro's rule for names, so user-id is user_x2Did in their files."""
    return dict(_fields_in(schema.as_struct(), "", make_compatible_name))


def misread(stored: Fields, now: Fields, wanted: Collection[str]) -> str | None:
    """A wanted name under which the stored fields have another column, or lack one they hold."""
    ids_then, ids_now = (
        {name.casefold(): field.field_id for name, field in each.items()} for each in (stored, now)
    )
    held = set(ids_then.values())
    for name in {**now, **stored}:
        then, number = ids_then.get(name.casefold()), ids_now.get(name.casefold())
        if then != number and (then is not None or number in held) and is_among(name, wanted):
            return name
    return None


def is_among(name: str, wanted: Collection[str]) -> bool:
    """A slot may name a struct for its fields, or a part of a vector."""
    own, others = f"{name.casefold()}.", (f"{each.casefold()}." for each in wanted)
    return any(own.startswith(other) or other.startswith(own) for other in others)


def value_of(stored: Any, kind: Any) -> object:
    """Of a partition or a default, which the metadata holds as a plain number or bytes."""
    if isinstance(kind, types.UUIDType) and isinstance(stored, bytes):
        return UUID(bytes=stored)
    if isinstance(stored, int):
        if isinstance(kind, types.DateType):
            return times.days_to_date(stored)
        if isinstance(kind, types.TimeType):
            return times.micros_to_time(stored)
        if isinstance(kind, (types.TimestampType, types.TimestamptzType)):
            return times.micros_to_timestamp(stored)
        if isinstance(kind, (types.TimestampNanoType, types.TimestamptzNanoType)):
            return times.micros_to_timestamp(stored // 1000)
    return stored


def _fields_in(kind: Any, above: str, spell: Callable[[str], str]) -> Iterator[tuple[str, Any]]:
    while isinstance(kind, types.ListType):
        kind = kind.element_type
    if isinstance(kind, types.MapType):
        parts = {"keys": kind.key_field, "values": kind.value_field}
    else:
        parts = {spell(field.name): field for field in kind.fields} if kind.is_struct else {}
    for name, field in parts.items():
        yield above + name, field
        yield from _fields_in(field.field_type, f"{above}{name}.", spell)
