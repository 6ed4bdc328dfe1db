"""Seeking in what comes over a network: by ranges, or else in a copy on disk."""

import io
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

_FIRST_BLOCK_BYTES, _BLOCK_BYTES = 64 << 10, 8 << 20


class Ranges(io.RawIOBase):
    """`fetch` takes a start and an end, and returns exactly those bytes."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size = fetch, size
        self._position = self._block_start = 0
        self._block = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + [0, self._position, self._size][whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        skipped = self._position - self._block_start
        if not 0 <= skipped < len(self._block):
            # Blocks grow while the reads are in sequence, so a look at a header stays cheap.
            grown = min(4 * len(self._block), _BLOCK_BYTES) if skipped == len(self._block) else 0
            end = min(self._position + max(len(buffer), grown, _FIRST_BLOCK_BYTES), self._size)
            self._block = self._fetch(self._position, end)
            self._block_start, skipped = self._position, 0
        data = memoryview(self._block)[skipped : skipped + len(buffer)]
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)


class Spooled(io.RawIOBase):
    """A download that streams until the first seek. Use it in a `with` block.

    From then on it reads by ranges if `open_ranges` offers them, or else from a temporary copy.
    """

    def __init__(
        self,
        open_stream: Callable[[], io.RawIOBase],
        open_ranges: Callable[[], Ranges | None] = lambda: None,
    ) -> None:
        self._open_stream, self._open_ranges = open_stream, open_ranges
        self._source: Any = None
        self._streams = True
        self._position = 0
        self._opened = ExitStack()

    def __exit__(self, *exception: object) -> None:
        self._opened.close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if self._streams:
            self._opened.close()
            self._source, self._streams = self._open_ranges() or self._copy(), False
            self._source.seek(self._position)
        self._position = int(self._source.seek(offset, whence))
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._source is None:
            self._source = self._opened.enter_context(self._open_stream())
        count: int = self._source.readinto(buffer)
        self._position += count
        return count

    def _copy(self) -> Any:
        copy = self._opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with self._open_stream() as stream:
            shutil.copyfileobj(stream, copy)
        return copy
