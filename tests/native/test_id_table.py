"""The hash table behind counts and vocabularies."""

from collections import Counter
from itertools import chain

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


@pytest.mark.parametrize("size", [0, 3, 6000])
def test_an_id_is_in_one_section_and_stays_there_as_the_table_grows(size):
    draw, table = np.random.default_rng(size), _native.IdTable(0)
    ids = draw.permutation(3 * size) * 7919

    def sections(count):
        return [table.entries(1, number, count)[0].tolist() for number in range(count)]

    table.add(ids[:size], None)
    before = {count: sections(count) for count in (2, 7, 256)}
    table.add(np.append(ids[size:], -1), None)
    for count, earlier in before.items():
        assert sorted(chain(*earlier)) == sorted(ids[:size])
        later = sections(count)
        assert sorted(chain(*later)) == [-1, *sorted(ids)]
        assert all(set(old) <= set(new) for old, new in zip(earlier, later, strict=True))


def test_a_table_that_may_not_grow_hands_over_every_count():
    table, counts = _native.IdTable(100), Counter()
    memory = table.memory

    def drain(full):
        counts.update(dict(zip(*(each.tolist() for each in full.entries(1)), strict=True)))
        full.clear()

    ids = np.append(np.arange(3000) % 700, -np.arange(3000) % 2**40)
    table.add(ids, None, drain)
    assert (table.memory, table.is_wide) == (memory, True)
    drain(table)
    assert counts == Counter(ids.tolist())


@pytest.mark.parametrize("limit", [0, 1, 900, 2**60])
def test_a_ranking_keeps_the_most_frequent_and_then_the_least_unsigned(limit):
    draw, ranking = np.random.default_rng(0), _native.Ranking(limit)
    ids, counts = draw.permutation(9000) - 4500, draw.choice([1, 2, 3, 2**40], 9000)
    for some in np.array_split(np.arange(9000), 4):
        ranking.add(ids[some], counts[some])
    ranking.sort()
    best = np.lexsort([ids.view(np.uint64), -counts])[:limit]
    popped = np.hstack([ranking.pop(500), ranking.pop(10**6)])
    assert np.array_equal(popped, [ids[best], counts[best]])
