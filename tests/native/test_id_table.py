"""The hash table behind counts and vocabularies."""

from collections import Counter

import numpy as np
import pytest

from fleetfeed import _native


@pytest.mark.parametrize("expected_ids", [0, 3000])
@pytest.mark.parametrize(
    ("late_id", "late_amount"), [(5, 1), (2**32 + 5, 1), (-1, 1), (5, 2**32 - 1), (2**31, 2**40)]
)
def test_it_keeps_every_count_as_it_grows_and_outgrows_32_bits(expected_ids, late_id, late_amount):
    draw, table, counts = np.random.default_rng(0), _native.IdTable(expected_ids), Counter()
    some = np.concatenate([np.arange(3000), draw.integers(2**32, size=9000), [2**32 - 1]])
    asked = np.concatenate([some, some + 2**32, some << 32, ~some])
    for size in [0, 1, 63, 64, 65, 5000, 30_000]:
        ids, amounts = draw.choice(some, size), draw.integers(1, 4, size)
        if size == 5000:
            ids[[0, 1, 2500]], amounts[2500] = [0, 5, late_id], late_amount
        table.add(ids, amounts)
        table.add(ids, None)
        for each, amount in zip(ids.tolist(), amounts.tolist(), strict=True):
            counts[each] += amount + 1
        assert len(table) == len(counts)
        assert table.look_up(asked).tolist() == [counts[each] for each in asked.tolist()]
    for least in (1, 9):
        entries = zip(*(each.tolist() for each in table.entries(least)), strict=True)
        assert sorted(entries) == sorted(each for each in counts.items() if each[1] >= least)
