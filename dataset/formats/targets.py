"""What the native parsers must know to read a slot's cells."""

from collections.abc import Mapping

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Field
from fleetfeed.dataset.schema.times import EXPONENTS
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings


def rules_of(settings: Settings) -> _native.CellRules:
    return _native.CellRules(settings.null_values, settings.list_separator, settings.decimal == ",")


def target_of(field: Field, settings: Settings, column_count: int) -> _native.Target:
    slot, formats = field.slot, settings.time_format
    time_format = formats.get(slot.name, "") if isinstance(formats, Mapping) else formats
    return _native.Target(
        field.input,
        _type_of(slot),
        column_count,
        time_format,
        isinstance(formats, Mapping) and bool(time_format),
        EXPONENTS.get(slot.unit or ""),
        slot.separator,
        slot.skip_missing,
        _default_of(slot, settings),
    )


def _type_of(slot: Variable) -> str:
    if isinstance(slot.hashed, str):
        return f"hashed {slot.hashed}"
    return "hashed" if slot.hashed else slot.dtype


def _default_of(slot: Variable, settings: Settings) -> _native.Default | None:
    default = slot.default
    if default is None and slot.used and slot.dtype == "float32" and slot.dims is not None:
        default = settings.missing_value
    if default is None:
        return None
    values = default if isinstance(default, tuple) else [default]
    encoded = [v.encode(errors="surrogateescape") if isinstance(v, str) else v for v in values]
    return _native.Default(encoded, isinstance(default, tuple))
