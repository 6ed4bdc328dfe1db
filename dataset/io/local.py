"""Local files, which another process may change while they are being read."""

import io
import os
from typing import Any

from fleetfeed import _native
from fleetfeed.dataset.io.stamps import times_of
from fleetfeed.errors import DataError

_SAMPLE_BYTES = 4096


class Version:
    """A file's contents at one moment. Appending to a log keeps them, and rewriting it does not."""

    def __init__(self, status: os.stat_result) -> None:
        self._size, self._modified = status.st_size, status.st_mtime_ns
        self._sample: int | None = None
        self.times = times_of(status)

    def is_at(self, path: str) -> bool:
        """Whether the file there has not even grown since."""
        try:
            return times_of(os.stat(path)) == self.times
        except OSError:
            return False

    def seems_in(self, descriptor: int) -> bool:
        status = os.fstat(descriptor)
        return (status.st_size, status.st_mtime_ns) == (self._size, self._modified)

    def require_in(self, descriptor: int, path: str) -> None:
        status = os.fstat(descriptor)
        if status.st_size < self._size:
            raise DataError("the file became shorter while it was being read", path=path)
        # A longer file counts as appended to if the old contents still begin and end as they did.
        length = min(self._size, _SAMPLE_BYTES)
        ends = os.pread(descriptor, length, 0) + os.pread(descriptor, length, self._size - length)
        sample = _native.xxh64(ends, 0)
        self._sample = sample if self._sample is None else self._sample
        is_rewritten = status.st_size == self._size and status.st_mtime_ns != self._modified
        if is_rewritten or sample != self._sample:
            raise DataError("the file changed while it was being read", path=path)


class LocalFile(io.FileIO):
    """A regular file that gives the bytes of one version: by default, the one that it opens."""

    def __init__(self, path: str, version: Version | None) -> None:
        super().__init__(path)
        self._version = version or Version(os.fstat(self.fileno()))
        self.has_grown = False  # By the end of the last read.

    def __enter__(self) -> "LocalFile":
        try:
            self.require_unchanged()
        except BaseException:
            self.close()
            raise
        return self

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer)
        # Now, since a stream hands rows out long before the file ends.
        if not self._version.seems_in(self.fileno()):
            self.require_unchanged()
            self.has_grown = True
        return count

    def require_unchanged(self) -> None:
        self._version.require_in(self.fileno(), self.name)
