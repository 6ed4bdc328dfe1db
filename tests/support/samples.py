"""Rows with unique contents, files that hold them, and datasets that read them."""

import math
import os
import random

import fleetfeed as ff
from fleetfeed import _native
from fleetfeed.proto.peer_pb2 import Ask
from fleetfeed.server.data import chunks

SLOTS = [
    ff.Slot("id", "int64", shape=[1]),
    ff.Slot("tags", "int64"),
    ff.Slot("dense", "float32", shape=[2]),
    ff.Slot("weights", "float32"),
]
NO_TEXT = {"parse_ins_id": False, "parse_content": False}


def make_rows(count, first=0):
    """Each is an instance id, a content field, and a list of values per slot."""
    return [_make_row(number) for number in range(first, first + count)]


def _make_row(number):
    draw = random.Random(number)
    bits = draw.choice([1, 20, 40, 63])
    tags = [draw.randrange(-(2**63) * (bits == 63), 2**bits) for _ in range(draw.randrange(5))]
    weights = [draw.randrange(1000) / 8 for _ in range(draw.randrange(3))]
    return [f"id-{number}", f"é{number % 7}", [number], tags, [number / 4, -1.5], weights]


def write_rows(path, rows):
    with open(path, "w", encoding="utf-8") as file:
        for ins_id, content, *slots in rows:
            tokens = [token for values in slots for token in (len(values), *values)]
            print(1, ins_id, 1, content, *tokens, file=file)
    return str(path)


def write_parts(folder, counts):
    """Files with these numbers of rows, and all the rows in file order."""
    paths, rows = [], []
    for index, count in enumerate(counts):
        part = make_rows(count, first=len(rows))
        paths.append(write_rows(folder / f"part-{index:03}.txt", part))
        rows += part
    return paths, rows


def in_messages_of(rows):
    """By gRPC, unless the test is of shared memory."""
    shares_memory = os.environ.get("FLEETFEED_TRANSPORT") == "auto"
    return {} if shares_memory else {"transport": "grpc", "fleet_send_batch_size": rows}


def dataset_of(paths, kind=ff.InMemoryDataset, **settings):
    dataset = kind()
    defaults = {"batch_size": 16, "use_var": SLOTS, "parse_ins_id": True, "parse_content": True}
    dataset.init(**{**defaults, **settings})
    dataset.set_filelist(paths)
    return dataset


def loaded(paths, **settings):
    dataset = dataset_of(paths, **settings)
    dataset.load_into_memory()
    return dataset


def load_text(folder, text, slots, **settings):
    path = folder / "data.txt"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return loaded([path], use_var=slots, **{**NO_TEXT, **settings})


def rows_of(batches):
    rows = []
    for batch in batches:
        columns = [texts for texts in (batch.ins_ids, batch.contents) if texts is not None]
        for values in batch.values():
            if isinstance(values, ff.Ragged):
                columns.append(values.tolist())
            else:
                columns.append(values.reshape(len(values), math.prod(values.shape[1:])).tolist())
        rows += map(list, zip(*columns, strict=True))
    return rows


def packed_rows(outbox, rank, max_rows, max_bytes=1 << 20, offset=0):
    """The rows of each message that would go to that rank."""
    packer = _native.Packer(outbox, rank, offset)
    messages = chunks.encode(packer, Ask(offset=offset), max_rows, max_bytes)
    return [bytes(rows) for message, _ in messages if (rows := chunks.decode(message).rows)]


def global_order(rows, seed, epoch):
    positions = _native.Permutation(len(rows), seed, epoch).positions(range(len(rows)))
    return [row for _, row in sorted(zip(positions, rows, strict=True))]


def shards(rows, seed, epoch, world_size):
    order = global_order(rows, seed, epoch)
    return [order[rank::world_size] for rank in range(world_size)]


def read_ahead(monkeypatch, size):
    """Sets how many bytes of rows each thread of a stream may be ahead."""
    monkeypatch.setattr("fleetfeed.dataset.loading.stream._BYTES_AHEAD_PER_THREAD", size)
