"""A stream of bytes as chunks of whole lines."""

from collections.abc import Callable, Iterator

from fleetfeed.dataset import _native

# Fills the start of a buffer and returns how many bytes that was; 0 at the end of the stream.
ReadInto = Callable[[memoryview], int]

MAX_LINE_BYTES = 128 << 20
CHUNK_BYTES = 256 << 10  # Small enough to stay in cache between the read and the parse.
_BOM = b"\xef\xbb\xbf"


class LineTooLong(Exception):
    """The line after those already yielded is over MAX_LINE_BYTES."""


def line_chunks(read: ReadInto, starts_file: bool) -> Iterator[tuple[bytearray, int]]:
    """Yields a reused buffer and the size of the lines at its start, as the parsers need them."""
    capacity = CHUNK_BYTES
    buffer = bytearray(capacity + _native.PADDING)
    filled = 0
    while True:
        if filled == capacity:
            if capacity > MAX_LINE_BYTES:
                raise LineTooLong
            capacity = min(2 * capacity, MAX_LINE_BYTES + 1)
            buffer = buffer.ljust(capacity + _native.PADDING)
        count = read(memoryview(buffer)[filled:capacity])
        if count == 0:
            if filled == 0:
                return
            buffer[filled], count = ord("\n"), 1
        size = buffer.rfind(b"\n", filled, filled + count) + 1
        filled += count
        if size:
            if starts_file and buffer.startswith(_BOM):
                buffer[: len(_BOM)] = b" " * len(_BOM)
            starts_file = False
            yield buffer, size
            filled -= size
            buffer[:filled] = buffer[size : size + filled]
