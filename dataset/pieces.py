"""Files cut into pieces that threads can read side by side, and the text of each piece."""

import gzip
import os
import stat
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from io import FileIO

from fleetfeed.dataset.lines import MAX_LINE_BYTES, ReadInto
from fleetfeed.dataset.pipe import Command, PipeCommand, shell_command
from fleetfeed.dataset.remote import download_command
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError

PIECE_BYTES = 16 << 20
_SCAN_BYTES = 16 << 10


@dataclass(frozen=True)
class Piece:
    """The lines of a file that begin in start..end-1; with no end, up to the end of the file."""

    path: str
    download: Command | None
    command: Command | None
    size: int | None  # On disk, where that is known.
    start: int = 0
    end: int | None = None

    @property
    def gzipped(self) -> bool:
        return self.path.endswith(".gz") and not self.download

    def shrank(self) -> DataError:
        return DataError("the file became shorter while it was being read", path=self.path)


def whole_file(path: str, settings: Settings) -> Piece:
    script = settings.pipe_command
    command = None if script.strip() in ("", "cat") else shell_command("pipe_command", script)
    if download := download_command(path, settings):
        return Piece(path, download, command, None)
    with errors_named(path):
        status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise DataError("this is a directory, not a file", path=path)
    return Piece(path, None, command, status.st_size if stat.S_ISREG(status.st_mode) else None)


def cut_into_pieces(file: Piece) -> list[Piece]:
    if file.command or file.gzipped or not (size := file.size):
        return [file]
    return [
        replace(file, size=min(end, size) - start, start=start, end=end if end < size else None)
        for start in range(0, size, PIECE_BYTES)
        for end in [start + PIECE_BYTES]
    ]


@contextmanager
def open_piece(piece: Piece, stop: threading.Event) -> Iterator[tuple[ReadInto, Callable[[], int]]]:
    """Yields a reader of the piece's text, and a function for the bytes of it read from disk."""
    with errors_named(piece.path), ExitStack() as stack:
        source: FileIO | gzip.GzipFile | PipeCommand
        if piece.download:
            source = stack.enter_context(PipeCommand(piece.download, piece.path, None, stop))
        else:
            source = file = stack.enter_context(FileIO(piece.path))
        if piece.gzipped:
            if piece.size == 0:
                raise EOFError
            source = stack.enter_context(gzip.GzipFile(fileobj=file))
        if piece.command:
            source = stack.enter_context(PipeCommand(piece.command, piece.path, source, stop))
        read = _read_range(file, piece) if piece.start or piece.end else source.readinto
        yield read, lambda: min(file.tell() - piece.start, piece.size) if piece.size else 0


def _read_range(file: FileIO, piece: Piece) -> ReadInto:
    end = None if piece.end is None else _next_line_start(file, piece, piece.end)
    file.seek(_next_line_start(file, piece, piece.start))

    def read(buffer: memoryview) -> int:
        if end is None:
            return file.readinto(buffer)
        wanted = max(0, end - file.tell())
        count = file.readinto(buffer[:wanted])
        if wanted and not count:
            raise piece.shrank()
        return count

    return read


def _next_line_start(file: FileIO, piece: Piece, offset: int) -> int:
    """The first offset from this one on where a line begins, or the end of the file."""
    if offset == 0:
        return 0
    at = file.seek(offset - 1)
    # The search may give up in an overlong line: the piece where that line begins will refuse it.
    while at <= offset + MAX_LINE_BYTES and (text := file.read(_SCAN_BYTES)):
        if (newline := text.find(b"\n")) >= 0:
            return at + newline + 1
        at += len(text)
    if at < offset:
        raise piece.shrank()
    return at


@contextmanager
def errors_named(path: str) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise DataError("the gzip data ends early: the file is cut short", path=path) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"the gzip data is damaged: {error}", path=path) from None
    except OSError as error:
        raise DataError(f"cannot read the file: {error.strerror or error}", path=path) from None
