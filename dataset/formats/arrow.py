"""Arrow's columns as cells. Importing this imports pyarrow."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetfeed.dataset.formats import spark
from fleetfeed.dataset.formats.cells import Cells, Path
from fleetfeed.dataset.schema.ragged import offsets_of

_STRING_TYPES = "string", "large_string", "string_view"
_BINARY_TYPES = "binary", "large_binary", "binary_view"
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def cells_of(column: Any, path: Path = ()) -> Cells:
    """`path` leads through the column's structs to one field."""
    try:
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        return _cells_of(column if isinstance(column, pa.Array) else pa.array(column), path)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(str(error)) from None


def fields_in(kind: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The type itself and each field of its structs and maps, with the type of its values."""
    while _is_wrapper(kind):
        kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind.value_type
    yield path, kind
    if pa.types.is_map(kind):
        yield from fields_in(kind.key_type, (*path, "keys"))
        yield from fields_in(kind.item_type, (*path, "values"))
    for field in kind if pa.types.is_struct(kind) else ():
        yield from fields_in(field.type, (*path, field.name))


def range_indices_of(schema: Any) -> dict[str, range]:
    """pandas saves a named index of evenly spaced integers in the metadata, and not as a column."""
    found = {}
    with suppress(ValueError, LookupError, TypeError):  # Other writers imitate it, some badly.
        for index in (schema.pandas_metadata or {})["index_columns"]:
            if isinstance(index, dict) and index["name"] is not None:
                found[str(index["name"])] = range(index["start"], index["stop"], index["step"])
    return {name: values for name, values in found.items() if name not in schema.names}


def _is_wrapper(kind: Any) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        # pandas' periods and intervals are stored as numbers that mean nothing by themselves.
        return not (is_uuid(kind) or kind.extension_name.startswith("pandas."))
    return is_list(kind) or bool(pa.types.is_dictionary(kind))


def require_readable(kind: Any) -> None:
    """Raises TypeError unless a slot can read values of this type."""
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    is_other = pa.types.is_boolean(kind) or pa.types.is_null(kind) or spark.is_vector(kind)
    if is_number or is_other or is_text(kind) or is_time(kind):
        return
    advice = ": name one of its fields, as in a.b" if pa.types.is_struct(kind) else ""
    advice = ": read a.keys and a.values" if pa.types.is_map(kind) else advice
    raise TypeError(f"it holds {kind}, which is neither numbers, strings nor times{advice}")


def decoded_bytes(column: Any) -> int:
    """About what the column takes as cells, which may be far more than it takes now."""
    if isinstance(column, pa.ChunkedArray):
        return sum(map(decoded_bytes, column.chunks))
    if pa.types.is_dictionary(column.type):
        return len(column) * (8 + _bytes_of(column.dictionary) // max(1, len(column.dictionary)))
    if is_list(column.type):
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
    lists = (
        pa.ListType,
        pa.LargeListType,
        pa.FixedSizeListType,
        pa.ListViewType,
        pa.LargeListViewType,
    )
    return isinstance(kind, lists) and not pa.types.is_map(kind)


def is_uuid(kind: Any) -> bool:
    return getattr(kind, "extension_name", "") == "arrow.uuid"


def is_text(kind: Any) -> bool:
    is_binary = str(kind) in _BINARY_TYPES or pa.types.is_fixed_size_binary(kind)
    return is_binary or str(kind) in _STRING_TYPES or is_uuid(kind)


def is_time(kind: Any) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _cells_of(array: Any, path: Path) -> Cells:
    kind = array.type
    if pa.types.is_dictionary(kind):
        if str(kind.value_type) == "string_view":  # As Polars has them. Arrow cannot decode those.
            array = array.cast(pa.dictionary(kind.index_type, pa.large_string()))
        return _cells_of(array.dictionary_decode(), path)
    if isinstance(kind, pa.BaseExtensionType) and _is_wrapper(kind):
        return _cells_of(array.storage, path)
    if pa.types.is_map(kind) and path:
        entries = pa.struct({"keys": kind.key_type, "values": kind.item_type})
        return _cells_of(array.view(pa.list_(entries)), path)
    if is_list(kind):
        offsets = offsets_of(pc.list_value_length(array).fill_null(0).to_numpy())
        return _cells_of(array.flatten(), path).nested(offsets, _validity_of(array))
    if spark.is_vector(kind) and path in ((), ("indices",)):
        parts = {name: _field_of(array, (name,)) for name in ("type", "size", "indices", "values")}
        cells = spark.indices_of(**parts) if path else spark.dense_values_of(**parts)
        return cells._replace(has_list=_validity_of(array))
    if path:
        return _field_of(array, path)
    require_readable(kind)
    return _values_of(array)._replace(valid=_validity_of(array))


def _validity_of(array: Any) -> Any:
    return array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None


def _values_of(array: Any) -> Cells:
    kind = array.type
    if is_uuid(kind):
        return _uuids_of(array.storage)
    if pa.types.is_decimal(kind):
        return _strings_of(array.cast(pa.large_string()))._replace(text="decimal")
    if is_text(kind):
        return _strings_of(array)._replace(
            text="string" if str(kind) in _STRING_TYPES else "binary"
        )
    return Cells(_numbers_of(array))


def _field_of(struct: Any, path: Path) -> Cells:
    return _cells_of(pc.struct_field(struct, [struct.type.get_field_index(path[0])]), path[1:])


def _strings_of(array: Any) -> Cells:
    array = array.cast(pa.large_binary())
    _, ends, text = array.buffers()
    ends = np.frombuffer(ends, np.int64)[array.offset :][: len(array) + 1] if array else [0]
    return Cells(np.frombuffer(text or b"", np.uint8), np.asarray(ends, np.int64))


def _uuids_of(storage: Any) -> Cells:
    """As the text that other formats hold."""
    raw = _strings_of(storage.fill_null(bytes(16)))
    assert raw.string_ends is not None
    octets = raw.values[raw.string_ends[0] : raw.string_ends[-1]]
    digits = _HEX_DIGITS[np.stack([octets >> 4, octets & 15], axis=1)].reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    return Cells(text.ravel(), 36 * np.arange(len(text) + 1))


def _numbers_of(array: Any) -> Any:
    kind = array.type
    if is_time(kind):
        times = array if pa.types.is_timestamp(kind) else array.cast(pa.timestamp("ms"))
        return times.view(pa.int64()).fill_null(0).to_numpy().view(f"datetime64[{times.type.unit}]")
    if pa.types.is_floating(kind):
        wide = pa.float64() if kind == pa.float64() else pa.float32()
    else:
        wide = kind if kind == pa.uint64() else pa.int64()
    return array.cast(wide).fill_null(0).to_numpy()
