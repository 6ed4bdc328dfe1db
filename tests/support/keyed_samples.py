"""Rows with keys, and what a keyed shuffle must make of them."""

import random
import struct
from collections import defaultdict

import xxhash
from reference import position
from samples import write_rows


def draw_fragments(seed, keys=300):
    draw = random.Random(seed)

    def sparse(value):
        return draw.choices([[], [0], [value], [0, value]], [4, 4, 2, 1])[0]

    rows = [
        [
            f"kéy-{key}" * (1 + key % 9),
            f"text-{draw.random()}",
            [draw.choice([0, key])],
            sparse(draw.randrange(-(2**63), 2**63)),
            [0.0, draw.choice([0.0, 2**-21, draw.randrange(99) / 4])],
            sparse(0.5 + key),
        ]
        for key in range(keys)
        for _ in range(draw.choice([1, 2, 2, 2, 3]))
    ]
    draw.shuffle(rows)
    return rows


def merged(rows, size):
    """The merged rows by number, and the keys dropped by reason."""
    groups, kept, dropped = defaultdict(list), {}, defaultdict(list)
    for number, row in enumerate(rows):
        groups[row[0]].append(number)
    for key, numbers in groups.items():
        _, contents, ids, tags, dense, weights = zip(*(rows[n] for n in numbers), strict=True)
        if size != "any" and len(numbers) != size:
            dropped["group_size"].append(key)
        elif any(sum(v not in ([], [0]) for v in slot) > 1 for slot in (tags, weights)):
            dropped["slot_conflict"].append(key)
        else:
            slots = [last_set(ids), present(tags), last_set(dense), present(weights)]
            kept[numbers[0]] = [key, contents[0], *slots]
    return kept, dropped


def last_set(values):
    return next((v for v in reversed(values) if max(map(abs, v)) >= 1e-6), values[0])


def present(values):
    return max(values, key=lambda v: (v not in ([], [0]), len(v)))


def rank_of(key, world_size):
    data = key.encode() if isinstance(key, str) else struct.pack("<q", key)
    return xxhash.xxh64_intdigest(data) % world_size


def dealt(rows_by_number, key_of, numbers, epoch, world_size):
    order = sorted(rows_by_number, key=lambda number: position(number, numbers, 7, epoch))
    rows = [rows_by_number[number] for number in order]
    return [
        [r for r in rows if rank_of(key_of(r), world_size) == rank] for rank in range(world_size)
    ]


def write_in_three(folder, rows):
    cuts = [0, len(rows) // 8, len(rows) // 2, len(rows)]
    return [write_rows(folder / f"part-{i}", rows[cuts[i] : cuts[i + 1]]) for i in range(3)]
