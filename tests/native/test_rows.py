"""Every form of packed row gives back the bits that went in."""

import random
import struct

import numpy as np
import pytest
import reference
from samples import NO_TEXT, loaded

import fleetfeed as ff
from fleetfeed import _native

# Floats are given by their bits, which no conversion can alter.
COUNTS = np.float32([0, 0, 1, 2, 127, 128, 255, 256, 257, 32768, 65535]).view(np.uint32).tolist()
NEAR_COUNTS = [-0.0, -1, 0.5, 255.5, 65535.5, 65536, 65537, 2**24, 2**31, -(2**31), 2**32, 1e30]
SUBNORMALS_AND_NANS = [1, 0x100, 0x80000001, 0x7F800000, 0x7F800001, 0x7FC00000, 0xFFFFFFFF]
OTHER_FLOATS = np.float32(NEAR_COUNTS).view(np.uint32).tolist() + SUBNORMALS_AND_NANS

# Each slot's type and width, which is 0 if it is ragged.
LABEL, IDS, FLOATS = ("int64", 1), ("int64", 0), ("float32", 0)
SHAPES = {
    "criteo": [LABEL, ("float32", 13), *[IDS] * 26],
    "one id": [IDS],
    "too few floats for codes": [("float32", 3)],
    "only floats": [("float32", 4)],
    "the most cells": [*[IDS] * 30, ("int64", 4), *[IDS] * 30],
    "mixed": [IDS, ("float32", 3), ("int64", 2), IDS, ("float32", 1), LABEL, IDS, ("float32", 5)],
    "the most codes and bits": [("float32", 32), *[IDS] * 64],
    "too many for a word": [("float32", 33), *[IDS] * 65],
    "many dense ids": [("int64", 70), IDS, ("float32", 8)],
    "ragged floats": [("float32", 4), FLOATS, IDS, LABEL],
}


def draw_row(draw, shape, lengths, id_bytes):
    floats = draw.choice([COUNTS, COUNTS * 9 + OTHER_FLOATS, OTHER_FLOATS, [0]])
    bits = 8 * draw.choice(id_bytes)
    ids = [0, 1, 2 ** (bits - 8), 2**bits - 1, *(draw.getrandbits(bits) for _ in range(9))]
    return [
        draw.choices(ids if dtype == "int64" else floats, k=width or draw.choice(lengths))
        for dtype, width in shape
    ]


def draw_rows(shape):
    """Kernels take a tile of rows at a time, so there are runs of like rows and of unlike ones."""
    draw, rows = random.Random(str(shape)), []
    ones, bits, lists = [1], [0, 1, 1], [0, 1, 2, 9]
    for forms in [ones], [ones, bits], [[0]], [lists], [ones, bits, lists]:
        for id_bytes in [1, 2, 3, 4], range(1, 9):
            rows += [draw_row(draw, shape, draw.choice(forms), id_bytes) for _ in range(35)]
    return [*rows, draw_row(draw, shape, [256], [2]), *rows[:40]]


def load_rows(folder, shape, rows, **settings):
    codes = ["Q" if dtype == "int64" else "I" for dtype, _ in shape]
    with open(path := folder / "rows.bin", "wb") as file:
        for row in rows:
            for code, values in zip(codes, row, strict=True):
                file.write(struct.pack(f"<H{len(values)}{code}", len(values), *values))
    slots = [ff.Slot(f"s{i}", t, [width] if width else None) for i, (t, width) in enumerate(shape)]
    feed = "MultiSlotFileInstantDataFeed"
    return loaded([path], use_var=slots, data_feed_type=feed, **NO_TEXT, **settings)


def bits_of(batches):
    def column(slot):
        if isinstance(slot, ff.Ragged):
            return ff.Ragged(column_bits(slot.values), slot.offsets).tolist()
        return column_bits(slot).tolist()

    def column_bits(values):
        return values.view(f"u{values.itemsize}")

    return [list(row) for b in batches for row in zip(*map(column, b.values()), strict=True)]


def store_of(dataset):
    return dataset._state.now.shard.rows.store


@pytest.mark.parametrize("shape", SHAPES.values(), ids=list(SHAPES))
def test_batches_and_checksums_have_the_bits_that_were_packed(tmp_path, shape):
    rows = draw_rows(shape)
    dataset = load_rows(tmp_path, shape, rows)
    for batch_size in 5, 67, 210, len(rows):
        dataset.update_settings(batch_size=batch_size)
        assert bits_of(dataset) == rows
    assert f"{_native.checksum(store_of(dataset), [0]):016x}" == reference.checksum(rows)


@pytest.mark.parametrize("shape", SHAPES.values(), ids=list(SHAPES))
def test_every_form_passes_the_checks_of_a_recipient(tmp_path, shape):
    dataset = load_rows(tmp_path, shape, draw_rows(shape))
    store, schema = store_of(dataset), dataset._state.now.shard.schema.native
    order = _native.Permutation(len(store), 7, 0)
    outbox = _native.Outbox(store, [0], order, 1, None)
    inbox = _native.Inbox(schema, order, 0, outbox.tallies, None)
    packer = _native.Packer(outbox, 0, 0)
    while inbox.keep(packer, 1 << 20):
        pass
    assert _native.checksum(inbox.finish(), [0]) == _native.checksum(store, [0])


@pytest.mark.parametrize(
    ("count", "size"), [(1, 15), (3, 17), (4, 14), (245, 255), (246, 260), (247, 261)]
)
def test_a_size_takes_one_byte_where_it_can(tmp_path, count, size):
    rows = [[[number] * count] for number in range(3)]
    dataset = load_rows(tmp_path, [("int64", count)], rows)
    assert (store_of(dataset).bytes, bits_of(dataset)) == (3 * size, rows)


def test_missing_ids_and_small_counts_take_little_room(tmp_path):
    counts = np.float32([0] * 4 + [255] * 7 + [256, -1]).view(np.uint32).tolist()
    row = [[1], counts, *[[2**32 - 1]] * 23, *[[]] * 3]
    header, lengths, codes, ids, floats = 10, 4, 4, 24 * 4, 7 + 2 + 4
    dataset = load_rows(tmp_path, SHAPES["criteo"], [row])
    assert store_of(dataset).bytes == header + lengths + codes + ids + floats
