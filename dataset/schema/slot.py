"""The declaration of one feature."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from fleetfeed.common import checks
from fleetfeed.dataset.schema.times import Time, Unit, iso_text_of
from fleetfeed.errors import ConfigError

MAX_WIDTH = 2**26
SlotType = Literal["int64", "float32", "time", "string"]
Hashed = bool | Literal["text", "value"]
Cell = int | float | str  # A time is in ISO 8601.
Default = Cell | tuple[Cell, ...] | None
_Given = Cell | Time | np.generic


@dataclass(frozen=True, init=False, repr=False)
class Slot:
    """Declares one field of a row.

    Args:
        name: The slot's key in a batch.
        dtype: "int64" for ids, "float32", "time" for UTC microseconds in an int64, or "string".
        shape: The shape of one row's values, which makes the slot dense. A leading -1 or None
            stands for the batch. Without a shape, the slot is ragged.
        buckets: Batches hold each id modulo this, so that it can index a table of that many rows.
            Ids are taken as unsigned numbers.
        columns: In formats with names, the columns to read, one after another. The default is the
            column with the slot's name.
        hashed: Whether each value is text, whose XXH64 is its id. Text such as `7.0` or `True`
            may be a word or a value that other files spell otherwise, and is an error unless this
            says which: "text" hashes each as it is spelt, and "value" hashes `7` and `1`.
        default: Stands for a missing cell, a missing item of a list, and a column that a file
            lacks. It is read as a cell would be, and may be a list.
        separator: Splits this slot's cells, as "|" does for `1|2|3`.
        skip_missing: Leave missing items out of lists. Otherwise one that would shift later items
            is an error, unless the slot has a `default` or is the only list.
        unit: For a slot of times, what its numbers count since 1970: "s", "ms", "us" or "ns".

    Raises:
        ConfigError: An argument is wrong, or does not go with the type.

    Examples:
        >>> tags = ff.Slot("tags", "int64", buckets=1000)
        >>> ff.Slot("dense", "float32", shape=[-1, 13]).shape
        (13,)
    """

    __module__ = "fleetfeed"  # Pickles then hold the public name.

    name: str
    dtype: str
    shape: tuple[int, ...] | None
    buckets: int | None
    columns: tuple[str, ...]
    hashed: Hashed
    default: Default = None
    separator: str | None = None
    skip_missing: bool = False
    unit: Unit | None = None
    if TYPE_CHECKING:  # Not a field, so that [13] and [-1, 13] compare and print alike.
        _dims: ClassVar[tuple[int, ...] | None]  # The shape as declared, with any -1.

    def __init__(
        self,
        name: str,
        dtype: SlotType | type[np.int64 | np.float32] | np.dtype[Any],
        shape: Sequence[int | None] | None = None,
        *,
        buckets: int | None = None,
        columns: Sequence[str] | None = None,
        hashed: Hashed = False,
        default: _Given | Sequence[_Given] | None = None,
        separator: str | None = None,
        skip_missing: bool = False,
        unit: Unit | None = None,
    ) -> None:
        if not checks.text("a slot's name", name):
            raise ConfigError("a slot's name must not be empty")
        own, kind = f"of slot {name!r}", _type_name(name, dtype)
        dims = None if shape is None else _dimensions(name, shape)
        if buckets is not None:
            buckets = checks.integer(f"the buckets {own}", buckets, 1, 2**63)
        if isinstance(hashed, str):
            checks.choice("hashed, if not True or False,", hashed, ["text", "value"])
        if kind != "int64" and (buckets or hashed):
            raise ConfigError(f"slot {name!r} is {kind}, and only ids have buckets or are hashed")
        if separator is not None and not checks.text(f"the separator {own}", separator):
            raise ConfigError(f"the separator {own} must not be empty")
        if unit is not None and kind != "time":
            raise ConfigError(f'slot {name!r} is {kind}, and only the type "time" has a unit')
        vars(self).update(
            name=name,
            dtype=kind,
            shape=dims[1:] if dims and dims[0] == -1 else dims,
            _dims=dims,
            buckets=buckets,
            columns=checks.names(f"the columns {own}", () if columns is None else columns)
            or (name,),
            hashed=hashed if isinstance(hashed, str) else checks.flag("hashed", hashed),
            default=_default(f"the default {own}", default),
            separator=separator,
            skip_missing=checks.flag("skip_missing", skip_missing),
            unit=unit if unit is None else checks.choice(f"the unit {own}", unit, get_args(Unit)),
        )

    def __repr__(self) -> str:
        """The call that makes it, without the arguments that it need not have."""
        plain = vars(Slot(self.name, "int64"))
        names = [field.name for field in fields(self)][2:]
        given = {name: value for name in names if (value := getattr(self, name)) is not plain[name]}
        if self.columns == (self.name,):
            del given["columns"]
        shown = (f"{name}={list(v) if isinstance(v, tuple) else v!r}" for name, v in given.items())
        return f"Slot({', '.join([repr(self.name), repr(self.dtype), *shown])})"


def _type_name(slot: str, dtype: DTypeLike) -> str:
    if isinstance(dtype, str) and dtype in get_args(SlotType):
        return dtype
    with suppress(TypeError):
        if (name := np.dtype(dtype).name) in get_args(SlotType):
            return name
    raise ConfigError(
        f"the dtype of slot {slot!r} must be 'int64', 'float32', 'time' or 'string', not {dtype!r}"
    )


def _default(name: str, given: object) -> Default:
    if isinstance(given, (list, tuple, np.ndarray)):
        return tuple(_cell(name, item) for item in np.array(given, object).flat)
    return None if given is None else _cell(name, given)


def _cell(name: str, value: object) -> Cell:
    if isinstance(value, Time):
        return iso_text_of(value)
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, int):
        return checks.integer(name, int(plain), -(2**63), 2**64 - 1)
    if not isinstance(plain, (float, str)):
        raise ConfigError(f"{name} must be a number, text, a time or a list, not {value!r:.200}")
    return plain


def _dimensions(slot: str, shape: object) -> tuple[int, ...]:
    sizes = checks.sequence(f"the shape of slot {slot!r}", shape)
    batch = (-1,) if sizes and sizes[0] in (-1, None) else ()
    del sizes[: len(batch)]
    checked = tuple(checks.integer(f"a dimension of slot {slot!r}", size, 1) for size in sizes)
    checks.integer(f"the width of slot {slot!r}", math.prod(checked), 1, MAX_WIDTH)
    return batch + checked
