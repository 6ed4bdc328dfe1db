"""Requests that are repeated when they fail, and downloads that go on where they broke."""

import io
import threading
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fleetfeed.common.messages import describe
from fleetfeed.dataset.io.pipe import Stopped
from fleetfeed.dataset.io.redaction import redacted, scrubbed, secrets_of
from fleetfeed.errors import ConfigError, DataError, FleetFeedError

T = TypeVar("T")
RETRY_PAUSES = (0.1, 0.5, 2.0, 5.0, 10.0)
_SKIP_BYTES = 1 << 20
_HOPELESS = (FileNotFoundError, PermissionError, IsADirectoryError, ValueError, TypeError)


@dataclass(frozen=True, repr=False)
class Access:
    """A URL as it was given, with its options. Only this class lets their errors out.

    Those are raised outside the `except` block, since a library's error may quote a secret, and
    would otherwise stay attached as the context.
    """

    url: str
    options: Mapping[str, Any] = field(hash=False)

    def connected(self, connect: Callable[[], T]) -> T:
        try:
            return connect()
        except (ImportError, ValueError, TypeError) as error:
            problem = self._scrubbed(str(error))
        raise ConfigError(
            f"{redacted(self.url)} needs fleetfeed[remote], the fsspec package for its scheme, and "
            f"storage_options that this takes: {problem}"
        )

    def retried(self, attempt: Callable[[], T], path: str, stop: threading.Event | None) -> T:
        pauses = iter(RETRY_PAUSES)
        while True:
            try:
                return attempt()
            except (FleetFeedError, Stopped):
                raise
            except Exception as error:
                # fsspec reports whatever a web server's client raised as a missing file.
                cause = error.__cause__ or error if isinstance(error, FileNotFoundError) else error
                problem = self._scrubbed(describe(cause))
                pause = next(pauses, None) if _may_pass(error, cause) else None
            if pause is None:
                raise DataError(f"cannot read the file: {problem}", path=path)
            if (stop or threading.Event()).wait(pause):
                raise Stopped

    def _scrubbed(self, text: str) -> str:
        return scrubbed(text, secrets_of(self.url, self.options))


class Resumed(io.RawIOBase):
    """After a break it downloads again up to that point, and checks that the bytes are the same.

    `start` begins a download, which has `read` and `close`. It may say that its `end_is_unmarked`.
    """

    def __init__(
        self,
        start: Callable[[], Any],
        size: int | None,
        access: Access,
        path: str,
        stop: threading.Event,
    ) -> None:
        self._download: Any = None
        self._start, self._size = start, size or 0
        self._access, self._path, self._stop = access, path, stop
        self._position = self._checksum = 0
        self._ended_at: int | None = None

    def __exit__(self, *exception: object) -> None:
        download, self._download = self._download, None
        if download:
            with suppress(Exception):
                download.close()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._access.retried(lambda: self._read(len(buffer)), self._path, self._stop)
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        self._checksum = zlib.crc32(data, self._checksum)
        return len(data)

    def _read(self, size: int) -> bytes:
        try:
            if self._download is None:
                self._download = self._start()
                self._catch_up()
            data = self._take(size, self._position, self._size)
            if not data and self._may_be_cut():
                raise ConnectionError(f"the data may end early, at byte {self._position}")
            return data
        except BaseException:
            self.__exit__()
            raise

    def _may_be_cut(self) -> bool:
        """Where a break looks like the end, two downloads must end at the same byte."""
        earlier, self._ended_at = self._ended_at, self._position
        is_unmarked = not self._size and getattr(self._download, "end_is_unmarked", False)
        return is_unmarked and earlier != self._position

    def _catch_up(self) -> None:
        at = checksum = 0
        while at < self._position:
            if self._stop.is_set():
                raise Stopped
            data = self._take(min(self._position - at, _SKIP_BYTES), at, self._position)
            at, checksum = at + len(data), zlib.crc32(data, checksum)
        if checksum != self._checksum:
            raise changed(self._path)

    def _take(self, size: int, at: int, least_end: int) -> bytes:
        data: bytes = self._download.read(size)
        if not data and at < least_end:
            raise ConnectionError(f"the data ends early, at byte {at}")
        return data


def changed(path: str) -> DataError:
    return DataError("the file changed while it was being read", path=path)


def exactly(size: int, data: bytes, path: str) -> bytes:
    """The answer to a request for a range."""
    if len(data) > size:
        raise DataError("the server does not serve ranges, which this needs", path=path)
    if len(data) < size:
        raise ConnectionError(f"only {len(data)} of {size} bytes came")
    return data


def _may_pass(error: Exception, cause: BaseException) -> bool:
    if status := getattr(cause, "status", None):
        return status in (408, 429) or status >= 500
    is_web_failure = isinstance(error, OSError) and type(cause).__module__.startswith("aiohttp")
    return is_web_failure or not (isinstance(error, _HOPELESS) or "Credentials" in describe(error))
