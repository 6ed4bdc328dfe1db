"""Compression and text encodings, recognised by a stream's first bytes."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

from fleetfeed.errors import ConfigError, DataError

HEAD_BYTES = 4
_GZIP = b"\x1f\x8b"
# The second is a skippable frame, with which parallel compressors begin.
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_ENCODINGS = {
    "utf-32": re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"),
    "utf-16": re.compile(rb"\xff\xfe|\xfe\xff"),
    "utf-16-le": re.compile(rb"[\t-~]\0[\t-~]\0"),
    "utf-16-be": re.compile(rb"\0[\t-~]\0[\t-~]"),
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
    return not (head.startswith(_GZIP) or _ZSTD.match(head) or _encoding_of(head))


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


def in_utf8(source: io.RawIOBase, path: str) -> io.RawIOBase:
    head, source = _peek(source)
    if encoding := _encoding_of(head):
        text = io.TextIOWrapper(io.BufferedReader(source), encoding, newline="")
        return _guarded(lambda n: text.read(n).encode(), f"{encoding} text", UnicodeError, path)
    return source


def _peek(source: io.RawIOBase) -> tuple[bytes, io.RawIOBase]:
    head = b""
    # A short line is not held up for more: its writer may be in no hurry.
    while len(head) < HEAD_BYTES and not head.endswith(b"\n"):
        if not (more := source.read(HEAD_BYTES - len(head))):
            break
        head += more
    return head, Prefixed(head, source)


def _encoding_of(head: bytes) -> str | None:
    return next((name for name, pattern in _ENCODINGS.items() if pattern.match(head)), None)


def _guarded(read: Callable[[int], bytes], what: str, damage: Any, path: str) -> Prefixed:
    def guarded_read(size: int) -> bytes:
        try:
            return read(size)
        except EOFError:
            raise DataError(f"the {what} ends early: the file is cut short", path=path) from None
        except damage as error:
            raise DataError(f"the {what} is damaged: {error}", path=path) from None

    return Prefixed(b"", guarded_read)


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
