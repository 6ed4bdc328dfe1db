"""The declaration of one feature."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from fleetfeed.dataset import checks
from fleetfeed.errors import ConfigError

_MAX_WIDTH = 2**26


@dataclass(frozen=True, init=False)
class Slot:
    """A named feature of "int64" ids or "float32" values.

    Without a shape it is ragged: an instance holds any number of values. With one it is dense, and
    that is the shape of one instance; a leading -1 or None stands for the batch and is dropped.
    """

    name: str
    dtype: str
    shape: tuple[int, ...] | None

    def __init__(
        self, name: str, dtype: DTypeLike, shape: Sequence[int | None] | None = None
    ) -> None:
        if not checks.text("a slot's name", name):
            raise ConfigError("a slot's name must not be empty")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "dtype", _dtype_name(name, dtype))
        object.__setattr__(self, "shape", None if shape is None else _instance_shape(name, shape))


def _dtype_name(slot: str, dtype: DTypeLike) -> str:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = None
    if name not in ("int64", "float32"):
        raise ConfigError(f"the dtype of slot {slot!r} must be 'int64' or 'float32', not {dtype!r}")
    return name


def _instance_shape(slot: str, shape: object) -> tuple[int, ...]:
    sizes = checks.sequence(f"the shape of slot {slot!r}", shape)
    if sizes and sizes[0] in (-1, None):
        del sizes[0]
    checked = tuple(checks.integer(f"a dimension of slot {slot!r}", size, 1) for size in sizes)
    checks.integer(f"the width of slot {slot!r}", math.prod(checked), 1, _MAX_WIDTH)
    return checked


def slot_list(name: str, value: object) -> tuple[Slot, ...]:
    slots = []
    for slot in checks.sequence(name, value):
        if not isinstance(slot, Slot):
            raise ConfigError(f"{name} must hold fleetfeed.Slot objects, not {slot!r}")
        slots.append(slot)
    for slot_name, count in Counter(slot.name for slot in slots).items():
        if count > 1:
            raise ConfigError(f"{name} has {count} slots named {slot_name!r}")
    return tuple(slots)
