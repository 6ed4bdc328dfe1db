"""The interface between a format and the threads that load it."""

import threading
from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import compress
from typing import ClassVar, NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.schema.schema import Field, Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError

# The settings that only some formats use.
CELL_SETTINGS = {"missing_value", "null_values", "list_separator", "decimal", "time_format"}
CSV_SETTINGS = {"delimiter", "quote", "escape", "multiline", "column_names", "header"}
CSV_SETTINGS |= {"index_column"}
_FORMAT_SETTINGS = CELL_SETTINGS | CSV_SETTINGS | {"extra_tokens", "id_base"}


class Chunk(NamedTuple):
    """What a reader has just parsed."""

    lines: int
    piece_bytes: int  # Read from storage since the piece began.


Chunks = Generator[Chunk, None, None]


class Reader:
    """Turns pieces into rows, on one thread."""

    has_names: ClassVar[bool] = True  # If not, a record's slots are told apart by their order.
    settings_used: ClassVar[set[str]] = set()  # Of those above. Any other gets a warning.
    parser: _native.Parser

    def __init__(
        self, schema: Schema, settings: Settings, writer: _native.RowWriter, findings: Findings
    ) -> None:
        self._schema, self._settings = schema, settings
        self._writer, self._findings = writer, findings
        try:
            self._use(self._new_parser())
        except _native.BadLine as error:
            _, number, problem, token, _ = error.args
            name, shown = schema.fields[number].slot.name, token.decode(errors="replace")
            problem += f" {shown!r}" if shown else ""
            raise ConfigError(f"the default of slot {name!r} does not fit it: {problem}") from None

    @classmethod
    def settings_ignored(cls, settings: Settings) -> list[str]:
        return sorted(filter(settings.is_set, _FORMAT_SETTINGS - cls.settings_used))

    @classmethod
    def can_split(cls, piece: Piece, settings: Settings) -> bool:
        """Whether the file may be read in byte ranges. It may have to look at the file."""
        return False

    @classmethod
    def lines_before(cls, piece: Piece) -> int:
        """The file's lines above the piece, for the line number in an error."""
        return 0

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        """Gives the piece to `parser`, and yields after each chunk."""
        raise NotImplementedError

    def chunks(self, piece: Piece, stop: threading.Event) -> Chunks:
        """`read`, which also notes what the parser finds."""
        with closing(self.read(piece, stop)) as chunks:
            for chunk in chunks:
                for field in compress(self._schema.fields, self.parser.cut_times):
                    self._findings.note_cut_time(field.slot.name)
                for field in self._fields_with_nans():
                    self._findings.note_reading(field.slot.name, "has_nan", True)
                yield chunk

    def take_skipped(self) -> list[_native.BadLine]:
        """The bad lines of the last chunk."""
        return self.parser.take_skipped()

    def unseen_names(self) -> set[str]:
        """Names that a slot wants and no record had, in a format where one may be absent."""
        return set()

    def _fields_with_nans(self) -> Iterable[Field]:
        """The parsers of plain numbers do not look, so all their floats may have one."""
        if isinstance(self.parser, _native.CellParser):
            return compress(self._schema.fields, self.parser.nans)
        return (field for field in self._schema.fields if field.slot.dtype == "float32")

    def _new_parser(self) -> _native.Parser:
        """Raises ConfigError if the format cannot go with the settings."""
        raise NotImplementedError

    def _use(self, parser: _native.Parser) -> None:
        self.parser = parser
        parser.skips_bad_lines = self._settings.on_error == "skip"
