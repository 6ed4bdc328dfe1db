"""`Chunk` messages, made and read without the copies of their rows that protobuf would make."""

from collections.abc import Generator
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.proto.peer_pb2 import Ask, Chunk, Heading

# In protobuf's encoding, a field of bytes is its tag, its size as a varint, and the bytes.
_ROWS_TAG = bytes([Chunk.ROWS_FIELD_NUMBER << 3 | 2])
_CHECKSUM_TAG = bytes([Chunk.CHECKSUM_FIELD_NUMBER << 3 | 1])  # Eight bytes follow it.
_MOST_SIZE_BYTES = 5


class Arrival(NamedTuple):
    heading: Heading
    offset: int
    rows: bytes | memoryview
    is_intact: bool


def encode(
    packer: _native.Packer, ask: Ask, max_rows: int, max_bytes: int
) -> Generator[tuple[bytes, int], None, None]:
    """The messages that answer an ask, at least one, each with the offset at which its rows end."""
    rows, size = packer.tally
    heading = Heading(ask=ask, rows=rows, bytes=size)
    while True:
        rest = Chunk(heading=heading, offset=packer.offset).SerializeToString() + _CHECKSUM_TAG
        yield packer.pack(max_rows, max_bytes, _ROWS_TAG, rest), packer.offset
        if packer.offset == size:
            return


def decode(message: bytes) -> Arrival:
    start, end = _span_of_leading_rows(message)
    rest = Chunk.FromString(message[end:])
    rows = rest.rows or memoryview(message)[start:end]
    is_intact = _native.xxh64(rows, rest.offset) == rest.checksum
    return Arrival(rest.heading, rest.offset, rows, is_intact)


def _span_of_leading_rows(message: bytes) -> tuple[int, int]:
    """Empty for any other message, which is left to protobuf to read or refuse."""
    if message.startswith(_ROWS_TAG):
        size = 0
        for index, byte in enumerate(message[1 : 1 + _MOST_SIZE_BYTES]):
            size |= (byte & 0x7F) << 7 * index
            if byte <= 0x7F:
                start = index + 2
                return (start, start + size) if start + size <= len(message) else (0, 0)
    return 0, 0
