"""The readers of CSV and of Criteo's files."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice

from fleetfeed import _native
from fleetfeed.dataset.formats import criteo, first_rows
from fleetfeed.dataset.formats import header as headers
from fleetfeed.dataset.formats.header import Header, HeadLines, Line
from fleetfeed.dataset.formats.lines import BadText, ends_in_lone_cr, parse_in_chunks, with_lf
from fleetfeed.dataset.formats.names import NoColumn, WantedColumns
from fleetfeed.dataset.formats.reader import CELL_SETTINGS, CSV_SETTINGS, Chunk, Chunks
from fleetfeed.dataset.formats.text import TextReader
from fleetfeed.dataset.io.decoding import Prefixed
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.pieces import Piece, open_text, read_head
from fleetfeed.dataset.io.pipe import pipe_command_of
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError

_SAMPLE_BYTES = 1 << 20


class CsvReader(TextReader):
    settings_used = CELL_SETTINGS | CSV_SETTINGS | {"extra_tokens"}
    parser: _native.DelimitedParser

    @classmethod
    def can_split(cls, piece: Piece, settings: Settings) -> bool:
        """Should a cut still fall inside a quoted cell, the piece before it fails."""
        if settings.multiline or not super().can_split(piece, settings):
            return False
        sample = read_head(piece.file, _SAMPLE_BYTES)
        if ends_in_lone_cr(sample):
            return False
        quote, escape = settings.quote.encode(), settings.escape.encode()
        if not quote:
            return not escape or escape + b"\n" not in sample
        if escape:
            sample = sample.replace(2 * escape, b"").replace(escape + quote, b"")
        return not any(line.count(quote) % 2 for line in sample.split(b"\n")[:-1])

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        with open_text(piece, pipe_command_of(self._settings), stop) as text:
            stream = with_lf(text.stream) if piece.is_whole else text.stream
            with ExitStack() as stack:
                from_start = stream
                if not piece.is_whole:
                    from_start = stack.enter_context(
                        open_text(Piece(piece.file), None, stop)
                    ).stream
                head = HeadLines(from_start)
                if (header := self._begin_file(head, piece)) is None:
                    return
                unwanted = sum(map(len, islice(head, header.lines))) - text.offset
            stream = Prefixed(bytes(head.taken) if piece.is_whole else b"", stream)
            while unwanted > 0 and (skipped := stream.read(unwanted)):
                unwanted -= len(skipped)
                yield Chunk(skipped.count(b"\n"), text.bytes_read())
            for lines in parse_in_chunks(stream, self.parser.parse):
                yield Chunk(lines, text.bytes_read())

    def _new_parser(self) -> _native.Parser:
        self._dialects = headers.dialects_for(self._settings)
        self._wanted = wanted = self._wanted_columns()
        return _native.DelimitedParser(self._writer, wanted.targets, wanted.rules)

    def _wanted_columns(self) -> WantedColumns:
        return WantedColumns(self._schema.fields, self._settings)

    def _begin_file(self, head: HeadLines, piece: Piece) -> Header | None:
        """Sets the parser up for the file. None if that has nothing but blanks."""
        try:
            if (header := self._find_header(head, piece.file)) is None:
                self._require_blank(head, piece.file)
                return None
            return self._lay_out(header, head, piece.file)
        except BadText as error:
            if piece.start == 0:
                raise
            raise DataError(str(error), path=piece.path, line=error.ahead + 1) from None

    def _lay_out(self, header: Header, head: HeadLines, file: File) -> Header:
        settings = self._settings
        try:
            indices = self._wanted.find(header.names, file)
        except NoColumn as error:
            raise BadText(str(error), max(0, header.lines - 1)) from None
        takes_any_text = all(
            slot.hashed or slot.dtype in ("string", "field") for slot, _ in self._wanted.columns
        )
        is_told = settings.header != "auto"
        if settings.column_names:
            wanted = [index for index in indices if index is not None]
            header = first_rows.below_own_header(header, head, wanted, settings)
        elif not is_told:
            headers.require_title(head, header, takes_any_text)
        shift = first_rows.has_index_column(header, head, settings)
        in_hex = self._cells_in_hex(header, head, shift, file)
        repeats = header.repeatable_names if settings.header in ("auto", "repeated") else []
        is_spaced = header.is_spaced_in(head)
        for slot in (slot for slot, _ in self._wanted.columns if slot.dtype == "string"):
            self._findings.note_reading(slot.name, "is_spaced", is_spaced)
        layout = _native.Layout(
            len(header.names) + shift,
            [
                (-1, False) if index is None else (index + shift, index in in_hex)
                for index in indices
            ],
            [name.encode(errors="surrogateescape") for name in repeats],
            not is_told and takes_any_text and first_rows.could_be_a_row(header, head),
            is_spaced,
            settings.extra_tokens == "ignore",
            settings.multiline,
        )
        self.parser.begin_file(_native.Dialect(*header.dialect), layout)
        self.parser.absent_cells = self._wanted.partition_cells(file)
        return header

    def _find_header(self, head: HeadLines, file: File) -> Header | None:
        if not (names := list(self._settings.column_names)):
            if self._settings.header == "none":
                raise ConfigError('with header="none", column_names must name the columns')
            return headers.find_header(head, self._dialects, partial(self._has_every_column, file))
        if found := headers.find_header(head, self._dialects, None, [names]):
            first_rows.require_one_delimiter(found, head, self._dialects)
            return found
        for dialect in self._dialects:
            if headers.find_line(head, [dialect], lambda line: len(line.cells) > len(names)):
                return Header(dialect, names)
        return Header(self._dialects[0], names)

    def _has_every_column(self, file: File, line: Line) -> bool:
        try:
            return any(index is not None for index in self._wanted.find(line.cells, file))
        except NoColumn:
            return False

    def _cells_in_hex(self, header: Header, head: HeadLines, shift: int, file: File) -> set[int]:
        return set()

    def _require_blank(self, head: HeadLines, file: File) -> None:
        """A file without a header must be blank. The error names the line most like a header."""
        splits = [
            (found.cells, ahead, line)
            for ahead, line in enumerate(head)
            if (found := headers.find_line([line], self._dialects))
        ]
        if not splits:
            return
        cells, ahead, line = max(splits, key=lambda split: len(split[0]))
        problem = "no slot reads a column of the file, so its header cannot be told"
        try:
            self._wanted.find(cells, file)
        except NoColumn as error:
            problem = str(error)
        raise BadText(f"{problem}; for a file without a header, set column_names", ahead, line)


class CriteoReader(CsvReader):
    settings_used = CsvReader.settings_used | {"id_base"}

    def _wanted_columns(self) -> WantedColumns:
        fields = [
            field.reading(criteo.COUNTS) if field.slot.columns == ("dense",) else field
            for field in self._schema.fields
        ]
        missing_value = self._settings.missing_value or 0
        return WantedColumns(fields, replace(self._settings, missing_value=missing_value))

    def _find_header(self, head: HeadLines, file: File) -> Header | None:
        if self._settings.column_names:
            return super()._find_header(head, file)
        return criteo.find_header(head, self._dialects)

    def _cells_in_hex(self, header: Header, head: HeadLines, shift: int, file: File) -> set[int]:
        indices = {i for i, name in enumerate(header.names) if name.upper() in criteo.CATEGORIES}
        if (base := self._settings.id_base) is None:
            rows = header.rows_in(head)
            ids = (cell for row in rows for i, cell in enumerate(row, -shift) if i in indices)
            base = criteo.base_of(ids)
            if self._reads_ids and any(header.rows_in(head)):
                self._findings.note_id_base(base, file.path)
        return indices if base == 16 else set()

    @property
    def _reads_ids(self) -> bool:
        return any(criteo.reads_ids(slot, [name]) for slot, name in self._wanted.columns)

    def _require_blank(self, head: HeadLines, file: File) -> None:
        for ahead, line in enumerate(head):
            if not headers.is_blank(line):
                problem = "expected Criteo's header, or its 40 cells between tabs"
                raise BadText(problem, ahead, line)
