"""The interface between a format and the threads that load it."""

import threading
from collections.abc import Generator
from typing import ClassVar, NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings


class Chunk(NamedTuple):
    """What a reader has just parsed."""

    lines: int
    piece_bytes: int  # Read from storage since the piece began.


Chunks = Generator[Chunk, None, None]


class Reader:
    """Turns pieces into rows, on one thread."""

    has_names: ClassVar[bool] = True  # If not, a record's slots are told apart by their order.
    parser: _native.Parser

    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None:
        self._schema, self._settings = schema, settings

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

    def unseen_names(self) -> set[str]:
        """Names that a slot wants and no record had, in a format where one may be absent."""
        return set()
