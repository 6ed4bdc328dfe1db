"""A request's values as the arrays that a dataset's batch would hold."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.constants import hashes_of
from fleetfeed.dataset.formats.arrays import converted
from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.formats.tables import TableReader
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.ragged import Ragged, checked_offsets
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.strings import are_strings
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError


def slot_of(name: str, given: Any, declared: Variable | None) -> NDArray[Any] | Ragged:
    """Without a declaration, a list of lists is ragged."""
    try:
        if isinstance(given, str):
            raise ValueError("it must hold a value for each row")
        if declared and (
            declared.hashed == "value" or not replace(declared, hashed=False).is_plain
        ):
            return _parsed(given, declared)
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
    except (TypeError, ValueError, ArithmeticError, IndexError, DataError) as error:
        raise ConfigError(f"cannot read {name!r}: {error}") from None


def variable_of(name: str, slot: NDArray[Any] | Ragged, declared: Variable | None) -> Variable:
    """Arrays do not tell how their ids were made, so that comes from the declaration."""
    values = slot.values if isinstance(slot, Ragged) else slot
    dims = None if isinstance(slot, Ragged) else (-1, *slot.shape[1:])
    variable = Variable(name, "string" if values.dtype == object else values.dtype.name, dims)
    if declared is None:
        return variable
    dtype = "time" if declared.dtype == "time" else variable.dtype
    return replace(variable, dtype=dtype, buckets=declared.buckets, hashed=declared.hashed)


def _parsed(given: Any, declared: Variable) -> NDArray[Any] | Ragged:
    """As a table's column, so that the slot's own rules apply."""
    name = declared.name
    if declared.shape is None and isinstance(given, (list, tuple)):
        given = [None if isinstance(row, str) and not row else row for row in given]
    schema = Schema.of([replace(declared, columns=(name,))])
    writer = _native.RowWriter(schema.native, False)
    reader = TableReader(schema, Settings(), writer, Findings())
    try:
        list(reader.read(Piece(File("", None), data={name: given}), threading.Event()))
    except _native.BadLine as error:
        _, _, problem, token, _ = error.args
        raise ValueError(f"{problem} {token.decode(errors='replace')}".strip()) from None
    return Columns.of(schema, writer.take()).slot(schema.slots[name])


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
        given = hashes_of(texts.flat, declared.hashed).reshape(texts.shape)
    values = converted(given, declared.dtype) if declared else _undeclared(given)
    if declared and declared.buckets:
        values = (values.view(np.uint64) % np.uint64(declared.buckets)).view(np.int64)
    return np.asarray(values, order="C")


def _undeclared(given: Any) -> NDArray[Any]:
    if isinstance(given, np.ndarray):
        if are_strings(given):
            return given.astype(object)
    elif (texts := np.asarray(given, object)).size and are_strings(texts):
        return texts
    try:
        return converted(given, "int64")
    except ValueError:
        return converted(given, "float32")
