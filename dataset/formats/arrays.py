"""Arrays, `Ragged`s and lists as cells."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from importlib import import_module
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.formats.cells import Cells, Path
from fleetfeed.dataset.schema.ragged import Ragged, checked_offsets, offsets_of
from fleetfeed.dataset.schema.times import EXPONENTS
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

_WIDE_TYPES: dict[str, Any] = {
    "b": np.int64,
    "i": np.int64,
    "u": np.uint64,
    "f": np.float64,
}
_SLOT_DTYPES = {
    "int64": np.dtype(np.int64),
    "time": np.dtype(np.int64),
    "float32": np.dtype(np.float32),
}
_LISTS = (list, tuple, np.ndarray)
_SAMPLED_CELLS = 256
_BYTES_PER_ITEM = 48  # The items of lists pass through Python's objects.


def import_pyarrow(module: str = "pyarrow") -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ConfigError("this format, like a table of Arrow's, needs fleetfeed[arrow]") from None


def arrow() -> Any:
    """Our module for Arrow's columns, which also takes whatever plain numpy cannot."""
    try:
        from fleetfeed.dataset.formats import arrow
    except ImportError:
        raise ConfigError("nulls and objects in a table need fleetfeed[arrow]") from None
    return arrow


def length_of(name: object, column: Any) -> int:
    with suppress(TypeError):
        if not isinstance(column, (str, bytes, Set, Mapping)):
            return len(column)
    raise ConfigError(f"the column {name!r} must be an array or a list, not {column!r:.200}")


def arrow_type_of(column: Any) -> Any:
    """None unless the column is Arrow's."""
    return column.type if type(column).__module__.startswith("pyarrow") else None


def decoded_bytes(column: Any) -> int:
    """About what the column takes as cells."""
    if arrow_type_of(column) is not None:
        return int(arrow().decoded_bytes(column))
    if isinstance(column, Ragged):
        return decoded_bytes(column.values)
    if not isinstance(column, _LISTS):
        return 8 * len(column)
    if isinstance(column, np.ndarray) and column.dtype != object:
        return max(8, column.itemsize) * column.size
    step = 1 + len(column) // _SAMPLED_CELLS
    return step * sum(map(_bytes_of_object, column[::step]))


def _bytes_of_object(cell: Any) -> int:
    if isinstance(cell, _LISTS):
        return _BYTES_PER_ITEM * (cell.size if isinstance(cell, np.ndarray) else len(cell))
    return len(cell) if isinstance(cell, (str, bytes)) else 8


def without_last(column: Any, rows: int) -> Any:
    if isinstance(column, Ragged):
        return Ragged(column.values, column.offsets[: len(column.offsets) - rows])
    return column[: len(column) - rows]


def cells_of(column: Any, path: Path, first: int, last: int, slot: Variable) -> Cells:
    """Those rows of an array, a `Ragged`, a list or an Arrow column.

    Raises TypeError or ValueError.
    """
    if isinstance(column, Ragged):
        offsets = checked_offsets(column, first, last)
        start, end = int(offsets[0]), int(offsets[-1])
        return cells_of(column.values, path, start, end, slot).nested(offsets - start)
    rows = column[first:last]
    if isinstance(rows, (list, tuple)) and _are_lists(rows):
        lists = [() if row is None else row for row in rows]
        items, offsets = list(chain.from_iterable(lists)), offsets_of(list(map(len, lists)))
        has_list = np.array([row is not None for row in rows])
        return cells_of(items, path, 0, len(items), slot).nested(offsets, has_list)
    if isinstance(rows, (list, tuple)) or (
        isinstance(rows, np.ndarray) and rows.dtype == object and rows.ndim == 1
    ):
        rows = _array_of(rows, slot)
    if type(rows) is np.ndarray and (dtype := _wide_type_of(rows.dtype)):
        values = np.ascontiguousarray(rows, dtype).ravel()
        valid = ~np.isnat(values) if rows.dtype.kind == "M" else None
        return Cells(values, None, valid, _even_offsets(rows) if rows.ndim > 1 else None)
    if isinstance(rows, list) and set(map(type, rows)) <= {str, type(None)}:
        return _strings_of(rows)
    is_matrix = isinstance(rows, np.ndarray) and rows.ndim > 1
    cells: Cells = arrow().cells_of(rows.ravel() if is_matrix else rows, path)
    return cells.nested(_even_offsets(rows)) if is_matrix else cells


def _are_lists(rows: Sequence[Any]) -> bool:
    present = [row for row in rows if row is not None]
    return bool(present) and all(isinstance(row, _LISTS) for row in present)


def exact_integers(values: Sequence[Any]) -> NDArray[Any] | None:
    """Left to itself, numpy makes floats of small ids that come with those of 2^63 and over."""
    if not all(isinstance(value, (int, np.integer)) for value in values):
        return None
    if not all(-(2**63) <= int(value) < 2**64 for value in values):
        raise ValueError("an integer does not fit in 64 bits")
    unsigned = np.array([int(value) % 2**64 for value in values], np.uint64)
    return unsigned.view(np.int64) if min(values, default=0) < 0 else unsigned


def _wide_type_of(dtype: np.dtype[Any]) -> Any:
    """The type that the parser takes for it, if it takes any."""
    if dtype.kind == "M":
        unit, count = np.datetime_data(dtype)
        return f"datetime64[{unit if unit in EXPONENTS and count == 1 else 'us'}]"
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else _WIDE_TYPES.get(dtype.kind)


def _array_of(values: Any, slot: Variable) -> Any:
    """Python's objects as an array, or else as a list of one type."""
    takes_text = slot.hashed or slot.dtype in ("string", "field")
    if (integers := exact_integers(values)) is not None:
        if integers.dtype == np.uint64 or max(values) < 2**63:
            return integers
        # No one type holds both negative integers and those from 2^63. Only ids are mere bits.
        if takes_text:
            return [str(int(value)) for value in values]
        if slot.dtype == "int64":
            return integers
    if all(isinstance(value, (int, float, np.number)) for value in values):
        return np.array(values, np.float64)
    if any(isinstance(value, (str, UUID)) for value in values):
        return list(map(_text_of, values))
    return list(values)


def _text_of(value: Any) -> Any:
    """A value among strings, as a data frame may have them, spelt so that it reads the same."""
    if isinstance(value, (float, np.floating)):
        return None if value != value else str(int(value) if _is_exact_integer(value) else value)
    if isinstance(value, (int, np.integer, np.bool_)):
        return str(int(value))
    return str(value) if isinstance(value, (str, UUID)) else value


def _is_exact_integer(value: Any) -> bool:
    return bool(abs(value) < 2**53 and value == int(value))


def _strings_of(texts: list[str | None]) -> Cells:
    """Without pyarrow, which a server need not have."""
    encoded = [(text or "").encode(errors="surrogateescape") for text in texts]
    valid = np.array([text is not None for text in texts], bool)
    ends = offsets_of(list(map(len, encoded)))
    return Cells(np.frombuffer(b"".join(encoded), np.uint8), ends, valid)


def _even_offsets(rows: NDArray[Any]) -> NDArray[np.int64]:
    return np.arange(len(rows) + 1, dtype=np.int64) * int(np.prod(rows.shape[1:]))


def converted(values: Any, dtype: str) -> NDArray[Any]:
    """As a slot's "int64" or "float32". It raises rather than change an id or overflow."""
    if (array := np.asarray(values)).dtype == _SLOT_DTYPES[dtype]:
        return array
    if dtype == "float32":
        with np.errstate(over="raise"):
            return array.astype(np.float32, casting="same_kind")
    if array.size == 0 or array.dtype.kind in "iub":
        return array.astype(np.int64)
    if (ids := exact_integers(np.asarray(values, object).ravel().tolist())) is None:
        raise ValueError("ids must be integers of 64 bits")
    return ids.view(np.int64).reshape(array.shape)
