"""Rows as a table of Arrow's."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError, DataError


def pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError:
        raise ConfigError("to_arrow needs fleetfeed[arrow]") from None
    return pyarrow


def arrow_table(
    texts: Mapping[str, Ragged],
    slots: Mapping[str, NDArray[Any] | Ragged],
    variables: Mapping[str, Variable],
    rows: int,
) -> Any:
    pa, columns = pyarrow(), []
    for name, text in texts.items():
        buffers = [None, pa.py_buffer(text.offsets), pa.py_buffer(text.values)]
        try:
            binary = pa.Array.from_buffers(pa.large_binary(), rows, buffers)
            columns.append(binary.cast(pa.large_string()))
        except pa.ArrowInvalid:
            raise DataError("Arrow's strings must be UTF-8, and this is not", slot=name) from None
    types = {"time": pa.timestamp("us", "UTC"), "string": pa.large_string()}
    for name, slot in slots.items():
        if len(slot) != rows:
            raise ConfigError(
                f"slot {name!r} has {len(slot)} entries for a batch of {rows} rows: a table cannot "
                "hold slots whose records are batches themselves, as with input_type=1"
            )
        kind = types.get(variables[name].dtype) if name in variables else None
        if isinstance(slot, Ragged):
            columns.append(pa.LargeListArray.from_arrays(slot.offsets, pa.array(slot.values, kind)))
            continue
        column = pa.array(slot.reshape(-1), kind)
        for size in reversed(slot.shape[1:]) if slot.shape[1:] != (1,) else ():
            column = pa.FixedSizeListArray.from_arrays(column, size)
        columns.append(column)
    return pa.table(columns, names=[*texts, *slots])
