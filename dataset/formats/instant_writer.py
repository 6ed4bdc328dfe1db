"""Batches to the binary records that FileInstantDataset reads."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.formats.arrays import converted
from fleetfeed.dataset.io.atomic import written_whole
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.ragged import Ragged, checked_offsets, offsets_of
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

# Its quoted name, its values and offsets, and the sizes that each record states.
_Slot = tuple[str, NDArray[Any], NDArray[np.int64], Sequence[int]]
_INT64 = np.dtype(np.int64)


def write_records(
    path: str, variables: Sequence[Variable], batches: Iterable[Mapping[str, Any]]
) -> int:
    if not variables:
        raise ConfigError("use_var has no slots")
    written = 0
    with written_whole(path) as file:
        for batch in batches:
            if not isinstance(batch, Mapping):
                raise ConfigError(
                    f"a batch must map slot names to rows, not be {batch!r:.200}; pass one batch "
                    "as a list of it"
                )
            if isinstance(batch, Batch) and not batch.mask.all():
                batch = {name: batch[name][batch.mask] for name in batch}
            slots = [_slot_of(each, batch) for each in variables]
            rows, *others = sorted({len(offsets) - 1 for _, _, offsets, _ in slots})
            if others:
                raise ConfigError(f"the slots of one batch have {[rows, *others]} rows")
            try:
                file.write(_native.instant_records(slots, rows))
            except ValueError as error:
                raise ConfigError(str(error)) from None
            written += rows
    return written


def _slot_of(variable: Variable, batch: Mapping[str, Any]) -> _Slot:
    name = variable.name
    if variable.dtype == "string":
        raise ConfigError(f"slot {name!r} holds strings, which a record cannot hold")
    if name not in batch:
        raise ConfigError(f"a batch lacks the slot {name!r}")
    if np.ma.is_masked(batch[name]):
        raise ConfigError(f"slot {name!r} has masked values, which a record cannot hold")
    try:
        if variable.dims is None:
            return repr(name), *_ragged_rows(batch[name], variable.dtype), ()
        return repr(name), *_dense_rows(batch[name], variable)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ConfigError(f"cannot write slot {name!r}: {error}") from None


def _ragged_rows(rows: Any, dtype: str) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if not isinstance(rows, Ragged):
        lengths = [len(row) for row in rows]
        values = converted(list(chain.from_iterable(rows)), dtype)
        return values.reshape(sum(lengths)), offsets_of(lengths)
    values, offsets = converted(rows.values, dtype).ravel(), rows.offsets
    # The kernel checks offsets that need no conversion.
    is_plain = isinstance(offsets, np.ndarray) and offsets.dtype == _INT64 and offsets.ndim == 1
    return values, offsets if is_plain and offsets.size else checked_offsets(
        Ragged(values, offsets)
    )


def _dense_rows(rows: Any, variable: Variable) -> tuple[NDArray[Any], NDArray[np.int64], list[int]]:
    array, dims, shape = converted(rows, variable.dtype), variable.dims or (), variable.shape or ()
    if -1 not in shape:
        array = array.reshape(len(array), *shape)
    elif dims[0] != -1 or array.ndim != len(dims):
        raise ValueError(f"rows of shape {array.shape[1:]} cannot be written as {list(dims)}")
    actual = array.shape[array.ndim - len(dims) :]
    if any(size not in (-1, found) for size, found in zip(dims, actual, strict=True)):
        raise ValueError(f"the shape {array.shape} is not {list(dims)}")
    sizes = [found for size, found in zip(dims, actual, strict=True) if size == -1]
    return (
        array.ravel(),
        np.arange(len(array) + 1, dtype=np.int64) * math.prod(array.shape[1:]),
        sizes,
    )
