"""The reader of tables in memory, and what all formats with typed columns share."""

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fleetfeed import _native
from fleetfeed.dataset.formats import arrays
from fleetfeed.dataset.formats.cells import Cells, Path
from fleetfeed.dataset.formats.names import Names, NoColumn, WantedColumns
from fleetfeed.dataset.formats.reader import CELL_SETTINGS, Chunk, Chunks, Reader
from fleetfeed.dataset.formats.user_tables import BatchColumns
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.schema.schema import Field
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError

ROWS_PER_CHUNK = 4096
_BYTES_PER_CHUNK, _LEAST_BYTES_PER_COLUMN = 4 << 20, 16 << 10
_NUMBER_OR_DATE = re.compile(rb"(?i)\[?([-+]?[0-9][-+0-9.,|:etz \]]*|\]|true|false|\\n|na|null)")


class TableReader(Reader):
    settings_used = CELL_SETTINGS
    parser: _native.TableParser

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        table = piece.data
        self._begin(piece, [(name, arrays.arrow_type_of(each)) for name, each in table.items()])
        for rows in self._parse(table, len(next(iter(table.values()))), piece):
            yield Chunk(rows, 0)

    def _new_parser(self) -> _native.Parser:
        if self._settings.pipes:
            raise ConfigError("a pipe_command prints text, so it cannot go with this format")
        return self._parser_for(self._schema.fields, self._settings)

    def _parser_for(self, fields: Sequence[Field], settings: Settings) -> _native.Parser:
        self._wanted = wanted = WantedColumns(fields, settings)
        # Times in text are of no use as hashes.
        has_times = bool(settings.time_format) and isinstance(settings.time_format, str)
        self._hashes_strings = not (settings.parse_strings or has_times)
        return _native.TableParser(self._writer, wanted.targets, wanted.rules, self._hashes_strings)

    def _begin(self, piece: Piece, types: Sequence[tuple[str, Any]]) -> None:
        """Sets the parser up for a table whose columns have these names and Arrow types."""
        paths = self._paths_in(types)
        available = [".".join(path) for path in paths]
        fields, settings = self._schema.fields, self._settings
        try:
            if isinstance(piece.data, BatchColumns):
                fields = [field._replace(columns=(field.name,), hashed=False) for field in fields]
                settings = replace(settings, time_format="", null_values=None)
            self._use(self._parser_for(_joined_already(fields, Names(available)), settings))
            indices = self._wanted.find(available, piece.file)
        except NoColumn as error:
            raise error.in_file(piece.path) from None
        self._sources = [None if index is None else paths[index] for index in indices]
        from_folders = zip(self._wanted.partition_cells(piece.file), indices, strict=True)
        cells = [cell if index is None else b"" for cell, index in from_folders]
        self.parser.absent_cells = cells
        # The columns that would be hashed if they held strings, until a value shows if they do.
        by_slot = () if isinstance(settings.time_format, str) else settings.time_format
        self._untyped = {
            number
            for number, (field, _) in enumerate(self._wanted.columns)
            if field.holds_ids and not field.hashed and field.name not in by_slot
        }
        for number in self._untyped:
            if indices[number] is None and cells[number]:  # A folder's value is never hashed.
                field, name = self._wanted.columns[number]
                self._findings.note_strings(field.name, name, False, piece.path)

    def _paths_in(self, types: Sequence[tuple[str, Any]]) -> list[Path]:
        paths: list[Path] = [(name,) for name, _ in types]
        if any("." in name for field in self._schema.fields for name in field.columns):
            taken = {name for name, _ in types}
            for name, kind in types:
                nested = () if kind is None else arrays.arrow().fields_in(kind, (name,))
                paths += [path for path, _ in nested if ".".join(path) not in taken]
        return paths

    def _rows_per_chunk(self, table: Any, rows: int) -> int:
        """As many as fit a few megabytes, however long they are."""
        columns = {path[0] for path in self._sources if path}
        size = sum(arrays.decoded_bytes(table[name]) for name in columns)
        return self._rows_that_fit(size, rows)

    def _rows_that_fit(self, size: int, rows: int) -> int:
        room = max(_BYTES_PER_CHUNK, _LEAST_BYTES_PER_COLUMN * len(self._sources))
        return max(1, min(ROWS_PER_CHUNK, rows * room // max(1, size)))

    def _parse(self, table: Any, rows: int, piece: Piece) -> Iterator[int]:
        """Yields the number of rows in each chunk, once it is parsed."""
        step = self._rows_per_chunk(table, rows)
        for first in range(0, rows, step):
            last = min(first + step, rows)
            numbers = range(len(self._sources))
            cells = [self._cells_of(table, number, first, last, piece) for number in numbers]
            try:
                self.parser.parse(cells, last - first, None)
            except ValueError as error:
                raise DataError(f"a column is damaged: {error}", path=piece.path or None) from None
            yield last - first

    def _cells_of(
        self, table: Any, number: int, first: int, last: int, piece: Piece
    ) -> Cells | None:
        if (path := self._sources[number]) is None:
            return None
        field, name = self._wanted.columns[number]
        try:
            cells = arrays.cells_of(table[path[0]], path[1:], first, last, field)
            if cells.values.dtype.kind == "M" and (field.hashed or not field.holds_ids):
                raise TypeError("it holds times, which need an int64 slot that is not hashed")
        except (TypeError, ValueError, LookupError) as error:
            problem = f"cannot use the column {name!r}: {error}"
            raise DataError(problem, path=piece.path or None, slot=field.name) from None
        if number in self._untyped and cells.has_values:
            self._untyped.remove(number)
            self._note_type(field, name, cells, piece)
        return cells

    def _note_type(self, field: Field, name: str, cells: Cells, piece: Piece) -> None:
        is_hashed = self._hashes_strings and cells.string_ends is not None
        if is_hashed and not cells.values.size:
            return  # Empty strings are only missing values.
        self._findings.note_strings(field.name, name, is_hashed, piece.path)
        strings = cells.first_strings(20) if is_hashed else []
        numbers = list(filter(_NUMBER_OR_DATE.fullmatch, strings))
        if 2 * len(numbers) > len(strings):
            self._findings.warn_once(
                f"strings in {field.name}",
                f"slot {field.name!r} gets the hashes of strings such as {numbers[-1].decode()!r}, "
                "not their values. Set parse_strings=True to read them as CSV would, or "
                "Slot(..., hashed=True) to keep the hashes",
            )


def _joined_already(fields: Sequence[Field], names: Names) -> list[Field]:
    """A table that was made of batches has one column for a slot that was read from several."""

    def is_joined(field: Field) -> bool:
        if len(field.columns) < 2 or field.hashed or names.index_of(field.name, field) is None:
            return False
        return all(names.index_of(name, field) is None for name in field.columns)

    return [
        field._replace(columns=(field.name,)) if is_joined(field) else field for field in fields
    ]
