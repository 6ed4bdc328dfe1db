"""Arrow's columns as cells. Importing this imports pyarrow."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fleetfeed.dataset.formats.cells import Cells
from fleetfeed.dataset.schema.ragged import offsets_of

_TEXT_TYPES = ("string", "large_string", "string_view", "binary", "large_binary", "binary_view")


def cells_of(column: Any, as_text: bool) -> Cells:
    try:
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        return _cells_of(column if isinstance(column, pa.Array) else pa.array(column), as_text)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(str(error)) from None


def is_list(kind: Any) -> bool:
    return isinstance(kind, (pa.ListType, pa.LargeListType, pa.FixedSizeListType))


def is_text(kind: Any) -> bool:
    return str(kind) in _TEXT_TYPES or pa.types.is_fixed_size_binary(kind)


def _cells_of(array: Any, as_text: bool) -> Cells:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _cells_of(array.dictionary_decode(), as_text)
    if is_list(kind):
        offsets = offsets_of(pc.list_value_length(array).fill_null(0).to_numpy())
        return _cells_of(array.flatten(), as_text).nested(offsets)
    valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else None
    if as_text and (pa.types.is_integer(kind) or pa.types.is_null(kind)):
        array = array.cast(pa.large_string())
    if is_text(array.type):
        array = array.cast(pa.large_binary())
        _, ends, text = array.buffers()
        ends = np.frombuffer(ends, np.int64)[array.offset :][: len(array) + 1] if array else [0]
        return Cells(np.frombuffer(text or b"", np.uint8), np.asarray(ends, np.int64), valid)
    if as_text:
        raise TypeError(f"it holds {kind}, and only strings and integers can be taken as text")
    if pa.types.is_decimal(kind) and kind.scale == 0:
        wide = pa.int64() if (pc.min(array).as_py() or 0) < 0 else pa.uint64()
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        wide = pa.float32() if kind in (pa.float16(), pa.float32()) else pa.float64()
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind):
        wide = kind if kind == pa.uint64() else pa.int64()
    else:
        raise TypeError(f"it holds {kind}, which is neither numbers nor strings")
    return Cells(array.cast(wide).fill_null(0).to_numpy(), None, valid)
