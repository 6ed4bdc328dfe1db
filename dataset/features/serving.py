"""A request's values as the arrays that a dataset's batch would hold."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.features.constants import hashes_of
from fleetfeed.dataset.formats.arrays import converted
from fleetfeed.dataset.schema.ragged import Ragged, checked_offsets
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError


def slot_of(name: str, given: Any, declared: Variable | None) -> NDArray[Any] | Ragged:
    """Without a declaration, a list of lists is ragged."""
    try:
        if isinstance(given, str):
            raise ValueError("it must hold a value for each row")
        if not isinstance(given, Ragged) and _is_ragged(given, declared):
            given = _ragged_of(given)
        if not isinstance(given, Ragged):
            array = _values_of(given, declared)
            return array.reshape(len(array), *(declared.shape or ())) if declared else array[:]
        if declared and declared.shape is not None:
            raise ValueError(f"it is ragged, and the slot has the shape {list(declared.shape)}")
        offsets = checked_offsets(given)
        values = _values_of(given.values[offsets[0] : offsets[-1]], declared)
        return Ragged(values.reshape(offsets[-1] - offsets[0]), offsets - offsets[0])
    except (TypeError, ValueError, ArithmeticError, IndexError) as error:
        raise ConfigError(f"cannot read {name!r}: {error}") from None


def variable_of(name: str, slot: NDArray[Any] | Ragged, declared: Variable | None) -> Variable:
    """Arrays do not tell how their ids were made, so that comes from the declaration."""
    if isinstance(slot, Ragged):
        variable = Variable(name, slot.values.dtype.name, None)
    else:
        variable = Variable(name, slot.dtype.name, (-1, *slot.shape[1:]))
    if declared is None:
        return variable
    return replace(variable, buckets=declared.buckets, hashed=declared.hashed)


def _is_ragged(given: Any, declared: Variable | None) -> bool:
    if declared:
        return declared.shape is None
    return isinstance(given, (list, tuple)) and any(np.ndim(row) for row in given)


def _ragged_of(rows: Any) -> Ragged:
    """As in a table, a row may be one plain value. None and an empty string are no value."""
    lists = [list(row) if np.ndim(row) else [row] for row in rows]
    lists = [[each for each in row if each is not None and each != ""] for row in lists]
    offsets = np.cumsum([0, *map(len, lists)])
    return Ragged([value for row in lists for value in row], offsets)


def _values_of(given: Any, declared: Variable | None) -> NDArray[Any]:
    if declared and declared.hashed:
        texts = np.asarray(given, object)
        if not all(isinstance(each, str) and each for each in texts.flat):
            raise ValueError("the slot is hashed, so each value must be a string that is not empty")
        given = hashes_of(texts.flat).reshape(texts.shape)
    if declared:
        values = converted(given, declared.dtype)
    else:
        try:
            values = converted(given, "int64")
        except ValueError:
            values = converted(given, "float32")
    if declared and declared.buckets:
        values = (values.view(np.uint64) % np.uint64(declared.buckets)).view(np.int64)
    return np.asarray(values, order="C")
