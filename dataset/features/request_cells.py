"""Turns the columns that the native reader does not know into lists and arrays that it does.

These functions raise TypeError or ValueError.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from itertools import pairwise
from typing import Any
from uuid import UUID

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.formats import arrays
from fleetfeed.dataset.formats.cells import Path
from fleetfeed.dataset.formats.user_tables import columns_of_table
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.ragged import Ragged, checked_offsets
from fleetfeed.dataset.schema.reading import Reading
from fleetfeed.dataset.schema.times import Time, micros_of
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.conversion import Conversion
from fleetfeed.errors import ConfigError

_LISTS = (list, tuple, np.ndarray)
_MOST_DEPTH = 32
_WIDE_TYPES: dict[str, Any] = {"i": np.int64, "u": np.uint64, "f": np.float64}


def columns_of(name: str, given: Any) -> dict[Any, Any]:
    """Of a mapping, a data frame, an Arrow table or a structured array."""
    if isinstance(given, Batch):
        raise ConfigError(f"with shared= or past=, {name} holds cells, and is no dataset's batch")
    if isinstance(given, Mapping):
        return dict(given)
    if names := getattr(getattr(given, "dtype", None), "names", None):
        return {each: given[each] for each in names}
    if _package_of(given) == "pandas" and hasattr(given, "columns"):
        if not given.columns.is_unique:
            raise ConfigError(f"{name} repeats a name among its columns {list(given.columns)}")
        levels = [each for each in given.index.names if each is not None]
        return {each: given.index.get_level_values(each) for each in levels} | dict(given.items())
    if _is_arrow(given):
        return columns_of_table(given, Conversion(Budget()))
    raise ConfigError(
        f"{name} must be a table, or map the slots' names to columns, not be {given!r:.200}"
    )


def plain_column(column: Any) -> Any:
    if isinstance(column, Ragged):
        if np.ndim(column.offsets) != 1:
            raise ValueError("the offsets must have one dimension")
        offsets, values = checked_offsets(column), plain_column(column.values)
        if isinstance(values, np.ndarray) and values.ndim == 1:
            return Ragged(values, offsets)
        return [plain_cell(values[start:end]) for start, end in pairwise(offsets.tolist())]
    if _package_of(column) == "pandas":
        return _of_pandas(column)
    if _is_arrow(column):
        return _of_arrow(column, ())
    if not isinstance(column, Sequence):
        column = np.asanyarray(column)
    if type(column) is np.ndarray and column.dtype.kind in _WIDE_TYPES:
        is_single = column.dtype.kind == "f" and column.itemsize <= 4
        wide = np.float32 if is_single else _WIDE_TYPES[column.dtype.kind]
        return np.array(column, wide, order="C")
    return _plain_rows(column)


def field_of_column(column: Any, path: str) -> Any:
    """What a dotted name reads in a column of objects."""
    if not _is_arrow(column) or _package_of(column) == "pandas":
        return [field_of(cell, path) for cell in column]
    column = _as_arrow(column)
    paths = {".".join(each): each for each, _ in arrays.arrow().fields_in(column.type)}
    found = _member(paths, path)
    return [None] * len(column) if found is None else _of_arrow(column, paths[found])


def field_of(cell: Any, path: str) -> Any:
    """The same in one cell. A list of objects gives a list."""
    if isinstance(cell, Mapping):
        for end in len(path), *(at for at, letter in enumerate(path) if letter == "."):
            if (key := _member(cell, path[:end])) is not None:
                return field_of(cell[key], path[end + 1 :]) if path[end:] else cell[key]
        is_map = path.partition(".")[0] in ("keys", "values") and not {"keys", "values"} & {*cell}
        return field_of(list(cell.items()), path) if is_map else None
    part, _, rest = path.partition(".")
    if type(cell) is tuple and len(cell) == 2 and part in ("keys", "values"):
        return field_of(cell[part == "values"], rest) if rest else cell[part == "values"]
    if isinstance(cell, _LISTS):
        return [field_of(item, path) for item in cell]
    if cell is None or _is_missing_in_pandas(cell):
        return None
    raise TypeError(f"expected an object with the member {path!r}, found {cell!r:.200}")


def guessed_slot(name: str, columns: Sequence[Any]) -> Variable:
    """For features that were never set on a dataset. A list of lists is ragged."""
    dims: tuple[int, ...] | None = (-1,)
    types: set[type] = set()
    for column in columns:
        try:
            require_column(column)
        except TypeError as error:
            raise ConfigError(f"cannot read {name!r}: {error}") from None
        if (
            not isinstance(column, Sequence)
            and hasattr(column, "__array__")
            and not _is_arrow(column)
        ):
            column = np.asarray(column)
        if isinstance(column, np.ndarray) and column.dtype != object:
            dims = dims and (-1, *column.shape[1:])
            types.add(column.dtype.type)
            continue
        if not isinstance(column, (Ragged, *_LISTS)):
            column = _as_arrow(column).to_pylist() if _is_only_arrow(column) else list(column)
        if isinstance(column, np.ndarray) and column.ndim > 1:
            dims = dims and (-1, *column.shape[1:])
        elif isinstance(column, Ragged) or any(isinstance(row, _LISTS) for row in column):
            dims = None
        types.update(
            _types_in(column.values if isinstance(column, Ragged) else column, dims is None)
        )
    plain = Reading("plain", (name,), has_nan=None)
    for dtype, kinds in ("time", Time), ("float32", float | np.floating | Decimal), ("string", str):
        if any(issubclass(each, kinds) for each in types):
            return Variable(name, dtype, dims, reading=plain)
    return Variable(name, "int64", dims, reading=plain)


def require_column(column: Any) -> None:
    is_table = hasattr(column, "columns")
    if (
        isinstance(column, (str, bytes, bytearray, Set, Mapping))
        or is_table
        or not getattr(column, "ndim", 1)
    ):
        raise TypeError(f"it must hold a cell for each row, not be {column!r:.200} (see shared=)")
    try:
        len(column)
    except (TypeError, ValueError):
        raise TypeError(
            f"it must be a list or an array, not {column!r:.200} (see shared=)"
        ) from None


def _types_in(cell: Any, is_ragged: bool, depth: int = 0) -> Iterator[type]:
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        yield cell.dtype.type
    elif isinstance(cell, _LISTS) and depth < _MOST_DEPTH:
        for item in cell:
            yield from _types_in(item, is_ragged, depth + 1)
    elif not (is_ragged and isinstance(cell, str) and not cell):  # That is no value.
        yield type(cell)


def _package_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _is_arrow(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def _is_only_arrow(value: object) -> bool:
    return _is_arrow(value) and _package_of(value) != "pandas"


def _as_arrow(column: Any) -> Any:
    is_own = arrays.arrow_type_of(column) is not None
    return column if is_own else arrays.import_pyarrow().chunked_array(column)


def _is_missing_in_pandas(value: object) -> bool:
    is_nan = isinstance(value, float) and value != value
    return is_nan or type(value).__name__ in ("NAType", "NaTType")


def _member(names: Mapping[Any, Any], name: str) -> str | None:
    """The exact name wins, and otherwise case does not matter."""
    if name in names:
        return name
    return next((each for each in names if str(each).casefold() == name.casefold()), None)


def _of_pandas(series: Any) -> Any:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in _WIDE_TYPES:
        values = series.to_numpy()
        return plain_cell(values, has_gaps=True) if np.isnan(values).any() else plain_column(values)
    # Its `tolist` would widen float32, whose ids must be refused from 2^24 on.
    return _plain_rows(getattr(series, "array", series), has_gaps=True)


def _of_arrow(column: Any, path: Path) -> Any:
    column = _as_arrow(column)
    cells = arrays.arrow().cells_of(column, path)
    is_bool = str(dict(arrays.arrow().fields_in(column.type))[path]) == "bool"
    if cells.string_ends is not None:
        text, make = cells.values.tobytes(), _TEXTS[cells.text]
        values = [make(text[start:end]) for start, end in pairwise(cells.string_ends.tolist())]
    elif cells.valid is None and cells.offsets is None and not is_bool:
        return plain_column(cells.values)
    else:
        values = plain_cell(cells.values.astype(bool) if is_bool else cells.values)
    for index in () if cells.valid is None else np.flatnonzero(~cells.valid):
        values[index] = None
    if cells.offsets is None:
        return values
    rows: list[Any] = [values[start:end] for start, end in pairwise(cells.offsets.tolist())]
    for index in () if cells.has_list is None else np.flatnonzero(~cells.has_list):
        rows[index] = None
    return rows


_TEXTS: dict[str, Any] = {
    "string": _native.TypedValue.string,
    "binary": bytes,
    "decimal": _native.TypedValue.decimal,
}


def _plain_rows(cells: Iterable[Any], has_gaps: bool = False) -> list[Any]:
    rows: list[Any] = []
    try:
        rows.extend(plain_cell(cell, has_gaps) for cell in cells)
    except (TypeError, ValueError) as error:
        raise ValueError(f"row {len(rows)}: {error}") from None
    return rows


def plain_cell(cell: Any, has_gaps: bool = False, depth: int = 0) -> Any:
    """With `has_gaps`, a NaN may stand for a missing value."""
    if cell is None or isinstance(cell, (bool, bytes, _native.TypedValue)):
        return cell
    if isinstance(cell, str):
        return cell if cell.isascii() else _TEXTS["string"](cell.encode(errors="surrogateescape"))
    if isinstance(cell, (float, np.floating)):
        if has_gaps and cell != cell:
            return _native.TypedValue.gap()
        is_single = isinstance(cell, (np.float32, np.float16))
        return _native.TypedValue.float32(float(cell)) if is_single else float(cell)
    if isinstance(cell, int):
        return cell if -(2**63) <= cell < 2**64 else _native.TypedValue.decimal(str(cell))
    if cell is np.ma.masked or _is_missing_in_pandas(cell):
        return None
    if isinstance(cell, Time):
        return None if cell != cell else _native.TypedValue.time(micros_of(cell))
    if isinstance(cell, (np.integer, np.bool_)) and not isinstance(cell, np.timedelta64):
        return cell.item()
    if isinstance(cell, Decimal):
        return _native.TypedValue.decimal(str(cell)) if cell.is_finite() else float(cell)
    if isinstance(cell, UUID):
        return str(cell)
    if isinstance(cell, (bytearray, memoryview)):
        return bytes(cell)
    if isinstance(cell, Mapping):
        raise TypeError("it meets an object: a slot names a member, as in a.b")
    if hasattr(cell, "__array__") and not isinstance(cell, np.generic | np.ma.MaskedArray):
        cell, has_gaps = np.asarray(cell), has_gaps or _package_of(cell) == "pandas"
    if isinstance(cell, np.ndarray) and cell.ndim == 0 and depth < _MOST_DEPTH:
        return plain_cell(cell[()], has_gaps, depth + 1)
    if isinstance(cell, (Sequence, np.ndarray)) and depth < _MOST_DEPTH:
        return [plain_cell(item, has_gaps, depth + 1) for item in cell]
    raise TypeError(f"{cell!r:.200} is neither a number, text, a time nor a list of them")
