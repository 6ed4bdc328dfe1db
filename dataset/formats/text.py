"""The readers of MultiSlot text, pairs, JSON lines and libsvm, and what text formats share."""

import threading
from dataclasses import replace
from typing import ClassVar

from fleetfeed import _native
from fleetfeed.dataset.formats.lines import parse_in_chunks
from fleetfeed.dataset.formats.names import NoColumn, WantedColumns
from fleetfeed.dataset.formats.reader import CELL_SETTINGS, Chunk, Chunks, Reader
from fleetfeed.dataset.formats.targets import rules_of, target_of
from fleetfeed.dataset.io import decoding
from fleetfeed.dataset.io.pieces import Piece, count_lines_before, open_text, read_head
from fleetfeed.dataset.io.pipe import pipe_command_of
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError


class TextReader(Reader):
    parser: "_native._LineParser"

    @classmethod
    def can_split(cls, piece: Piece, settings: Settings) -> bool:
        """A command may skip a header or count lines, so it always gets whole files."""
        if settings.pipes or not piece.file.seekable:
            return False
        return decoding.is_plain(read_head(piece.file, decoding.HEAD_BYTES))

    @classmethod
    def lines_before(cls, piece: Piece) -> int:
        return count_lines_before(piece)

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        with open_text(piece, pipe_command_of(self._settings), stop) as text:
            for lines in parse_in_chunks(text.stream, self.parser.parse):
                yield Chunk(lines, text.bytes_read())


class MultiSlotReader(TextReader):
    has_names = False
    settings_used = CELL_SETTINGS | {"extra_tokens"}

    def _new_parser(self) -> _native.Parser:
        fields, settings = self._schema.fields, self._settings
        ignores_extra_tokens = settings.extra_tokens == "ignore"
        has_rules = any(map(settings.is_set, CELL_SETTINGS))
        if not has_rules and all(slot.is_plain for slot in settings.use_var):
            inputs = [field.input for field in fields]
            return _native.MultiSlotParser(self._writer, inputs, ignores_extra_tokens)
        targets, rules = [target_of(field, settings, 1) for field in fields], rules_of(settings)
        return _native.MultiSlotCellParser(self._writer, targets, rules, ignores_extra_tokens)


class KeyedReader(TextReader):
    """Of lines that name their values, and may leave any out."""

    parser: "_native._KeyedLineParser"
    _wanted: WantedColumns

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        self.parser.absent_cells = self._wanted.partition_cells(piece.file)
        return super().read(piece, stop)

    def unseen_names(self) -> set[str]:
        return self._wanted.unseen(self.parser.seen)


class JsonLinesReader(KeyedReader):
    settings_used = CELL_SETTINGS - {"decimal"}

    def _new_parser(self) -> _native.Parser:
        settings = replace(self._settings, decimal=".")
        self._wanted = wanted = WantedColumns(self._schema.fields, settings)
        return _native.JsonParser(self._writer, wanted.targets, wanted.rules, wanted.names)


class PairsReader(KeyedReader):
    settings_used = CELL_SETTINGS

    def _new_parser(self) -> _native.Parser:
        self._wanted = wanted = WantedColumns(self._schema.fields, self._settings)
        earlier: set[str] = set()
        for name in wanted.names:
            if name in earlier or ":" in name or name.split() != [name]:
                rule = "a name feeds one slot, and has no colon or blank"
                raise ConfigError(f"pairs cannot be named {name!r}: {rule}")
            earlier.add(name)
        swapped = self._settings.data_format == "value:slot"
        return _native.PairsParser(
            self._writer, wanted.targets, wanted.rules, wanted.names, swapped
        )


class LibsvmReader(TextReader):
    settings_used: ClassVar = {"missing_value", "null_values"}
    parser: _native.LibsvmParser

    def _new_parser(self) -> _native.Parser:
        if self._settings.drop_zeros:
            raise ConfigError("with drop_zeros, indices and values would no longer line up")
        self._wanted = wanted = WantedColumns(self._schema.fields, self._settings)
        has_fields = self._settings.data_format == "libffm"
        self._parts = ["label", "qid", "indices", "values", *["fields"] * has_fields]
        return _native.LibsvmParser(self._writer, wanted.targets, wanted.rules, has_fields)

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        try:
            parts = self._wanted.find(self._parts, piece.file)
        except NoColumn as error:
            raise error.in_file(piece.path) from None
        self.parser.sources = [-1 if part is None else part for part in parts]
        self.parser.absent_cells = self._wanted.partition_cells(piece.file)
        return super().read(piece, stop)
