"""What selections hold, however they are stacked."""

import gc
import os
import weakref

import numpy as np
import pytest
from spill_files import spill_files

import fleetfeed as ff
from fleetfeed import col
from fleetfeed.dataset.store import sharing
from fleetfeed.dataset.store.budget import Budget

SLOTS = [ff.Slot("n", "int64", []), ff.Slot("x", "float32", [40])]
ROWS = 1000


def rows_from(first, count=ROWS, **settings):
    numbers = np.arange(first, first + count)
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=1 << 16, use_var=SLOTS, **settings)
    dataset.set_data({"n": numbers, "x": np.repeat(numbers[:, None], 40, 1).astype(np.float32)})
    dataset.load_into_memory()
    return dataset


def numbers_in(dataset):
    (batch,) = dataset
    assert (batch["x"] == batch["n"][:, None]).all()
    return batch["n"].tolist()


def held(dataset):
    return dataset._state.memory


def shuffled(dataset):
    dataset.global_shuffle(seed=1, epoch=0)
    return numbers_in(dataset)


def like_a_file_of(numbers):
    """The order in which a shuffle must give them."""
    return [numbers[place] for place in shuffled(rows_from(0, len(numbers)))]


def test_splitting_and_joining_again_and_again_adds_nothing():
    dataset, sizes = rows_from(0), set()
    for seed in range(30):
        parts = dataset.split([0.2] * 5, seed=seed, by="n" if seed % 2 else None)
        expected = [number for part in parts for number in numbers_in(part)]
        dataset = ff.concat(parts)
        sizes.add(held(dataset))
    assert len(sizes) == 1
    assert not dataset._state.now.key_ranges
    assert numbers_in(dataset) == expected
    assert shuffled(dataset) == like_a_file_of(expected)


@pytest.mark.parametrize(
    "is_kept",
    [
        lambda batch, day: batch["n"] >= (day - 2) * ROWS,
        lambda batch, day: batch["n"] * 2654435761 >> day % 20 & 3 != 0,
    ],
    ids=["by age", "here and there"],
)
def test_a_rolling_window_holds_about_its_live_rows(is_kept):
    window, expected = rows_from(0), np.arange(ROWS)
    row_bytes = held(window) / ROWS
    for day in range(1, 60):
        kept = window.filter(lambda batch, day=day: is_kept(batch, day))
        window = ff.concat([kept, rows_from(day * ROWS)])
        window.global_shuffle()
        expected = expected[is_kept({"n": expected}, day)]
        expected = np.append(expected, np.arange(ROWS) + day * ROWS)
        assert held(window) < 1.7 * row_bytes * len(expected)
    assert shuffled(window) == like_a_file_of(expected.tolist())


def test_a_selection_counts_what_it_keeps_alive_and_a_sparse_one_keeps_nothing():
    source = rows_from(0)
    half, few = (source.filter(col("n") % step == 0) for step in (2, 50))
    assert held(half) > 0.95 * held(source)
    assert held(few) < 0.03 * held(source)
    assert shuffled(few) == like_a_file_of(range(0, ROWS, 50))


def test_a_sparse_selection_shares_if_its_copy_would_not_fit(monkeypatch):
    source = rows_from(0)
    monkeypatch.setattr(Budget, "free_memory", lambda _: 4000)
    few = source.filter(col("n") % 10 == 0)
    assert held(few) > 0.9 * held(source)
    assert numbers_in(few) == list(range(0, ROWS, 10))


@pytest.mark.parametrize(
    "select",
    [
        lambda days: ff.concat(days),
        lambda days: ff.concat([days[0], days[0]]),
        lambda days: days[0].downsample(0.9, weight="weight"),
    ],
    ids=["joined", "repeated", "weighted"],
)
def test_a_selection_past_the_limit_is_refused_or_spilled(tmp_path, select):
    days = [rows_from(day * ROWS) for day in range(2)]
    expected, limit = select(days).to_arrow(), int(1.5 * held(days[0]))
    days[0].update_settings(memory_limit=limit)
    message = rf"would need \d+ more bytes of memory, and memory_limit={limit} leaves.*spill_dir"
    with pytest.raises(ff.DataError, match=message):
        select(days)
    days[0].update_settings(spill_dir=tmp_path)
    on_disk = select(days)
    assert len(spill_files(tmp_path)) == 1
    assert on_disk.to_arrow() == expected


def test_a_filter_that_lacks_memory_for_its_groups_says_so():
    source = rows_from(0)
    source.update_settings(group_by="n", order_by="n", memory_limit=held(source) + 32 * ROWS)
    with pytest.raises(ff.FleetFeedError, match=r"memory for forming the groups.*spill_dir"):
        source.filter(ff.later_rows() == 0)


def test_whatever_a_load_took_in_can_be_split():
    source = rows_from(0)
    source.update_settings(memory_limit=held(source) + 8 * ROWS)
    assert numbers_in(source.split([1, 0])[0]) == list(range(ROWS))


def test_a_growing_join_keeps_few_memory_files_open():
    seen, before = rows_from(0, 5), len(os.listdir("/proc/self/fd"))
    for day in range(1, 150):
        sharing.seal((today := rows_from(5 * day, 5))._state.now.shard.rows.store)
        seen = ff.concat([seen, today])
    assert len(os.listdir("/proc/self/fd")) < before + 70
    assert shuffled(seen) == like_a_file_of(range(750))


def test_a_days_table_is_freed_with_its_dataset_and_without_a_collection():
    dataset, numbers = rows_from(0), np.arange(10)
    table = weakref.ref(numbers)
    gc.disable()
    try:
        dataset.set_data({"n": numbers, "x": np.ones((10, 40))})
        dataset.load_into_memory()
        del dataset, numbers
        assert table() is None
    finally:
        gc.enable()


def test_a_join_whose_live_rows_fit_is_not_refused_for_the_dead_ones():
    kept, today = rows_from(0).filter(col("n") % 4 > 0), rows_from(ROWS)
    kept.update_settings(memory_limit=int(1.9 * held(today)))
    expected = [number for number in range(2 * ROWS) if number % 4 or number >= ROWS]
    assert shuffled(ff.concat([kept, today])) == like_a_file_of(expected)
