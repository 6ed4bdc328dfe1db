"""Compression, byte order marks and foreign formats, recognised by a stream's first bytes."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

from fleetfeed.dataset.io.signatures import foreign_format, is_binary, is_ours
from fleetfeed.errors import ConfigError, DataError

HEAD_BYTES = 512  # A tar archive's first header.
_GZIP = b"\x1f\x8b"
# The second is a skippable frame, with which parallel compressors begin.
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
# These codecs take the byte order from the mark. UTF-32 is first, as one of its marks begins with
# one of UTF-16.
_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


class Prefixed(io.RawIOBase):
    """Bytes that were read ahead, and then whatever `read` gives."""

    def __init__(self, ahead: bytes, read: Callable[[int], bytes] | io.RawIOBase) -> None:
        self._ahead, self._read = memoryview(ahead), read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._ahead:
            if isinstance(self._read, io.RawIOBase):
                return self._read.readinto(buffer) or 0
            self._ahead = memoryview(self._read(len(buffer)))
        data, self._ahead = self._ahead[: len(buffer)], self._ahead[len(buffer) :]
        memoryview(buffer)[: len(data)] = data
        return len(data)


def is_plain(head: bytes) -> bool:
    """Whether a file that begins so is UTF-8 as it stands."""
    return not (
        _is_compressed(head) or _encoding_of(head) or is_binary(head) or foreign_format(head)
    )


def decompressed(source: io.RawIOBase, path: str) -> io.RawIOBase:
    head, source = _peek(source)
    if head.startswith(_GZIP):
        open_archive, damage = _fastest_gzip()
        archive = open_archive(fileobj=io.BufferedReader(source), mode="rb")
        return _guarded(archive.read, "gzip data", (gzip.BadGzipFile, damage), path)
    if _ZSTD.match(head):
        zstd = _import_zstd(path)
        archive = zstd.ZstdFile(io.BufferedReader(source))
        return _guarded(archive.read, "zstd data", zstd.ZstdError, path)
    return source


def without_coding(source: io.RawIOBase, coding: str, path: str) -> io.RawIOBase:
    """The body of a reply that has this Content-Encoding. Its compressed data must end."""
    head, source = _peek(source)
    if coding == "deflate":
        return _guarded(_inflating(source, head), "deflate data", zlib.error, path)
    if not _is_compressed(head):
        raise DataError(f"the reply is not the {coding} data that it says it is", path=path)
    return decompressed(source, path)


def in_utf8(source: io.RawIOBase, path: str, is_piped: bool = False) -> io.RawIOBase:
    """Refuses what is not text, of which skipping the bad lines would keep an arbitrary part."""
    head, source = _peek(source)
    if encoding := _encoding_of(head):
        text = io.TextIOWrapper(io.BufferedReader(source), encoding, newline="")
        return _guarded(lambda n: text.read(n).encode(), f"{encoding} text", UnicodeError, path)
    subject = "the output of pipe_command" if is_piped else "this"
    if found := foreign_format(head):
        cure = _cure(found.cure, found.command, path, is_piped)
        raise DataError(f"{subject} is {found.name}, not text; {cure}", path=path, line=1)
    # For a format of ours, the parser's error names the data_format.
    if is_binary(head) and not is_ours(head):
        cure = _cure("convert it to UTF-8", "iconv -f UTF-16LE -t UTF-8", path, is_piped)
        problem = "is full of NUL bytes, so it is binary, or UTF-16 without a byte order mark"
        padding = r"If they only pad its cells, the command tr -d '\000' removes them"
        raise DataError(f"{subject} {problem}; {cure}. {padding}", path=path, line=1)
    return source


def _cure(by_hand: str, command: str, path: str, is_piped: bool) -> str:
    if not command:
        return by_hand
    if is_piped:
        return f'{by_hand}, or add "| {command}" to pipe_command'
    # A pipe command gets its file as it is stored, unless the name ends in .gz.
    if path.endswith((".tgz", ".zst")):
        command = f"{'zcat' if path.endswith('.tgz') else 'zstdcat'} | {command}"
    return f'{by_hand}, or set pipe_command="{command}"'


def _peek(source: io.RawIOBase) -> tuple[bytes, io.RawIOBase]:
    head = b""
    # A short line is not held up for more: its writer may be in no hurry.
    while len(head) < HEAD_BYTES and b"\n" not in head:
        if not (more := source.read(HEAD_BYTES - len(head))):
            break
        head += more
    return head, Prefixed(head, source)


def _is_compressed(head: bytes) -> bool:
    return bool(head.startswith(_GZIP) or _ZSTD.match(head))


def _encoding_of(head: bytes) -> str | None:
    return next((name for name, marks in _ENCODINGS.items() if head.startswith(marks)), None)


def _guarded(read: Callable[[int], bytes], what: str, damage: Any, path: str) -> Prefixed:
    def guarded_read(size: int) -> bytes:
        try:
            return read(size)
        except EOFError:
            raise DataError(f"the {what} ends early: the file is cut short", path=path) from None
        except damage as error:
            raise DataError(f"the {what} is damaged: {error}", path=path) from None

    return Prefixed(b"", guarded_read)


def _inflating(source: io.RawIOBase, head: bytes) -> Callable[[int], bytes]:
    """Some servers leave out zlib's header, whose low bits are 8. Streams may follow each other."""
    bits = zlib.MAX_WBITS if head and head[0] & 0xF == zlib.DEFLATED else -zlib.MAX_WBITS
    inflater = zlib.decompressobj(bits)

    def read(size: int) -> bytes:
        nonlocal inflater
        while True:
            packed = inflater.unused_data or inflater.unconsumed_tail or source.read(size) or b""
            if inflater.eof:
                if not packed:
                    return b""
                inflater = zlib.decompressobj(bits)
            if data := inflater.decompress(packed, size):
                return data
            if not (packed or inflater.eof):
                raise EOFError

    return read


def _fastest_gzip() -> tuple[Any, Any]:
    try:
        from isal import igzip, isal_zlib
    except ImportError:
        return gzip.GzipFile, zlib.error
    return igzip.IGzipFile, isal_zlib.error


def _import_zstd(path: str) -> Any:
    try:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
    except ImportError:
        raise ConfigError(f"{path} is zstd data, which needs fleetfeed[zstd]") from None
    return zstd
