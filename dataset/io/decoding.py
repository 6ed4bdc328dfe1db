"""Compression and text encodings, recognised by a stream's first bytes."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

from fleetfeed.errors import ConfigError, DataError

HEAD_BYTES = 265  # As far as the end of a tar archive's mark.
_MARK_BYTES = 4
_GZIP = b"\x1f\x8b"
# The second is a skippable frame, with which parallel compressors begin.
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_ENCODINGS = {
    "utf-32": re.compile(rb"\xff\xfe\0\0|\0\0\xfe\xff"),
    "utf-16": re.compile(rb"\xff\xfe|\xfe\xff"),
    "utf-16-le": re.compile(rb"[\t-~]\0[\t-~]\0"),
    "utf-16-be": re.compile(rb"\0[\t-~]\0[\t-~]"),
}
_TAR = re.compile(rb"(?s).{257}ustar(\x0000|  \0)")
_ZIP_AND_THE_LIKE = {
    "zip": re.compile(rb"PK(\x03\x04|\x05\x06|\x07\x08)"),
    "7z": re.compile(rb"7z\xbc\xaf\x27\x1c"),
    "rar": re.compile(rb"Rar!\x1a\x07"),
}
_OTHER_COMPRESSIONS = {
    ("bzip2", "bzcat"): re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    ("xz", "xzcat"): re.compile(rb"\xfd7zXZ\0"),
    ("lz4", "lz4cat"): re.compile(rb"\x04\x22\x4d\x18"),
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
    return not (head.startswith(_GZIP) or _ZSTD.match(head) or _encoding_of(head) or _packing(head))


def decompressed(source: io.RawIOBase, path: str) -> io.RawIOBase:
    head, source = _peek(source, _MARK_BYTES)
    if head.startswith(_GZIP):
        open_archive, damage = _fastest_gzip()
        archive = open_archive(fileobj=io.BufferedReader(source), mode="rb")
        return _guarded(archive.read, "gzip data", (gzip.BadGzipFile, damage), path)
    if _ZSTD.match(head):
        zstd = _import_zstd(path)
        archive = zstd.ZstdFile(io.BufferedReader(source))
        return _guarded(archive.read, "zstd data", zstd.ZstdError, path)
    return source


def in_utf8(source: io.RawIOBase, path: str, is_piped: bool = False) -> io.RawIOBase:
    """Refuses an archive, of which skipping the bad lines would keep an arbitrary part."""
    head, source = _peek(source, HEAD_BYTES)
    if packing := _packing(head):
        what, command = packing
        cure = _cure(command, path, is_piped)
        subject = "the output of pipe_command" if is_piped else "this"
        raise DataError(f"{subject} is {what}, not text; {cure}", path=path, line=1)
    if encoding := _encoding_of(head):
        text = io.TextIOWrapper(io.BufferedReader(source), encoding, newline="")
        return _guarded(lambda n: text.read(n).encode(), f"{encoding} text", UnicodeError, path)
    return source


def _packing(head: bytes) -> tuple[str, str] | None:
    """What the data is, and the command that unpacks it from a pipe, if there is one."""
    for (name, command), mark in _OTHER_COMPRESSIONS.items():
        if mark.match(head):
            return f"{name} data", command
    for name, mark in _ZIP_AND_THE_LIKE.items():
        if mark.match(head):
            return f"a {name} archive", ""
    # One member only: all of them would mix headers and READMEs into the rows.
    return ("a tar archive", "tar -xOf - MEMBER") if _TAR.match(head) else None


def _cure(command: str, path: str, is_piped: bool) -> str:
    if not command:
        return "unpack it first"
    if is_piped:
        return f'unpack it first, or add "| {command}" to pipe_command'
    # A pipe command gets its file as it is stored, unless the name ends in .gz.
    if path.endswith((".tgz", ".zst")):
        command = f"{'zcat' if path.endswith('.tgz') else 'zstdcat'} | {command}"
    return f'unpack it first, or set pipe_command="{command}"'


def _peek(source: io.RawIOBase, size: int) -> tuple[bytes, io.RawIOBase]:
    head = b""
    # A short line is not held up for more: its writer may be in no hurry.
    while len(head) < size and b"\n" not in head:
        if not (more := source.read(size - len(head))):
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
