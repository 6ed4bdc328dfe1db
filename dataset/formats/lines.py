"""A stream of bytes as chunks of whole lines."""

import io
from collections.abc import Callable, Iterator

from fleetfeed import _native
from fleetfeed.dataset.io.pieces import MAX_LINE_BYTES

CHUNK_BYTES = 512 << 10  # Small enough to stay in cache between the read and the parse.
BOM = b"\xef\xbb\xbf"

# Takes a buffer and the size of the lines at its start. Returns the lines and bytes that it used.
Parse = Callable[[bytearray, int], tuple[int, int]]


class BadText(Exception):
    """The problem lies in the line after those that were parsed, or `ahead` lines later."""

    def __init__(self, problem: str, ahead: int = 0, text: bytes = b"") -> None:
        super().__init__(problem)
        self.ahead, self.text = ahead, text


def parse_in_chunks(stream: io.RawIOBase, parse: Parse) -> Iterator[int]:
    """Yields the number of lines in each chunk, once it is parsed."""
    capacity = CHUNK_BYTES
    buffer = bytearray(capacity + _native.PADDING)
    filled = 0
    while True:
        if filled == capacity:
            if capacity > MAX_LINE_BYTES:
                raise BadText(f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            capacity = min(2 * capacity, MAX_LINE_BYTES + 1)
            buffer = buffer.ljust(capacity + _native.PADDING)
        if not (count := stream.readinto(memoryview(buffer)[filled:capacity])):
            if filled == 0:
                return
            if buffer[filled - 1] == ord("\n"):
                raise BadText(
                    "a quoted cell is never closed, or holds a line break that needs multiline=True"
                )
            buffer[filled], count = ord("\n"), 1
        size = buffer.rfind(b"\n", filled, filled + count) + 1
        filled += count
        if size:
            lines, used = parse(buffer, size)
            yield lines
            filled -= used
            buffer[:filled] = buffer[used : used + filled]
