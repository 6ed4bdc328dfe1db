"""Arrow's columns as cells. Importing this imports pyarrow."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetfeed.dataset.formats import spark
from fleetfeed.dataset.formats.cells import Cells, Path
from fleetfeed.dataset.schema.ragged import offsets_of

_TEXT_TYPES = ("string", "large_string", "string_view", "binary", "large_binary", "binary_view")
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def cells_of(column: Any, path: Path = ()) -> Cells:
    """`path` leads through the column's structs to one field."""
    try:
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        return _cells_of(column if isinstance(column, pa.Array) else pa.array(column), path)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(str(error)) from None


def fields_in(kind: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The type itself and each field of its structs, at any depth, with the type of its values."""
    while is_list(kind) or pa.types.is_dictionary(kind) or isinstance(kind, pa.BaseExtensionType):
        kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind.value_type
    yield path, kind
    for field in kind if pa.types.is_struct(kind) else ():
        yield from fields_in(field.type, (*path, field.name))


def decoded_bytes(column: Any) -> int:
    """About what the column takes as cells, which may be far more than it takes now."""
    if isinstance(column, pa.ChunkedArray):
        return sum(map(decoded_bytes, column.chunks))
    if pa.types.is_dictionary(column.type):
        return len(column) * (8 + _bytes_of(column.dictionary) // max(1, len(column.dictionary)))
    if is_list(column.type) and not pa.types.is_map(column.type):
        return decoded_bytes(column.flatten())
    if spark.is_vector(column.type):
        return int(column.nbytes + 8 * (pc.sum(column.field("size")).as_py() or 0))
    return max(_bytes_of(column), 8 * len(column))


def _bytes_of(array: Any) -> int:
    try:
        return int(array.nbytes)
    except pa.ArrowTypeError:  # Older pyarrows can measure only the whole buffers of string views.
        return int(array.get_total_buffer_size())


def is_list(kind: Any) -> bool:
    return isinstance(kind, (pa.ListType, pa.LargeListType, pa.FixedSizeListType))


def is_text(kind: Any) -> bool:
    return str(kind) in _TEXT_TYPES or pa.types.is_fixed_size_binary(kind)


def is_time(kind: Any) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _cells_of(array: Any, path: Path) -> Cells:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _cells_of(array.dictionary_decode(), path)
    # pandas' periods and intervals are stored as numbers that mean nothing by themselves.
    if isinstance(kind, pa.BaseExtensionType) and not kind.extension_name.startswith("pandas."):
        return _cells_of(array.storage, path)
    if is_list(kind):
        offsets = offsets_of(pc.list_value_length(array).fill_null(0).to_numpy())
        return _cells_of(array.flatten(), path).nested(offsets)
    if spark.is_vector(kind) and path in ((), ("indices",)):
        parts = {name: _field_of(array, (name,)) for name in ("type", "size", "indices", "values")}
        return spark.indices_of(**parts) if path else spark.dense_values_of(**parts)
    if path:
        return _field_of(array, path)
    valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None
    return (_strings_of(array) if is_text(kind) else Cells(_numbers_of(array)))._replace(
        valid=valid
    )


def _field_of(struct: Any, path: Path) -> Cells:
    return _cells_of(pc.struct_field(struct, [struct.type.get_field_index(path[0])]), path[1:])


def _strings_of(array: Any) -> Cells:
    array = array.cast(pa.large_binary())
    _, ends, text = array.buffers()
    ends = np.frombuffer(ends, np.int64)[array.offset :][: len(array) + 1] if array else [0]
    return Cells(np.frombuffer(text or b"", np.uint8), np.asarray(ends, np.int64))


def _numbers_of(array: Any) -> Any:
    kind = array.type
    if is_time(kind):
        times = array if pa.types.is_timestamp(kind) else array.cast(pa.timestamp("ms"))
        ticks = times.view(pa.int64()).fill_null(0).to_numpy()
        return (ticks // _TICKS_PER_SECOND[times.type.unit]).view("datetime64[s]")
    if pa.types.is_decimal(kind) and kind.scale == 0:
        wide = pa.int64() if (pc.min(array).as_py() or 0) < 0 else pa.uint64()
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        wide = pa.float32() if kind in (pa.float16(), pa.float32()) else pa.float64()
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        wide = kind if kind == pa.uint64() else pa.int64()
    else:
        advice = ": name one of its fields, as in a.b" if pa.types.is_struct(kind) else ""
        raise TypeError(f"it holds {kind}, which is neither numbers, strings nor times{advice}")
    return array.cast(wide).fill_null(0).to_numpy()
