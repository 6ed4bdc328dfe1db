"""Files behind URLs, read through fsspec. A broken connection is taken up where it broke."""

import glob
import io
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from fleetfeed.common.messages import describe
from fleetfeed.dataset.io.hidden import hides
from fleetfeed.dataset.io.pipe import Stopped
from fleetfeed.errors import ConfigError, DataError, FleetFeedError

T = TypeVar("T")
RETRY_PAUSES = (0.1, 0.5, 2.0, 5.0, 10.0)
_FIRST_BLOCK_BYTES, _BLOCK_BYTES = 64 << 10, 8 << 20
_HOPELESS = (FileNotFoundError, PermissionError, IsADirectoryError, ValueError, TypeError)


@dataclass(frozen=True)
class Remote:
    options: Mapping[str, Any]
    is_web: bool  # Web servers cannot be relied on to serve ranges.
    version: str  # Changes with the file's contents.

    def open(self, url: str, size: int | None, stop: threading.Event) -> "RemoteFile":
        return RemoteFile(url, size, self, stop)


def find_remote(url: str, options: Mapping[str, Any]) -> list[tuple[str, int | None, Remote]]:
    """The URL and the size of each file, and how to open it."""
    system, path = _locate(url, options)
    is_web = url.lower().startswith(("http://", "https://"))

    def entries() -> Iterator[tuple[str, dict[str, Any]]]:
        system.invalidate_cache()
        is_pattern = not is_web and glob.has_magic(path) and not system.exists(path)
        matches = system.glob(path, detail=True) if is_pattern else {path: system.info(path)}
        for match, info in matches.items():
            found = system.find(match, detail=True) if _is_folder(info) else {match: info}
            for name, entry in found.items():
                if not (_is_folder(entry) or name.endswith("/") or hides(path, name)):
                    yield url if name == path else system.unstrip_protocol(name), entry

    found = _retried(lambda: dict(entries()), url, threading.Event())
    return [
        (name, entry.get("size"), Remote(options, is_web, _version_of(entry)))
        for name, entry in found.items()
    ]


class RemoteFile(io.RawIOBase):
    def __init__(self, url: str, size: int | None, remote: Remote, stop: threading.Event) -> None:
        self._stream: Any = None
        self._url, self._size, self._remote, self._stop = url, size, remote, stop
        self._system, self._path = _locate(url, remote.options)
        self._position = self._stream_position = self._block_start = 0
        self._block = b""
        self._streams = remote.is_web or size is None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._size is not None

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + [0, self._position, self._size or 0][whence]
        self._streams = self._size is None
        return self._position

    def readinto(self, buffer: Any) -> int:
        skipped = self._position - self._block_start
        if not 0 <= skipped < len(self._block):
            # Blocks grow while the reads are in sequence, so a look at a header stays cheap.
            grown = min(4 * len(self._block), _BLOCK_BYTES) if skipped == len(self._block) else 0
            size = max(len(buffer), grown, _FIRST_BLOCK_BYTES)
            fetch = self._read_stream if self._streams else self._read_range
            self._block = _retried(lambda: fetch(size), self._url, self._stop)
            self._block_start, skipped = self._position, 0
        data = memoryview(self._block)[skipped : skipped + len(buffer)]
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)

    def require_unchanged(self) -> None:
        """Its blocks came by separate requests, which a new upload could have come between."""
        self._system.invalidate_cache()
        info = _retried(lambda: self._system.info(self._path), self._url, self._stop)
        if _version_of(info) != self._remote.version:
            raise DataError("the file changed while it was being read", path=self._url)

    def close(self) -> None:
        self._close_stream()
        super().close()

    def _read_range(self, size: int) -> bytes:
        start, end = self._position, min(self._position + size, self._size or 0)
        if start >= end:
            return b""
        data: bytes = self._system.cat_file(self._path, start=start, end=end)
        if len(data) > end - start:
            raise DataError("the server does not serve ranges, which this needs", path=self._url)
        if len(data) < end - start:
            raise ConnectionError(f"only {len(data)} of {end - start} bytes came")
        return data

    def _read_stream(self, size: int) -> bytes:
        try:
            if self._stream is None:
                self._stream, self._stream_position = self._system.open(self._path, block_size=0), 0
            while True:
                behind = self._position - self._stream_position
                data: bytes = self._stream.read(min(behind, _BLOCK_BYTES) or size)
                self._stream_position += len(data)
                if not data and self._stream_position < max(self._position, self._size or 0):
                    raise ConnectionError(f"the data ends early, at byte {self._stream_position}")
                if not behind:
                    return data
                if self._stop.is_set():
                    raise Stopped
        except BaseException:
            self._close_stream()
            raise

    def _close_stream(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            with suppress(Exception):
                stream.close()


def _locate(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    try:
        from fsspec.core import url_to_fs

        system, path = url_to_fs(url, **options)
    except (ImportError, ValueError, TypeError) as error:
        raise ConfigError(
            f"{url} needs fleetfeed[remote], the fsspec package for its scheme, and "
            f"storage_options that this takes: {error}"
        ) from None
    return system, path


def _is_folder(info: Mapping[str, Any]) -> bool:
    return bool(info["type"] == "directory")


def _version_of(info: Mapping[str, Any]) -> str:
    tag = next((info[key] for key in ("ETag", "etag", "generation", "mtime") if info.get(key)), "")
    return f"{info.get('size')} {str(tag).strip(chr(34))}"


def _retried(attempt: Callable[[], T], url: str, stop: threading.Event) -> T:
    pauses = iter(RETRY_PAUSES)
    while True:
        try:
            return attempt()
        except (FleetFeedError, Stopped):
            raise
        except Exception as error:
            # fsspec reports whatever a web server's client raised as a missing file.
            cause = error.__cause__ or error if isinstance(error, FileNotFoundError) else error
            pause = next(pauses, None) if _may_pass(error, cause) else None
            if pause is None:
                raise DataError(f"cannot read the file: {describe(cause)}", path=url) from error
        if stop.wait(pause):
            raise Stopped


def _may_pass(error: Exception, cause: BaseException) -> bool:
    if status := getattr(cause, "status", None):
        return status in (408, 429) or status >= 500
    is_web_failure = type(cause).__module__.startswith("aiohttp")
    return is_web_failure or not (isinstance(error, _HOPELESS) or "Credentials" in describe(error))
