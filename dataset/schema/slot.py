"""The declaration of one feature."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike

from fleetfeed.common import checks
from fleetfeed.errors import ConfigError

MAX_WIDTH = 2**26


@dataclass(frozen=True, init=False)
class Slot:
    """Declares one feature of a row.

    Args:
        name: The slot's key in a batch.
        dtype: "int64" for ids, or "float32".
        shape: The shape of one row's values, which makes the slot dense. A leading -1 or None
            stands for the batch. Without a shape, the slot is ragged.
        buckets: Batches hold each id modulo this, so that it can index a table of that many rows.
            Ids are taken as unsigned numbers.
        columns: In formats with names, the columns to read, one after another. The default is the
            column with the slot's name.
        hashed: In formats with names, whether each value is text. Its id is then its XXH64.

    Raises:
        ConfigError: An argument is wrong, or a slot of floats has `buckets` or is `hashed`.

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
    hashed: bool
    if TYPE_CHECKING:  # Not a field, so that [13] and [-1, 13] compare and print alike.
        _dims: ClassVar[tuple[int, ...] | None]  # The shape as declared, with any -1.

    def __init__(
        self,
        name: str,
        dtype: Literal["int64", "float32"] | type[np.int64 | np.float32] | np.dtype[Any],
        shape: Sequence[int | None] | None = None,
        *,
        buckets: int | None = None,
        columns: Sequence[str] | None = None,
        hashed: bool = False,
    ) -> None:
        if not checks.text("a slot's name", name):
            raise ConfigError("a slot's name must not be empty")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "dtype", _dtype_name(name, dtype))
        dims = None if shape is None else _dimensions(name, shape)
        object.__setattr__(self, "shape", dims[1:] if dims and dims[0] == -1 else dims)
        object.__setattr__(self, "_dims", dims)
        if buckets is not None:
            buckets = checks.integer(f"the buckets of slot {name!r}", buckets, 1, 2**63)
        if self.dtype != "int64" and (buckets or hashed):
            raise ConfigError(
                f"slot {name!r} holds floats, and only ids have buckets or are hashed"
            )
        object.__setattr__(self, "buckets", buckets)
        object.__setattr__(self, "hashed", checks.flag("hashed", hashed))
        sources = checks.names(f"the columns of slot {name!r}", () if columns is None else columns)
        object.__setattr__(self, "columns", sources or (name,))


def _dtype_name(slot: str, dtype: DTypeLike) -> str:
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = None
    if name not in ("int64", "float32"):
        raise ConfigError(f"the dtype of slot {slot!r} must be 'int64' or 'float32', not {dtype!r}")
    return name


def _dimensions(slot: str, shape: object) -> tuple[int, ...]:
    sizes = checks.sequence(f"the shape of slot {slot!r}", shape)
    batch = (-1,) if sizes and sizes[0] in (-1, None) else ()
    del sizes[: len(batch)]
    checked = tuple(checks.integer(f"a dimension of slot {slot!r}", size, 1) for size in sizes)
    checks.integer(f"the width of slot {slot!r}", math.prod(checked), 1, MAX_WIDTH)
    return batch + checked
