"""What `set_data` is given, as columns by name."""

from collections.abc import Mapping
from typing import Any, Protocol

from fleetfeed.dataset.formats import arrays
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

_SAMPLED_ROWS = 1000


class Meter(Protocol):
    """Is told the bytes that a conversion takes, and raises if there are too many."""

    def will_take(self, size: int) -> None: ...
    def took(self, size: int) -> None: ...


class BatchColumns(dict[str, Any]):
    """The slots of one of our own batches. They are named after the slots, and already hashed."""

    variables: Mapping[str, Variable] = {}  # Those that are no features.


def columns_of(data: Any, meter: Meter) -> dict[str, Any]:
    """Of a batch, a mapping, a structured array, or anything that pyarrow makes a table of."""
    if isinstance(data, Batch):
        return _columns_of_batch(data)
    if names := getattr(getattr(data, "dtype", None), "names", None):
        data = {name: data[name] for name in names}
    elif type(data).__module__.partition(".")[0] == "pandas" and hasattr(data, "columns"):
        data = _columns_of_frame(data, meter)
    elif hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        data = columns_of_table(data, meter)
    if not isinstance(data, Mapping):
        raise ConfigError(f"data must be a table, or map names to columns, not be {data!r:.200}")
    if len(sizes := {arrays.length_of(name, column) for name, column in data.items()}) > 1:
        raise ConfigError(f"the columns of the data have {sorted(sizes)} rows")
    return {str(name): column for name, column in data.items()}


def _columns_of_batch(batch: Batch) -> BatchColumns:
    logkeys = None if batch.search_ids is None else batch.ins_ids
    texts = {"ins_id": batch.line_ids, "content": batch.contents, "logkey": logkeys}
    columns = {**{name: each for name, each in texts.items() if each is not None}, **batch}
    padding = batch.size - int(batch.mask.sum())
    real = BatchColumns({n: arrays.without_last(each, padding) for n, each in columns.items()})
    real.variables = {n: each for n, each in batch._variables.items() if n not in batch._computed}
    return real


def _columns_of_frame(frame: Any, meter: Meter) -> dict[str, Any]:
    """One by one, since a column that Arrow has no type for may be of no slot, or of text."""
    arrow = arrays.import_pyarrow()

    def converted(series: Any) -> Any:
        try:
            return arrow.array(series, from_pandas=True)
        except (arrow.ArrowException, TypeError, ValueError, OverflowError):
            return series.astype(object).where(series.notna(), None).tolist()

    if not frame.columns.is_unique:
        raise ConfigError(f"the table repeats a name among its columns {list(frame.columns)}")
    levels = [name for name in frame.index.names if name is not None]
    index = {name: frame.index.get_level_values(name).to_series() for name in levels}
    columns = {}
    for name, series in (index | dict(frame.items())).items():
        if series.dtype == object:  # Arrow shares the memory of the other types.
            step = 1 + len(series) // _SAMPLED_ROWS
            meter.will_take(step * arrays.decoded_bytes(converted(series.iloc[::step])))
        columns[name] = converted(series)
    return columns


def _whole(data: Any, meter: Meter) -> Any:
    """A stream, such as a query's result, may make its rows only as they are read."""
    arrow = arrays.import_pyarrow()
    if isinstance(data, arrow.Table) or not hasattr(data, "__arrow_c_stream__"):
        return arrow.table(data)
    reader, batches = arrow.RecordBatchReader.from_stream(data), []
    for batch in reader:
        batches.append(batch)
        meter.took(batch.nbytes)
    return arrow.Table.from_batches(batches, reader.schema)


def columns_of_table(data: Any, meter: Meter) -> dict[str, Any]:
    arrow = arrays.import_pyarrow()
    try:
        table = _whole(data, meter)
    except (arrow.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise ConfigError(f"pyarrow cannot convert the table: {error}") from None
    if len(set(table.column_names)) < table.num_columns:
        raise ConfigError(f"the table repeats a name among its columns {table.column_names}")
    ranges = arrays.arrow().range_indices_of(table.schema).items()
    # A table that was cut or filtered still has the range of the whole.
    index = {name: arrow.array(values) for name, values in ranges if len(values) == len(table)}
    return index | dict(zip(table.column_names, table.columns, strict=True))
