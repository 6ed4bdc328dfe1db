"""Files cut into pieces that threads can read side by side, and the text of each piece."""

import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fleetfeed.dataset.io import decoding
from fleetfeed.dataset.io.file import File, errors_named
from fleetfeed.dataset.io.local import LocalFile
from fleetfeed.dataset.io.pipe import Command, PipeCommand
from fleetfeed.errors import DataError

MAX_LINE_BYTES = 128 << 20
PIECE_BYTES = 16 << 20
_SCAN_BYTES = 16 << 10
_COMPRESSIONS, _MARK_BYTES = {"gz": "gzip", "zst": "zstd"}, 4


@dataclass(frozen=True)
class Piece:
    """The records of a file that begin in bytes start..end-1; with no end, all from there on."""

    file: File
    start: int = 0
    end: int | None = None
    data: Any = field(default=None, repr=False)  # A table in memory, in place of the file.

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def size(self) -> int | None:
        end = self.file.size if self.end is None else self.end
        return None if end is None else end - self.start

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end is None

    def part(self, start: int, end: int) -> "Piece":
        """Those bytes of the file, as far as this piece has them."""
        is_inside = end < self.start + (self.size or 0)
        return replace(self, start=start, end=end if is_inside else self.end)

    def cut(self) -> list["Piece"]:
        """At the same offsets however the file is shared out, so that cached pieces fit again."""
        end = self.start + (self.size or 0)
        starts = range(self.start - self.start % PIECE_BYTES, end, PIECE_BYTES)
        return [self.part(max(start, self.start), start + PIECE_BYTES) for start in starts]

    def shrank(self) -> DataError:
        return DataError("the file became shorter while it was being read", path=self.path)


class Text(NamedTuple):
    stream: io.RawIOBase  # Of UTF-8.
    offset: int  # Of its first byte, in the text of the whole file.
    bytes_read: Callable[[], int]  # From storage.


@contextmanager
def open_file(piece: Piece, stop: threading.Event) -> Iterator[io.RawIOBase]:
    with errors_named(piece.path), piece.file.open(stop, not piece.is_whole) as source:
        yield source
        if isinstance(source, LocalFile):
            source.require_unchanged()
        elif piece.file.remote:
            piece.file.remote.require_unchanged(stop)


@contextmanager
def open_text(piece: Piece, command: Command | None, stop: threading.Event) -> Iterator[Text]:
    file, path, offset = piece.file, piece.path, 0
    with open_file(piece, stop) as source, ExitStack() as stack:
        stream = source
        # Too short to be recognised by its contents, it would pass for text.
        if file.size in range(_MARK_BYTES) and (name := _COMPRESSIONS.get(path.rpartition(".")[2])):
            raise DataError(f"the {name} data ends early: the file is cut short", path=path)
        if not piece.is_whole:
            offset, stream = _range_of(source, piece)
        elif command is None:
            stream = decoding.in_utf8(decoding.decompressed(_whole_lines(source), path), path)
        else:
            # Only by name, since a command may well be what decompresses the file.
            if path.endswith(".gz") and not file.download:
                stream = decoding.decompressed(source, path)
            stream = stack.enter_context(PipeCommand(command, path, stream, stop))
            stream = decoding.in_utf8(stream, path, is_piped=True)
        size = piece.size
        yield Text(stream, offset, lambda: min(source.tell() - piece.start, size) if size else 0)


def read_head(file: File, size: int) -> bytes:
    """Of a file that can be read again."""
    head = bytearray()
    with errors_named(file.path), file.open(threading.Event()) as source:
        while len(head) < size and (more := source.read(size - len(head))):
            head += more
    return bytes(head)


def count_lines_before(piece: Piece) -> int:
    """Only an error needs it, so it may be slow."""
    if piece.start == 0:
        return 0
    with open_text(Piece(piece.file, 0, piece.start), None, threading.Event()) as text:
        return sum(block.count(b"\n") for block in iter(lambda: text.stream.read(1 << 20), b""))


def _range_of(source: io.RawIOBase, piece: Piece) -> tuple[int, io.RawIOBase]:
    # A search may give up in an overlong line: the piece where that line begins will refuse it.
    if piece.end is None:
        start = _next_line_start(source, piece, piece.start, piece.start + MAX_LINE_BYTES)
        return source.seek(start), _whole_lines(source)
    start = end = _next_line_start(source, piece, piece.start, piece.end)
    # Otherwise no line begins here, and each piece of a long line would search all the rest of it.
    if start < piece.end:
        end = _next_line_start(source, piece, piece.end, piece.end + MAX_LINE_BYTES)
    return source.seek(start), _Range(source, end - start, piece)


class _Range(io.RawIOBase):
    def __init__(self, source: io.RawIOBase, size: int, piece: Piece) -> None:
        self._source, self._left, self._piece = source, size, piece

    def readinto(self, buffer: Any) -> int:
        if self._left <= 0:
            return 0
        if not (count := self._source.readinto(memoryview(buffer)[: self._left])):
            raise self._piece.shrank()
        self._left -= count
        return count


def _whole_lines(source: io.RawIOBase) -> io.RawIOBase:
    return _GrowingLog(source) if isinstance(source, LocalFile) else source


class _GrowingLog(io.RawIOBase):
    """Once the file is seen to grow, it ends before the line that is still being written."""

    def __init__(self, file: LocalFile) -> None:
        self._file, self._has_ended = file, False

    def readinto(self, buffer: Any) -> int:
        count = 0 if self._has_ended else self._file.readinto(buffer)
        if not (count and self._file.has_grown and self._is_plain()):
            return count
        stop, end = self._file.tell(), self._end_of_last_line()
        if end < stop - count:
            problem = "the file's last line is still being written: read it when that is done"
            raise DataError(problem, path=self._file.name)
        self._has_ended = end < stop
        return count - max(0, stop - end)

    def _is_plain(self) -> bool:
        return decoding.is_plain(os.pread(self._file.fileno(), decoding.HEAD_BYTES, 0))

    def _end_of_last_line(self) -> int:
        descriptor = self._file.fileno()
        for end in range(os.fstat(descriptor).st_size, 0, -_SCAN_BYTES):
            start = max(0, end - _SCAN_BYTES)
            if (newline := os.pread(descriptor, end - start, start).rfind(b"\n")) >= 0:
                return start + newline + 1
        return 0


def _next_line_start(source: io.RawIOBase, piece: Piece, offset: int, limit: int) -> int:
    """Where a line next begins, from `offset` on. The search ends with the file, or at `limit`."""
    if offset == 0:
        return 0
    at = source.seek(offset - 1)
    while at <= limit and (text := source.read(_SCAN_BYTES)):
        if (newline := text.find(b"\n")) >= 0:
            return at + newline + 1
        at += len(text)
    if at < offset:
        raise piece.shrank()
    return at
