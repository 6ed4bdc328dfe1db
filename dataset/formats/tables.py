"""The readers of Parquet files and of tables in memory."""

import io
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fleetfeed import _native
from fleetfeed.dataset.formats.arrays import cells_of
from fleetfeed.dataset.formats.lines import BadText
from fleetfeed.dataset.formats.names import NoColumn, indices_of
from fleetfeed.dataset.formats.reader import Chunk, Chunks, Reader
from fleetfeed.dataset.io.pieces import Piece, open_file, read_head
from fleetfeed.dataset.schema.schema import Field, Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError

ROWS_PER_CHUNK = 4096


def columns_of(data: Any) -> dict[str, Any]:
    """Of a mapping, a structured array, or anything that pyarrow makes a table of."""
    if names := getattr(getattr(data, "dtype", None), "names", None):
        data = {name: data[name] for name in names}
    elif hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        table = _import_arrow().table(data)
        if len(set(table.column_names)) < table.num_columns:
            raise ConfigError(f"the table repeats a name among its columns {table.column_names}")
        data = dict(zip(table.column_names, table.columns, strict=True))
    if not isinstance(data, Mapping) or not all(hasattr(c, "__len__") for c in data.values()):
        raise ConfigError(f"data must be a table, or map names to columns, not be {data!r:.200}")
    if len(sizes := {len(column) for column in data.values()}) > 1:
        raise ConfigError(f"the columns of the data have {sorted(sizes)} rows")
    return {str(name): column for name, column in data.items()}


class TableReader(Reader):
    parser: _native.TableParser

    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None:
        super().__init__(schema, settings, writer)
        if settings.pipes:
            raise ConfigError("a pipe_command prints text, so it cannot go with tables or Parquet")
        self.parser = _native.TableParser(writer, [field.input for field in schema.fields])
        self.parser.missing_value = settings.missing_value

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        sources = self._sources_among(list(piece.data), piece)
        rows = len(piece.data[sources[0][0]])
        for first in range(0, rows, ROWS_PER_CHUNK):
            last = min(first + ROWS_PER_CHUNK, rows)
            self._parse(piece.data, sources, range(first, last), piece)
            yield Chunk(last - first, 0)

    def _sources_among(self, names: list[str], piece: Piece) -> list[list[str]]:
        sources = []
        for field in self._schema.fields:
            try:
                sources.append([names[index] for index in indices_of(field, names)])
            except NoColumn as error:
                raise DataError(str(error), path=piece.path or None, slot=field.name) from None
        return sources

    def _parse(self, table: Any, sources: list[list[str]], rows: range, piece: Piece) -> None:
        def convert(field: Field, name: str) -> Any:
            try:
                return cells_of(table[name], rows.start, rows.stop, field)
            except (TypeError, ValueError, IndexError) as error:
                problem = f"cannot use the column {name!r}: {error}"
                raise DataError(problem, path=piece.path or None, slot=field.name) from None

        fields = zip(self._schema.fields, sources, strict=True)
        cells = [[convert(field, name) for name in names] for field, names in fields]
        try:
            self.parser.parse(cells, len(rows))
        except ValueError as error:
            raise DataError(f"a column is damaged: {error}", path=piece.path or None) from None


class ParquetReader(TableReader):
    """A piece has the row groups whose middle it holds."""

    @classmethod
    def can_split(cls, piece: Piece, settings: Settings) -> bool:
        return piece.file.seekable

    @classmethod
    def lines_before(cls, piece: Piece) -> int:
        if piece.start == 0:
            return 0
        with open_parquet(piece, threading.Event()) as file:
            earlier = _row_groups(file, Piece(piece.file, 0, piece.start))
            return sum(file.metadata.row_group(group).num_rows for group in earlier)

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        with open_parquet(piece, stop) as file:
            sources = self._sources_among(file.schema_arrow.names, piece)
            names = sorted({name for each in sources for name in each})
            groups = _row_groups(file, piece)
            total, done = sum(file.metadata.row_group(group).num_rows for group in groups), 0
            for group in groups:
                for batch in file.iter_batches(ROWS_PER_CHUNK, [group], names, use_threads=False):
                    self._parse(batch, sources, range(batch.num_rows), piece)
                    done += batch.num_rows
                    yield Chunk(batch.num_rows, (piece.size or 0) * done // total)


@contextmanager
def open_parquet(piece: Piece, stop: threading.Event) -> Iterator[Any]:
    arrow = _import_arrow()
    if piece.file.size is None:
        raise DataError("Parquet is read from its end, so it cannot be streamed", path=piece.path)
    with open_file(piece, stop) as source:
        try:
            buffered = io.BufferedReader(source)
            yield arrow.parquet.ParquetFile(
                buffered, pre_buffer=False, page_checksum_verification=True
            )
            buffered.detach()
        except (arrow.ArrowException, OSError) as error:
            if not (head := read_head(piece.file, 4096)).startswith(b"PAR1") and piece.start == 0:
                raise BadText("this is not a Parquet file", text=head.partition(b"\n")[0]) from None
            raise DataError(f"the Parquet data is damaged: {error}", path=piece.path) from None


def _row_groups(file: Any, piece: Piece) -> list[int]:
    """Placed by their share of the rows, which is near enough and owes nothing to the writer."""
    metadata, groups, before = file.metadata, [], 0
    counts = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    total = sum(counts)
    for group, rows in enumerate(counts):
        middle = (piece.file.size or 0) * (2 * before + rows) // (2 * total + 1)
        before += rows
        if rows and piece.start <= middle and (piece.end is None or middle < piece.end):
            groups.append(group)
    return groups


def _import_arrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise ConfigError("Parquet files and Arrow tables need fleetfeed[arrow]") from None
    return pyarrow
