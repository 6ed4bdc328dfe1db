"""The kernels on both ends of a shuffle, without the network between them."""

import struct

import pytest
from samples import loaded, packed_rows, rows_of, shards, write_parts

from fleetfeed import _native
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns

ROWS = 90
ORDER = _native.Permutation(ROWS, 7, 0)


@pytest.fixture
def sample(tmp_path):
    paths, rows = write_parts(tmp_path, [ROWS])
    share = loaded(paths)._state.now.shard
    return (
        share.schema,
        _native.Outbox(share.rows.store, [0], ORDER, 2, None),
        shards(rows, 7, 0, 2),
    )


def inbox_for(sample, rank=0):
    schema, outbox, _ = sample
    return _native.Inbox(schema.native, ORDER, rank, [outbox.tallies[rank], (0, 0)], None)


def chunks_of(outbox, rank=0, max_rows=1, max_bytes=1 << 20, offset=0):
    return packed_rows(outbox, rank, max_rows, max_bytes, offset)


def finished_rows(sample, inbox):
    store = inbox.finish()
    return rows_of([Batch(sample[0], Columns.of(sample[0], store))])


def stage(sample, stream):
    inbox = inbox_for(sample)
    inbox.accept(0, 0, bytes(stream))
    return finished_rows(sample, inbox)


@pytest.mark.parametrize(
    ("max_rows", "max_bytes"), [(1, 999), (7, 999), (99, 200), (99, 5), (1, 1)]
)
@pytest.mark.parametrize("rank", [0, 1])
def test_rows_arrive_whole_however_they_are_cut_or_repeated(sample, rank, max_rows, max_bytes):
    _, outbox, expected = sample
    inbox, offset = inbox_for(sample, rank), 0
    for chunk in chunks_of(outbox, rank, max_rows, max_bytes):
        assert len(chunk) <= max_bytes
        inbox.accept(0, offset, chunk)
        inbox.accept(0, offset, chunk)
        offset += len(chunk)
    assert finished_rows(sample, inbox) == expected[rank]


@pytest.mark.parametrize("enough_bytes", [1, 1 << 20])
def test_a_rank_keeps_its_own_rows(sample, enough_bytes):
    _, outbox, expected = sample
    inbox, packer = inbox_for(sample), _native.Packer(outbox, 0, 0)
    while inbox.keep(packer, enough_bytes):
        pass
    assert finished_rows(sample, inbox) == expected[0]
    with pytest.raises(_native.InvalidRows, match="more came"):
        inbox.keep(_native.Packer(outbox, 0, 0), enough_bytes)


def test_a_chunk_holds_at_most_the_rows_asked_for(sample):
    rows = chunks_of(sample[1])
    assert len(rows) == ROWS // 2
    assert chunks_of(sample[1], max_rows=7) == [b"".join(rows[i : i + 7]) for i in range(0, 45, 7)]


def test_packing_resumes_at_any_offset(sample):
    stream = b"".join(chunks_of(sample[1]))
    for offset in [*range(150), len(stream)]:
        assert b"".join(chunks_of(sample[1], offset=offset)) == stream[offset:]


@pytest.mark.parametrize(
    ("at", "value", "words"),
    [
        (0, struct.pack("<Q", ROWS), "number is out of range"),
        (0, struct.pack("<Q", ORDER.positions(range(ROWS)).index(1)), "another rank's"),
        (8, b"\x00\x14" + struct.pack("<I", 0), "too short"),
        (8, b"\x0d\x04", "too short"),
        (8, b"\x00\x14" + struct.pack("<I", 2**31), "larger than what was announced"),
        (9, b"\x10", "impossible value widths"),
        (9, b"\x19", "impossible value widths"),
        (9, b"\x61", "impossible value widths"),
        (10, b"\xff", "contradicts its lengths"),
    ],
)
def test_an_invalid_row_is_refused(sample, at, value, words):
    stream = bytearray(b"".join(chunks_of(sample[1])))
    stream[at : at + len(value)] = value
    with pytest.raises(_native.InvalidRows, match=words):
        stage(sample, stream)


def test_right_totals_do_not_hide_a_repeated_instance(sample):
    first, second, *rest = chunks_of(sample[1])
    with pytest.raises(_native.InvalidRows, match="came twice"):
        stage(sample, b"".join([first, first[:8] + second[8:], *rest]))


def test_too_few_or_too_many_bytes_are_refused(sample):
    rows = chunks_of(sample[1])
    with pytest.raises(_native.InvalidRows, match="not those announced"):
        stage(sample, b"".join(rows[:-1]))
    with pytest.raises(_native.InvalidRows, match="more came"):
        stage(sample, b"".join([*rows, rows[0]]))
    with pytest.raises(_native.InvalidRows, match="chunk is missing"):
        inbox_for(sample).accept(0, len(rows[0]), rows[1])


def test_a_differing_repeat_spoils_the_inbox_for_good(sample):
    inbox, stream = inbox_for(sample), b"".join(chunks_of(sample[1]))
    inbox.accept(0, 0, stream)
    for action in lambda: inbox.accept(0, 0, b"\xff" + stream[1:]), inbox.finish:
        with pytest.raises(_native.InvalidRows, match="different contents"):
            action()
