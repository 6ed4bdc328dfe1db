"""Random tables to join, and what pandas makes of them."""

import random
from typing import NamedTuple

import pandas as pd
from click_log import rows_in

import fleetfeed as ff

KEYS = {
    "id": {"dtype": "int64", "shape": []},
    "optional": {"dtype": "int64"},
    "bucketed": {"dtype": "int64", "shape": [1], "buckets": 3},
    "hashed": {"dtype": "int64", "shape": [], "hashed": True},
    "time": {"dtype": "time", "shape": [], "unit": "ms"},
    "word": {"dtype": "string", "shape": []},
    "optional_word": {"dtype": "string"},
}
# With each, the default that it gets on the right side.
VALUES = [
    ({"dtype": "int64", "shape": []}, -1),
    ({"dtype": "int64", "shape": [11]}, 7),
    ({"dtype": "int64", "shape": [], "hashed": True, "buckets": 1000}, "none"),
    ({"dtype": "int64"}, None),
    ({"dtype": "int64"}, [4, 5]),
    ({"dtype": "float32", "shape": []}, 0.5),
    ({"dtype": "float32", "shape": [3]}, [1, 2, 3]),
    ({"dtype": "float32", "shape": [15]}, 0),
    ({"dtype": "float32"}, None),
    ({"dtype": "time", "shape": [], "unit": "s"}, "2020-02-02"),
    ({"dtype": "string", "shape": []}, "unknown"),
    ({"dtype": "string"}, None),
]


class Table(NamedTuple):
    slots: list
    rows: list  # Of cells, by slot.

    def part(self, first, end):
        return Table(self.slots, self.rows[first:end])

    def dataset(self, **settings):
        dataset = ff.InMemoryDataset()
        dataset.init(**{"batch_size": 64, "use_var": self.slots, **settings})
        dataset.set_data({slot.name: [row[slot.name] for row in self.rows] for slot in self.slots})
        dataset.load_into_memory()
        return dataset

    def batched(self):
        return rows_in(self.dataset())


def draw_tables(draw: random.Random, left_rows, right_rows, has_repeats):
    """The two sides, and the names of the key. A third of the left rows have one key."""
    on = draw.sample(list(KEYS), draw.choice([1, 1, 2]))
    known = list(range(1, 2 * right_rows + 2))
    wanted = [draw.choice([1, draw.choice(known), draw.choice(known)]) for _ in range(left_rows)]
    given = (draw.choices if has_repeats else draw.sample)(known, k=right_rows)
    return _table(draw, "left", on, wanted), _table(draw, "right", on, given), on


def merged(left, right, on, keep):
    """The joined table, in which a row without a match has missing cells."""

    def frame(table):
        columns = {slot.name: [row[slot.name] for row in table.rows] for slot in table.slots}
        return pd.DataFrame(columns, dtype=object)

    known = frame(right).dropna(subset=on)
    known = known.drop_duplicates(on, keep=keep) if keep else known
    both = frame(left).merge(known, "left", on, validate="many_to_one")
    rows = both.where(both.notna(), None).to_dict("records")
    return Table(left.slots + [slot for slot in right.slots if slot.name not in on], rows)


def _table(draw, side, on, keys):
    slots = [ff.Slot(name, **KEYS[name]) for name in on]
    for number, (kind, default) in enumerate(draw.choices(VALUES, k=draw.choice([1, 2, 4, 12]))):
        slots.append(ff.Slot(f"{side}{number}", **kind, default=default))
    draw.shuffle(slots)
    most_items = draw.choice([1, 1, 3, 300])

    def cell(slot, key):
        if slot.name in on:
            return _key_cell(draw, slot, key, is_second=slot.name != on[0])
        if slot.shape == ():
            return _value(draw, slot)
        count = slot.shape[0] if slot.shape else draw.choice([0, 1, 1, 1, min(3, most_items)])
        count = most_items if slot.shape is None and draw.random() < 0.02 else count
        return [_value(draw, slot) for _ in range(count)]

    return Table(slots, [{slot.name: cell(slot, key) for slot in slots} for key in keys])


def _key_cell(draw, slot, key, is_second):
    """A second part of the key now and then differs where the first does not."""
    key = key % 3 + (draw.random() < 0.2) if is_second else key
    if slot.shape is None and draw.random() < 0.1:
        return None
    if slot.hashed or slot.dtype == "string":
        return "é" * (key % 5) + f"k{key}"
    return key if slot.dtype == "time" else (key << key % 48) + key * 2**48 * (key % 2) - 9


def _value(draw, slot):
    if slot.hashed or slot.dtype == "string":
        return "w" * draw.choice([1, 2, 40]) + str(draw.randrange(99))
    if slot.dtype == "float32":
        return draw.choice([0.0, 1.0, 300.0, draw.randrange(-99, 10**6) / 4])
    return draw.randrange(2 ** draw.choice([1, 7, 20, 30 if slot.dtype == "time" else 63]))
