"""The shortcuts for chunks agree with protobuf."""

import random
import struct

import pytest
import xxhash
from google.protobuf.message import DecodeError
from samples import load_text

import fleetfeed as ff
from fleetfeed import _native
from fleetfeed.proto.common_pb2 import Envelope
from fleetfeed.proto.peer_pb2 import Ask, Chunk, Heading
from fleetfeed.server.data import chunks

ASK = Ask(envelope=Envelope(job="job", sender=3, recipient=1, call=9))


def chunk_of(rows, offset, size):
    checksum = xxhash.xxh64_intdigest(rows, offset)
    return Chunk(
        rows=rows, offset=offset, checksum=checksum, heading=Heading(ask=ASK, rows=1, bytes=size)
    )


@pytest.mark.parametrize("size", [1, 127, 128, 16383, 16384, 1 << 20])
def test_protobuf_reads_the_chunks_that_are_made_without_it(tmp_path, size):
    ids = [2**62 + 977 * number for number in range(size // 4 + 1)]
    text = f"{len(ids)} {' '.join(map(str, ids))}"
    store = load_text(tmp_path, text, [ff.Slot("ids", "int64")])._state.now.shard.rows.store
    outbox = _native.Outbox(store, [0], _native.Permutation(1, 0, 0), 1, None)
    stream = b""
    for message, end in chunks.encode(_native.Packer(outbox, 0, 0), ASK, 1, size):
        chunk = Chunk.FromString(message)
        assert chunk == chunk_of(chunk.rows, len(stream), store.bytes)
        assert chunks.decode(message) == (chunk.heading, len(stream), chunk.rows, True)
        stream += chunk.rows
        assert len(stream) == end
    assert stream.endswith(struct.pack(f"<{len(ids)}Q", *ids))


def test_any_message_is_read_or_refused_as_protobuf_would():
    draw, whole = random.Random(0), chunk_of(b"r" * 130, 5, 135).SerializeToString()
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
            assert chunks.decode(message) == (chunk.heading, chunk.offset, chunk.rows, is_intact)
