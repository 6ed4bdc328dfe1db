"""Turns Criteo's Kaggle CSV (Id, Label, I1-I13, C1-C26) into MultiSlot text."""

import math
from collections.abc import Iterator
from typing import Any

import fleetfeed as ff


class CriteoGenerator(ff.MultiSlotDataGenerator):
    def generate_sample(self, line: str) -> Iterator[list[tuple[str, Any]]]:
        row_id, label, *cells = line.rstrip("\r\n").split(",")
        if len(cells) != 39:
            raise ValueError(f"expected 41 cells, found {len(cells) + 2}")
        if row_id == "Id":
            return
        counts, categories = cells[:13], cells[13:]
        yield [
            ("ins_id", [int(row_id)]),
            ("label", [int(label)]),
            # Like a logarithm, but some of the counts are negative.
            ("dense", [math.asinh(int(cell or 0)) for cell in counts]),
            *((f"C{i}", [int(cell, 16)] if cell else []) for i, cell in enumerate(categories, 1)),
        ]


if __name__ == "__main__":
    CriteoGenerator().run_from_stdin()
