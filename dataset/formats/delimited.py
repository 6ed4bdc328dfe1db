"""The readers of CSV and of Criteo's files."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice

from fleetfeed import _native
from fleetfeed.dataset.formats import criteo
from fleetfeed.dataset.formats import header as headers
from fleetfeed.dataset.formats.header import DELIMITERS, Header, HeadLines, Line
from fleetfeed.dataset.formats.lines import BadText, parse_in_chunks
from fleetfeed.dataset.formats.names import NoColumn, indices_of
from fleetfeed.dataset.formats.reader import Chunk, Chunks
from fleetfeed.dataset.formats.text import TextReader
from fleetfeed.dataset.io.decoding import Prefixed
from fleetfeed.dataset.io.pieces import Piece, open_text, read_head
from fleetfeed.dataset.schema.schema import Field, Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError

_SAMPLE_BYTES = 1 << 20


class CsvReader(TextReader):
    parser: _native.DelimitedParser

    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None:
        super().__init__(schema, settings, writer)
        self._fields: Sequence[Field] = schema.fields
        self._delimiters = settings.delimiter or DELIMITERS
        self.parser = _native.DelimitedParser(writer, [field.input for field in schema.fields])
        self.parser.missing_value = settings.missing_value

    @classmethod
    def can_split(cls, piece: Piece, settings: Settings) -> bool:
        """Should a cut still fall inside a quoted cell, the piece before it fails."""
        if settings.multiline or not super().can_split(piece, settings):
            return False
        lines = read_head(piece.file, _SAMPLE_BYTES).split(b"\n")[:-1]
        return not any(line.count(b'"') % 2 for line in lines)

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        with open_text(piece, self._command, stop) as text:
            with ExitStack() as stack:
                whole = text
                if not piece.is_whole:
                    whole = stack.enter_context(open_text(Piece(piece.file), None, stop))
                head = HeadLines(whole.stream)
                header = self._read_header(head, piece)
            if header is None:
                return
            stream = Prefixed(head.taken if piece.is_whole else b"", text.stream)
            unwanted = sum(map(len, islice(head, header.lines))) - text.offset
            while unwanted > 0 and (skipped := stream.read(unwanted)):
                unwanted -= len(skipped)
                yield Chunk(skipped.count(b"\n"), text.bytes_read())
            for lines in parse_in_chunks(stream, self.parser.parse):
                yield Chunk(lines, text.bytes_read())

    def _read_header(self, head: HeadLines, piece: Piece) -> Header | None:
        """Sets the parser up for the file. None if that has nothing but blanks."""
        try:
            if (header := self._find_header(head)) is None:
                self._require_blank(head)
                return None
            sources = [self._sources_of(field, header) for field in self._fields]
        except BadText as error:
            if piece.start == 0:
                raise
            raise DataError(str(error), path=piece.path, line=error.ahead + 1) from None
        settings = self._settings
        self.parser.set_dialect(
            header.delimiter,
            len(header.names),
            sources,
            [name.encode(errors="surrogateescape") for name in header.names],
            settings.list_separator,
            settings.decimal == ",",
            settings.extra_tokens == "ignore",
        )
        return header

    def _find_header(self, head: HeadLines) -> Header | None:
        if names := list(self._settings.column_names):
            found = headers.find_header(head, self._delimiters, None, [names])
            return found or Header(self._delimiters[0], names)
        return headers.find_header(head, self._delimiters, self._has_every_column)

    def _has_every_column(self, line: Line) -> bool:
        try:
            return all(indices_of(field, line.cells) for field in self._fields)
        except NoColumn:
            return False

    def _sources_of(self, field: Field, header: Header) -> list[tuple[int, bool]]:
        try:
            return [(index, False) for index in indices_of(field, header.names)]
        except NoColumn as error:
            raise BadText(str(error), max(0, header.lines - 1)) from None

    def _require_blank(self, head: HeadLines) -> None:
        """A file without a header must be blank. The error names the line most like a header."""
        splits = [
            (found.cells, ahead, line)
            for ahead, line in enumerate(head)
            if (found := headers.find_line([line], self._delimiters))
        ]
        if not splits:
            return
        cells, ahead, line = max(splits, key=lambda split: len(split[0]))
        try:
            for field in self._fields:
                indices_of(field, cells)
        except NoColumn as error:
            problem = f"{error}; for a file without a header, set column_names"
            raise BadText(problem, ahead, line) from None


class CriteoReader(CsvReader):
    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None:
        super().__init__(schema, settings, writer)
        self._fields = [
            field._replace(columns=criteo.COUNTS) if field.columns == ("dense",) else field
            for field in schema.fields
        ]
        if settings.missing_value is None:
            self.parser.missing_value = 0

    def _find_header(self, head: HeadLines) -> Header | None:
        if self._settings.column_names:
            return super()._find_header(head)
        return criteo.find_header(head, self._delimiters)

    def _sources_of(self, field: Field, header: Header) -> list[tuple[int, bool]]:
        indices = (index for index, _ in super()._sources_of(field, header))
        return [(index, header.names[index].upper() in criteo.CATEGORIES) for index in indices]

    def _require_blank(self, head: HeadLines) -> None:
        for ahead, line in enumerate(head):
            if not headers.is_blank(line):
                problem = "expected Criteo's header, or its 40 cells between tabs"
                raise BadText(problem, ahead, line)
