"""The readers of MultiSlot text and of pairs, and what all text formats share."""

import threading

from fleetfeed import _native
from fleetfeed.dataset.formats.lines import parse_in_chunks
from fleetfeed.dataset.formats.reader import Chunk, Chunks, Reader
from fleetfeed.dataset.io import decoding
from fleetfeed.dataset.io.pieces import Piece, count_lines_before, open_text, read_head
from fleetfeed.dataset.io.pipe import pipe_command_of
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError


class TextReader(Reader):
    parser: _native.MultiSlotParser | _native.PairsParser | _native.DelimitedParser

    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None:
        super().__init__(schema, settings, writer)
        self._command = pipe_command_of(settings)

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
        with open_text(piece, self._command, stop) as text:
            for lines in parse_in_chunks(text.stream, self.parser.parse):
                yield Chunk(lines, text.bytes_read())


class MultiSlotReader(TextReader):
    has_names = False

    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None:
        super().__init__(schema, settings, writer)
        inputs = [field.input for field in schema.fields]
        self.parser = _native.MultiSlotParser(writer, inputs, settings.extra_tokens == "ignore")


class PairsReader(TextReader):
    parser: _native.PairsParser

    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None:
        super().__init__(schema, settings, writer)
        indices: dict[str, int] = {}
        for index, field in enumerate(schema.fields):
            for name in field.columns:
                if name in indices or ":" in name or name.split() != [name]:
                    raise ConfigError(
                        f"pairs cannot be named {name!r}: a name feeds one slot, and has no colon "
                        "or blank"
                    )
                indices[name] = index
        self._names = list(indices)
        inputs = [field.input for field in schema.fields]
        value_first = settings.data_format == "value:slot"
        self.parser = _native.PairsParser(writer, inputs, list(indices.items()), value_first)

    def unseen_names(self) -> set[str]:
        return {name for name, seen in zip(self._names, self.parser.seen, strict=True) if not seen}
