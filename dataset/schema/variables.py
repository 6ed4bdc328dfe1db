"""`use_var`: Slots and Paddle's variables, in the one form that the rest of the dataset reads."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Protocol

import numpy as np

from fleetfeed.common import checks
from fleetfeed.dataset.schema.reading import Reading
from fleetfeed.dataset.schema.slot import MAX_WIDTH, Default, Hashed, Slot
from fleetfeed.errors import ConfigError

# Paddle's legacy classes read int32 variables as ids too.
_SLOT_DTYPES = {"int64": "int64", "int32": "int64", "float32": "float32"}
_CELL_RULES = "default", "separator", "skip_missing", "unit"


class PaddleVariable(Protocol):
    """Such as `paddle.static.data` returns. It also has a `name` and a `dtype`."""

    @property
    def shape(self) -> Any: ...


@dataclass(frozen=True)
class Variable:
    name: str
    dtype: str
    dims: tuple[int, ...] | None  # As declared, with any -1; None if ragged.
    buckets: int | None = None
    columns: tuple[str, ...] = ()
    hashed: Hashed = False
    default: Default = None
    separator: str = ""
    skip_missing: bool = False
    unit: str | None = None
    used: bool = True
    guessed: bool = False  # Nothing but its shape says that it is ragged.
    whole_batch: bool = False  # Paddle's shapes are those of a batch, even without a -1.
    is_weight: bool = False  # `downsample` added it, and rows from elsewhere weigh 1.
    # How its cells were read, if that is known. The cache's key holds the repr, which lacks these.
    reading: Reading | None = field(default=None, repr=False, compare=False)
    # The same slot of other datasets, whose rows are among its own.
    other_ways: tuple["Variable", ...] = field(default=(), repr=False, compare=False)
    # Set if a join gave its columns a second meaning. A request then has it under its own name,
    # and must have these slots under theirs, since it would be unclear which side it speaks of.
    named_beside: tuple[str, ...] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        for size in self.dims or ():
            if size != -1:
                checks.integer(f"a dimension of slot {self.name!r}", size, 1)
        checks.integer(f"the width of slot {self.name!r}", self.width, 1, MAX_WIDTH)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """Of one instance."""
        return self.dims[1:] if self.dims and self.dims[0] == -1 else self.dims

    @property
    def width(self) -> int:
        """The product of the known dimensions."""
        return abs(math.prod(self.dims or ()))

    @property
    def has_fixed_shape(self) -> bool:
        return -1 not in (self.shape or ())

    @property
    def kind(self) -> tuple[Any, ...]:
        """All that expressions know of it."""
        return self.dtype, self.shape, self.buckets, self.hashed

    @property
    def columns_read(self) -> tuple[str, ...]:
        """In a request."""
        return self.reading.columns if self.reading and self.named_beside is None else (self.name,)

    @property
    def ways(self) -> tuple["Variable", ...]:
        """Each way in which its cells were read."""
        return (replace(self, other_ways=()), *self.other_ways) if self.other_ways else (self,)

    @cached_property
    def way_key(self) -> str:
        """Equal for slots that read every cell alike. As text, in which NaN equals NaN."""
        return ascii([self.kind, self.cell_rules, self.reading])

    @property
    def cell_rules(self) -> dict[str, Any]:
        """Those that it has, besides `hashed`."""
        rules = {name: getattr(self, name) for name in _CELL_RULES}
        return {name: rule for name, rule in rules.items() if rule != getattr(Variable, name)}

    @property
    def is_plain(self) -> bool:
        """Whether it holds numbers, and says nothing on how to read them."""
        return self.dtype in ("int64", "float32") and not (self.hashed or self.cell_rules)

    @property
    def as_in_batch(self) -> "Variable":
        """It reads a batch's values, which are already hashed, filled in and split."""
        unit = "us" if self.dtype == "time" else None
        return Variable(self.name, self.dtype, self.dims, self.buckets, (self.name,), unit=unit)

    def as_slot(self) -> Slot:
        return Slot(
            self.name,
            self.dtype,  # type: ignore[arg-type]
            self.shape,
            buckets=self.buckets,
            columns=self.columns if self.named_beside is None else (),
            hashed=self.hashed,
            **self.cell_rules,
        )

    def only_by_name(self, beside: Iterable[str]) -> "Variable":
        names = tuple(sorted({*beside, *(self.named_beside or ())}))
        others = tuple(way.only_by_name(names) for way in self.other_ways)
        return replace(self, named_beside=names, other_ways=others)

    def in_batches_of(self, batch_size: int) -> "Variable":
        dims = self.dims or ()
        if self.whole_batch and len(dims) > 1 and -1 not in dims and dims[0] == batch_size > 1:
            return replace(self, dims=dims[1:])
        return self

    def __str__(self) -> str:
        """Saved states hold this text, so it never changes."""
        form = "ragged" if self.shape is None else list(self.shape)
        buckets = f" in {self.buckets} buckets" if self.buckets else ""
        return f"{self.name!r} {self.dtype} {form}{buckets}"


def distinct_ways(slots: Iterable[Variable]) -> list[Variable]:
    """Of one slot. If a request must give any of them by name, that holds for all."""
    ways = [way for slot in slots for way in slot.ways]
    if named := [way.named_beside for way in ways if way.named_beside is not None]:
        ways = [way.only_by_name(chain(*named)) for way in ways]
    found: dict[str, Variable] = {}
    for way in ways:
        found.setdefault(way.way_key, way)
    return list(found.values())


def in_all_ways(slots: Iterable[Variable]) -> Variable:
    """One slot for the rows of all of these."""
    first, *others = distinct_ways(slots)
    return replace(first, other_ways=tuple(others)) if others else first


def variable_list(name: str, value: object) -> tuple[Variable, ...]:
    variables = tuple(_variable(name, each) for each in checks.sequence(name, value))
    for slot_name, count in Counter(each.name for each in variables).items():
        if count > 1:
            raise ConfigError(f"{name} has {count} slots named {slot_name!r}")
    return variables


def within_layout(new: tuple[Variable, ...], old: tuple[Variable, ...]) -> tuple[Variable, ...]:
    """Where a descriptor gave the lines unused slots, a list of its slots only picks from it."""
    chosen = {variable.name: variable for variable in new}
    if all(each.used for each in old) or not chosen or not chosen.keys() < {v.name for v in old}:
        return new
    return tuple(chosen.get(each.name, replace(each, used=False)) for each in old)


def _variable(setting: str, value: Any) -> Variable:
    if isinstance(value, Variable):
        return value
    if isinstance(value, Slot):
        return Variable(
            value.name,
            value.dtype,
            value._dims,
            value.buckets,
            value.columns,
            value.hashed,
            value.default,
            value.separator or "",
            value.skip_missing,
            value.unit,
        )
    if not is_variable(value):
        raise ConfigError(
            f"{setting} must hold fleetfeed.Slot objects or Paddle variables, not {value!r}"
        )
    if (dtype := _SLOT_DTYPES.get(dtype_of(value))) is None:
        raise ConfigError(
            f"the dtype of slot {value.name!r} must be int64 or float32, not {dtype_of(value)}"
        )
    ragged = lod_level_of(value) > 0
    guessed = ragged and not hasattr(value, "lod_level")
    dims = None if ragged else dims_of(value)
    return Variable(value.name, dtype, dims, guessed=guessed, whole_batch=True)


def is_variable(value: object) -> bool:
    return all(hasattr(value, attribute) for attribute in ("name", "shape", "dtype"))


def dtype_of(variable: Any) -> str:
    """numpy's name for it."""
    if (text := str(variable.dtype)).startswith("paddle."):
        return text.removeprefix("paddle.")
    try:
        return str(np.dtype(variable.dtype).name)
    except TypeError:
        return text


def dims_of(variable: Any) -> tuple[int, ...]:
    return tuple(-1 if size is None else int(size) for size in variable.shape)


def lod_level_of(variable: Any) -> int:
    """Paddle 3's variables have none, and a column of single values may hold sequences."""
    return int(getattr(variable, "lod_level", dims_of(variable) in ((-1, 1), (1,))) or 0)
