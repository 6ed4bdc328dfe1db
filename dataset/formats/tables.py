"""The reader of tables in memory, and what all formats with typed columns share."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

from fleetfeed import _native
from fleetfeed.dataset.formats import arrays
from fleetfeed.dataset.formats.cells import Cells, Path
from fleetfeed.dataset.formats.names import Names, NoColumn, WantedColumns
from fleetfeed.dataset.formats.reader import CELL_SETTINGS, Chunk, Chunks, Reader
from fleetfeed.dataset.formats.user_tables import BatchColumns
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.schema.schema import Field
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError

ROWS_PER_CHUNK = 4096
_BYTES_PER_CHUNK, _LEAST_BYTES_PER_COLUMN = 4 << 20, 16 << 10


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
        return _native.TableParser(self._writer, wanted.targets, wanted.rules)

    def _begin(self, piece: Piece, types: Sequence[tuple[str, Any]]) -> None:
        """Sets the parser up for a table whose columns have these names and Arrow types."""
        columns = self._columns_in(types)
        available = [".".join(path) for path, _ in columns]
        fields, settings = self._schema.fields, self._settings
        try:
            if isinstance(piece.data, BatchColumns):
                fields = [field._replace(slot=field.slot.as_in_batch) for field in fields]
                settings = replace(settings, time_format="", null_values=None, list_separator="")
            self._use(self._parser_for(_joined_already(fields, Names(available)), settings))
            indices = self._wanted.find(available, piece.file)
        except NoColumn as error:
            raise error.in_file(piece.path) from None
        self._sources = [None if index is None else columns[index][0] for index in indices]
        from_folders = zip(self._wanted.partition_cells(piece.file), indices, strict=True)
        self.parser.absent_cells = [cell if index is None else b"" for cell, index in from_folders]
        for number, index in enumerate(indices):
            with self._errors_named(number, piece):
                if index is None:
                    _require_absent(self._wanted.names[number], columns)
                elif (kind := columns[index][1]) is not None:
                    arrays.arrow().require_readable(kind)

    def _columns_in(self, types: Sequence[tuple[str, Any]]) -> list[tuple[Path, Any]]:
        """Each column and each field in it, with the Arrow type of its values if it has one."""
        taken = {name for name, _ in types}
        has_dots = any("." in name for field in self._schema.fields for name in field.slot.columns)
        columns = []
        for name, kind in types:
            found = [((name,), None)] if kind is None else arrays.arrow().fields_in(kind, (name,))
            own, *nested = found if has_dots else islice(found, 1)
            columns += [own, *(each for each in nested if ".".join(each[0]) not in taken)]
        return columns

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
                self.parser.parse(cells, last - first)
            except ValueError as error:
                raise DataError(f"a column is damaged: {error}", path=piece.path or None) from None
            yield last - first

    def _cells_of(
        self, table: Any, number: int, first: int, last: int, piece: Piece
    ) -> Cells | None:
        if (path := self._sources[number]) is None:
            return None
        slot, _ = self._wanted.columns[number]
        with self._errors_named(number, piece):
            cells = arrays.cells_of(table[path[0]], path[1:], first, last, slot)
        has_text = cells.string_ends is not None and cells.offsets is None
        self._findings.note_reading(slot.name, "has_text", has_text)
        return cells

    @contextmanager
    def _errors_named(self, number: int, piece: Piece) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError, LookupError) as error:
            slot, name = self._wanted.columns[number]
            problem = f"cannot use the column {name!r}: {error}"
            raise DataError(problem, path=piece.path or None, slot=slot.name) from None


def _require_absent(name: str, columns: Sequence[tuple[Path, Any]]) -> None:
    """A default must not stand in for what lies in a column whose insides have no names."""
    for path, kind in columns:
        if name.casefold().startswith(f"{'.'.join(path)}.".casefold()):
            if kind is None:
                raise TypeError(f"to read a field of {path[0]!r}, pass an Arrow table")
            if str(kind).startswith("map<"):
                arrays.arrow().require_readable(kind)


def _joined_already(fields: Sequence[Field], names: Names) -> list[Field]:
    """A table that was made of batches has one column for a slot that was read from several."""

    def is_joined(slot: Variable) -> bool:
        if len(slot.columns) < 2 or slot.hashed or names.index_of(slot.name, slot) is None:
            return False
        return all(names.index_of(name, slot) is None for name in slot.columns)

    return [
        field.reading([field.slot.name]) if is_joined(field.slot) else field for field in fields
    ]
