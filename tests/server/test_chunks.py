"""The shortcuts for chunks agree with protobuf."""

import random

import pytest
import xxhash
from google.protobuf.message import DecodeError

from fleetfeed.proto.common_pb2 import Envelope
from fleetfeed.proto.peer_pb2 import Chunk
from fleetfeed.server.data import chunks

ENVELOPE = Envelope(job="job", sender=3, recipient=1, call=9)


def chunk_of(rows, offset):
    checksum = xxhash.xxh64_intdigest(rows, offset)
    return Chunk(rows=rows, offset=offset, checksum=checksum, envelope=ENVELOPE)


@pytest.mark.parametrize("offset", [0, 2**40])
@pytest.mark.parametrize("size", [1, 127, 128, 16383, 16384, 1 << 20, 1 << 21])
def test_a_chunk_has_the_bytes_that_protobuf_gives(size, offset):
    rows = random.Random(size).randbytes(size)
    message = chunks.encode(ENVELOPE, offset, rows)
    assert message == chunk_of(rows, offset).SerializeToString()
    assert chunks.decode(message) == (ENVELOPE, offset, rows, True)


def test_any_message_is_read_or_refused_as_protobuf_would():
    draw, whole = random.Random(0), chunk_of(b"r" * 130, 5).SerializeToString()
    messages = [whole[:end] for end in range(len(whole))] + [whole[133:] + whole[:133]]
    for at in [*range(4), *range(130, len(whole))] * 20:
        messages.append(whole[:at] + draw.randbytes(1) + whole[at + 1 :])
    for message in messages:
        try:
            chunk = Chunk.FromString(message)
        except DecodeError:
            with pytest.raises(DecodeError):
                chunks.decode(message)
        else:
            is_intact = chunk.checksum == xxhash.xxh64_intdigest(chunk.rows, chunk.offset)
            assert chunks.decode(message) == (chunk.envelope, chunk.offset, chunk.rows, is_intact)
