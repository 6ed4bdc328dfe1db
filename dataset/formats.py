"""A reader per file format. Each turns pieces of files into rows, on one thread."""

import mmap
import threading
from collections.abc import Generator
from typing import ClassVar, NamedTuple, Protocol

from fleetfeed.dataset import _native
from fleetfeed.dataset.lines import CHUNK_BYTES, line_chunks
from fleetfeed.dataset.pieces import Piece, cut_into_pieces, errors_named, open_piece, whole_file
from fleetfeed.dataset.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError


class Chunk(NamedTuple):
    """What a reader has just written."""

    lines: int
    piece_bytes: int  # Read from disk since the piece began.


class Reader(Protocol):
    has_lines: ClassVar[bool]

    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None: ...

    @staticmethod
    def cut(path: str, settings: Settings) -> list[Piece]: ...

    def read(self, piece: Piece, stop: threading.Event) -> Generator[Chunk, None, None]: ...


def reader_type(settings: Settings) -> type[Reader]:
    return InstantReader if settings.binary else MultiSlotReader


class MultiSlotReader:
    has_lines: ClassVar[bool] = True

    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None:
        inputs = [each for _, each in schema.inputs]
        self._parser = _native.MultiSlotParser(writer, inputs, settings.extra_tokens == "ignore")

    @staticmethod
    def cut(path: str, settings: Settings) -> list[Piece]:
        return cut_into_pieces(whole_file(path, settings))

    def read(self, piece: Piece, stop: threading.Event) -> Generator[Chunk, None, None]:
        with open_piece(piece, stop) as (read, bytes_read):
            for text, size in line_chunks(read, starts_file=piece.start == 0):
                yield Chunk(self._parser.parse(text, size), bytes_read())


class InstantReader:
    has_lines: ClassVar[bool] = False

    def __init__(self, schema: Schema, settings: Settings, writer: _native.RowWriter) -> None:
        if schema.texts:
            raise ConfigError(f"binary records have no {next(iter(schema.texts))} field to parse")
        self._parser = _native.InstantParser(writer, [each for _, each in schema.inputs])

    @staticmethod
    def cut(path: str, settings: Settings) -> list[Piece]:
        piece = whole_file(path, settings)
        if piece.command:
            raise ConfigError("binary files are mapped into memory, and take no pipe_command")
        if piece.size is None or piece.gzipped:
            raise DataError("a binary file must be a plain local file, to be mapped", path=path)
        return [piece]

    def read(self, piece: Piece, stop: threading.Event) -> Generator[Chunk, None, None]:
        if not piece.size:
            return
        with (
            errors_named(piece.path),
            open(piece.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            done = 0
            while done < len(data):
                # Touching a page that is no longer in the file would kill the process.
                if data.size() < len(data):
                    raise piece.shrank()
                records, size = self._parser.parse(data, done, CHUNK_BYTES)
                first_page = done - done % mmap.PAGESIZE
                done += size
                data.madvise(mmap.MADV_DONTNEED, first_page, done - first_page)
                yield Chunk(records, done)
