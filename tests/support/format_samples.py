"""The same rows in each text format."""

import random
import struct

import google_crc32c
import numpy as np
import pyarrow as pa
import xxhash
from samples import NO_TEXT, loaded, rows_of

import fleetfeed as ff
from fleetfeed.proto.example_pb2 import Example

SLOTS = [
    ff.Slot("label", "int64", [1]),
    ff.Slot("dense", "float32", [13], columns=[f"I{i}" for i in range(1, 14)]),
    *(ff.Slot(f"C{i}", "int64") for i in range(1, 27)),
]
NAMES = ["label", *(f"I{i}" for i in range(1, 14)), *(f"C{i}" for i in range(1, 27))]
TEXT_FORMATS = ["multislot", "slot:value", "value:slot", "criteo", "criteo.csv", "csv"]


def draw_rows(count, seed=0):
    draw = random.Random(seed)
    return [
        [
            [draw.randrange(2)],
            [float(draw.randrange(-3, 5000)) for _ in range(13)],
            *([draw.getrandbits(32)] if draw.random() < 0.8 else [] for _ in range(26)),
        ]
        for _ in range(count)
    ]


def lines_of(rows, kind):
    if kind == "multislot":
        return [" ".join(f"{len(v)} {' '.join(map(str, v))}".strip() for v in row) for row in rows]
    table = [[str(row[0][0]), *(str(int(v)) for v in row[1])] for row in rows]
    for cells, row in zip(table, rows, strict=True):
        cells += [format(v[0], "08x" if "criteo" in kind else "d") if v else "" for v in row[2:]]
    if ":" in kind:
        form = "{0}:{1}" if kind == "slot:value" else "{1}:{0}"
        pairs = (zip(NAMES, cells, strict=True) for cells in table)
        return [" ".join(form.format(n, cell) for n, cell in each if cell) for each in pairs]
    if kind == "criteo":
        return ["\t".join(cells) for cells in table]
    return [",".join(cells) for cells in [NAMES, *table]]


def text_of(rows, kind):
    return "".join(f"{line}\n" for line in lines_of(rows, kind))


def settings_for(kind, **settings):
    return {"data_format": kind.removesuffix(".csv"), "use_var": SLOTS, **NO_TEXT, **settings}


def read(path, data, kind, **settings):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return rows_of(loaded([path], **settings_for(kind, **settings)))


def hashes(*words):
    encoded = (word if isinstance(word, bytes) else str(word).encode() for word in words)
    unsigned = list(map(xxhash.xxh64_intdigest, encoded))
    return np.array(unsigned, np.uint64).view(np.int64).tolist()


def tfrecord_of(payloads):
    def with_checksum(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return b"".join(with_checksum(struct.pack("<Q", len(p))) + with_checksum(p) for p in payloads)


def example_of(**lists):
    example = Example()
    for name, values in lists.items():
        feature = example.features.by_name[name]
        if values and isinstance(values[0], str):
            feature.strings.values.extend(value.encode() for value in values)
        elif values:
            (feature.floats if isinstance(values[0], float) else feature.integers).values.extend(
                values
            )
    return example.SerializeToString()


def as_float32(text):
    return float(np.float32(text or 0))


def table_of(rows):
    ins_ids, contents, ids, tags, dense, weights = zip(*rows, strict=True)
    return pa.table(
        {
            "content": pa.array(contents).dictionary_encode(),
            "ID": pa.array([each[0] for each in ids], pa.uint32()),
            "ins_id": ins_ids,
            "tags": pa.array([each or None for each in tags], pa.large_list(pa.int64())),
            "when": pa.array(range(len(rows)), pa.timestamp("s")),
            "dense": pa.array(dense, pa.list_(pa.float32(), 2)),
            "weights": pa.array(weights, pa.list_(pa.float64())),
        }
    )


DESCRIPTOR = """# A comment.
name: "MultiSlotDataFeed"
batch_size: 2
multi_slot_desc {
  slots { name: "first" type: "uint64" }
  slots { name: "words" type: "uint64" is_dense: false is_used: false }
  slots { name: "middle" type: "float" }
  slots { name: "pair" type: "float" shape: -1 shape: 2 }
  slots { name: "label" type: "uint64" is_used: true }
  slots { name: "last" type: "uint64" }
}
graph_config { walk_len: 3 }
"""
