"""Batches to the binary records that FileInstantDataset reads."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.formats.arrays import exact_integers
from fleetfeed.dataset.io.atomic import written_whole
from fleetfeed.dataset.schema.ragged import Ragged, checked_offsets, offsets_of
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

_MAX_COUNT = 2**16 - 1


def write_records(
    path: str, variables: Sequence[Variable], batches: Iterable[Mapping[str, Any]]
) -> int:
    if not variables:
        raise ConfigError("use_var has no slots")
    written = 0
    with written_whole(path) as file:
        for batch in batches:
            if not isinstance(batch, Mapping):
                raise ConfigError(f"a batch must map slot names to rows, not be {batch!r:.200}")
            parts = [part for each in variables for part in _parts_of(each, batch)]
            if len(sizes := {len(part) for part in parts}) > 1:
                raise ConfigError(f"the slots of one batch have {sorted(sizes)} rows")
            file.write(_interleave(parts).data)
            written += len(parts[0])
    return written


def _parts_of(variable: Variable, batch: Mapping[str, Any]) -> list[Ragged]:
    """The slot's count, sizes and values in each record."""
    if variable.name not in batch:
        raise ConfigError(f"a batch lacks the slot {variable.name!r}")
    sizes: list[int] = []
    try:
        if variable.shape is None:
            rows = _ragged_rows(batch[variable.name], variable.dtype)
        else:
            rows, sizes = _dense_rows(batch[variable.name], variable)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ConfigError(f"cannot write slot {variable.name!r}: {error}") from None
    counts = rows.lengths + len(sizes)
    if counts.max(initial=0) > _MAX_COUNT:
        raise ConfigError(f"slot {variable.name!r} has more than {_MAX_COUNT} values in one record")
    stated = np.tile(np.array(sizes, np.uint64), (len(rows), 1))
    return [_even(counts.astype(np.uint16)[:, None]), _even(stated), rows]


def _ragged_rows(rows: Any, dtype: str) -> Ragged:
    if isinstance(rows, Ragged):
        values = _converted(rows.values, dtype).ravel()
        offsets = checked_offsets(Ragged(values, rows.offsets))
        return Ragged(values[offsets[0] : offsets[-1]], offsets - offsets[0])
    lengths = [len(row) for row in rows]
    values = _converted(list(chain.from_iterable(rows)), dtype)
    return Ragged(values.reshape(sum(lengths)), offsets_of(lengths))


def _dense_rows(rows: Any, variable: Variable) -> tuple[Ragged, list[int]]:
    array, dims, shape = _converted(rows, variable.dtype), variable.dims or (), variable.shape or ()
    if -1 not in shape:
        array = array.reshape(len(array), *shape)
    elif dims[0] != -1 or array.ndim != len(dims):
        raise ValueError(f"rows of shape {array.shape[1:]} cannot be written as {list(dims)}")
    actual = array.shape[array.ndim - len(dims) :]
    if any(size not in (-1, found) for size, found in zip(dims, actual, strict=True)):
        raise ValueError(f"the shape {array.shape} is not {list(dims)}")
    sizes = [found for size, found in zip(dims, actual, strict=True) if size == -1]
    return _even(array.reshape(len(array), int(np.prod(array.shape[1:])))), sizes


def _converted(values: Any, dtype: str) -> NDArray[Any]:
    array = np.asarray(values)
    if dtype == "float32":
        with np.errstate(over="raise"):
            return array.astype(np.float32, casting="same_kind")
    if array.size == 0 or array.dtype.kind in "iub":
        return array.astype(np.int64)
    if (ids := exact_integers(np.asarray(values, object).ravel().tolist())) is None:
        raise ValueError("ids must be integers of 64 bits")
    return ids.view(np.int64).reshape(array.shape)


def _even(rows: NDArray[Any]) -> Ragged:
    return Ragged(rows.ravel(), np.arange(len(rows) + 1, dtype=np.int64) * rows.shape[1])


def _interleave(parts: Sequence[Ragged]) -> NDArray[np.uint16]:
    """Row by row, in units of two bytes, which every value is a multiple of."""
    lengths = np.stack([part.lengths * (part.values.itemsize // 2) for part in parts], axis=1)
    starts = offsets_of(lengths.ravel())
    records = np.empty(starts[-1], np.uint16)
    for index, part in enumerate(parts):
        units = np.ascontiguousarray(part.values).view(np.uint16)
        shifts = starts[index : -1 : len(parts)] - offsets_of(lengths[:, index])[:-1]
        records[np.repeat(shifts, lengths[:, index]) + np.arange(len(units))] = units
    return records
