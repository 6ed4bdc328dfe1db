"""`Chunk` messages, made and read without the copies of their rows that protobuf would make."""

from collections.abc import Iterator
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.proto.common_pb2 import Envelope
from fleetfeed.proto.peer_pb2 import Chunk

# In protobuf's encoding, a field of bytes is its tag, its size as a varint, and the bytes.
_ROWS_TAG = bytes([Chunk.ROWS_FIELD_NUMBER << 3 | 2])
_CHECKSUM_TAG = bytes([Chunk.CHECKSUM_FIELD_NUMBER << 3 | 1])  # Eight bytes follow it.
_MOST_SIZE_BYTES = 5


class Arrival(NamedTuple):
    envelope: Envelope
    offset: int
    rows: bytes | memoryview
    is_intact: bool


def encode(
    packer: _native.Packer, envelope: Envelope, offset: int, max_rows: int, max_bytes: int
) -> Iterator[tuple[bytes, int]]:
    """The messages of a stream from `offset` on, each with the offset at which its rows end."""
    while True:
        rest = Chunk(envelope=envelope, offset=offset).SerializeToString() + _CHECKSUM_TAG
        message, size = packer.pack(max_rows, max_bytes, _ROWS_TAG, rest, offset)
        if not size:
            return
        offset += size
        yield message, offset


def decode(message: bytes) -> Arrival:
    start, end = _span_of_leading_rows(message)
    rest = Chunk.FromString(message[end:])
    rows = rest.rows or memoryview(message)[start:end]
    is_intact = _native.xxh64(rows, rest.offset) == rest.checksum
    return Arrival(rest.envelope, rest.offset, rows, is_intact)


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
