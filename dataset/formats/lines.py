"""A stream of bytes as chunks of whole lines."""

import io
import re
from collections.abc import Callable, Iterator

from fleetfeed import _native
from fleetfeed.dataset.io.decoding import Prefixed
from fleetfeed.dataset.io.pieces import MAX_LINE_BYTES

CHUNK_BYTES = 512 << 10  # Small enough to stay in cache between the read and the parse.
_BLOCK_BYTES = 64 << 10
BOM = b"\xef\xbb\xbf"

# Takes a buffer and the size of the lines at its start. Returns the lines and bytes that it used.
Parse = Callable[[bytearray, int], tuple[int, int]]


class BadText(Exception):
    """The problem lies in the line after those that were parsed, or `ahead` lines later."""

    def __init__(self, problem: str, ahead: int = 0, text: bytes = b"") -> None:
        super().__init__(problem)
        self.ahead, self.text = ahead, text


def parse_in_chunks(
    stream: io.RawIOBase | io.BufferedIOBase, parse: Parse, size: int = 0
) -> Iterator[int]:
    """Yields the number of lines in each chunk, once it is parsed."""
    capacity = min(size or CHUNK_BYTES, MAX_LINE_BYTES)
    buffer = bytearray(capacity + _native.PADDING)
    filled = whole = stalled = 0  # Bytes in all, in whole lines, and that were last tried in vain.
    while True:
        if filled == capacity:
            if capacity > MAX_LINE_BYTES:
                raise BadText(f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            capacity = min(2 * capacity, MAX_LINE_BYTES + 1)
            buffer = buffer.ljust(capacity + _native.PADDING)
        count = stream.readinto(memoryview(buffer)[filled:capacity]) or 0
        is_end = count == 0
        if is_end and filled and buffer[filled - 1] != ord("\n"):
            buffer[filled], count = ord("\n"), 1
        whole = buffer.rfind(b"\n", filled, filled + count) + 1 or whole
        filled += count
        # A record of many lines is tried again only at twice the size, which keeps the work linear.
        if whole and (whole >= 2 * stalled or filled == capacity or is_end):
            lines, used = parse(buffer, whole)
            yield lines
            filled, whole = filled - used, whole - used
            stalled = whole
            buffer[:filled] = buffer[used : used + filled]
        if is_end and filled:
            raise BadText(
                'a quoted cell is never closed (set quote="" if quotes are plain text in this '
                "file), or holds a line break that needs multiline=True"
            )
        if is_end:
            return


def ends_in_lone_cr(head: bytes) -> bool:
    """Whether a file's first line does, as in spreadsheets saved for the old Mac."""
    ending = re.search(rb"[\r\n]+[^\r\n]", head)
    return ending is not None and b"\n" not in ending[0]


def with_lf(stream: io.RawIOBase) -> io.RawIOBase:
    """The same text, with LF for CR if that ends its lines."""
    blocks = [stream.read(_BLOCK_BYTES) or b""]
    while blocks[-1] and not re.search(rb"\n|\r[^\r\n]", blocks[-1]) and len(blocks) < 100:
        blocks.append(stream.read(_BLOCK_BYTES) or b"")
    head = b"".join(blocks)
    if not ends_in_lone_cr(head):
        return Prefixed(head, stream)
    to_lf = bytes.maketrans(b"\r", b"\n")
    return Prefixed(head.translate(to_lf), lambda size: (stream.read(size) or b"").translate(to_lf))
