"""Splits, filters, samples and concatenations against lists of rows."""

import gc
import os
import struct
from functools import cache

import pytest
from click_log import SLOTS, draw_rows, every_setup, log_dataset, rows_in, run_in, write_log
from loader_runs import by_number
from reference import position
from samples import shards
from spill_files import spill_files

import fleetfeed as ff
from fleetfeed import _native, col

ROWS = draw_rows()
SELECTION = 3  # The purpose in docs/order.md.


def split(rows, end, seed):
    is_first = [
        position(n, len(rows), seed, 0, SELECTION) < round(end * len(rows))
        for n in range(len(rows))
    ]
    return [
        [row for row, first in zip(rows, is_first, strict=True) if first == side]
        for side in (True, False)
    ]


def sampled(rows, rate, seed):
    def is_kept(number):
        return position(number, len(rows), seed, 1, SELECTION) < round(rate * len(rows))

    return [
        row | {"weight": row.get("weight", 1) / (1 if row["label"] else rate)}
        for number, row in enumerate(rows)
        if row["label"] or is_kept(number)
    ]


@cache
def expected_selections():
    train, valid = split(ROWS, 0.9, seed=1)
    recent = [row for row in train if row["time"] >= 0]
    small = sampled(recent, 0.25, seed=1)
    return {
        "train": train,
        "valid": valid,
        "users": [r for r in ROWS if _native.xxh64(struct.pack("<q", r["user"]), 5) < 2**63],
        "recent": recent,
        "tagged": [row for row in ROWS if len(row["tags"]) > 2],
        "none": [],
        "small": small,
        "smaller": sampled(small, 0.5, seed=2),
        "mixed": [row | {"weight": 1} for row in valid] + small,
        "reunited": valid + train,
        "repeated": recent + ROWS + recent,
    }


def select_in_every_way(folder, options, shuffles_first):
    fleet = ff.init()
    dataset = log_dataset(folder, fleet, **options)
    if shuffles_first:
        dataset.global_shuffle(fleet)
    train, valid = dataset.split([0.9, 0.1], fleet, seed=1)
    recent = train.filter(col("time") >= 0, fleet)
    small = recent.downsample(0.25, col("label") == 0, fleet, seed=1, weight="weight")
    selections = {
        "train": train,
        "valid": valid,
        "users": dataset.split([0.5, 0.5], fleet, seed=5, by="user")[0],
        "recent": recent,
        "tagged": dataset.filter(lambda batch: batch["tags"].lengths > 2, fleet),
        "none": dataset.filter(col("n") < 0, fleet),
        "small": small,
        "smaller": small.downsample(0.5, col("label") == 0, fleet, seed=2, weight="weight"),
        "mixed": ff.concat([valid, small], fleet),
        "reunited": ff.concat([valid, train], fleet),
        "repeated": ff.concat([recent, dataset, recent], fleet),
    }
    dataset.release_memory()
    gc.collect()
    results = {}
    for name, selection in selections.items():
        before = rows_in(selection)
        selection.global_shuffle(fleet, seed=7)
        selection.global_shuffle(fleet)
        results[name] = before, rows_in(selection), selection.state_dict()["basis"]["checksum"]
    return results


@pytest.fixture(scope="module")
def plain_checksums(tmp_path_factory):
    """A selection's state is that of a plain dataset with its rows."""
    checksums = {}
    for name, rows in expected_selections().items():
        slots = SLOTS + [ff.Slot("weight", "float32", [])] * any("weight" in row for row in rows)
        plain = log_dataset(write_log(tmp_path_factory.mktemp(name), rows), use_var=slots)
        plain.global_shuffle()
        checksums[name] = plain.state_dict()["basis"]["checksum"]
    return checksums


@every_setup
@pytest.mark.xdist_group("selections")
@pytest.mark.parametrize(
    "shuffles_first",
    [False, pytest.param(True, marks=pytest.mark.slow)],
    ids=["loaded", "shuffled"],
)
def test_selections_are_the_same_rows_in_the_same_order_in_any_fleet(
    cluster, tmp_path, setup, shuffles_first, plain_checksums
):
    folder = write_log(tmp_path / "log", ROWS)
    ranks = run_in(cluster, setup, select_in_every_way, folder, shuffles_first=shuffles_first)
    for name, rows in expected_selections().items():
        before, after, checksums = zip(*(each[name] for each in ranks), strict=True)
        assert sorted(repr(float_weight(row)) for own in before for row in own) == sorted(
            repr(float_weight(row)) for row in rows
        ), name
        assert list(after) == shards(rows, 7, 1, setup[0]), name
        assert set(checksums) == {plain_checksums[name]}, name


def float_weight(row):
    return row | {"dense": list(map(float, row["dense"])), "weight": float(row.get("weight", 1))}


def select_alone_and_shuffle_together(folder):
    fleet = ff.init()
    dataset = log_dataset(folder, fleet)
    dataset.global_shuffle(fleet, seed=1)
    clicks = dataset.filter(col("label") == 1, ff.ALONE)
    clicks.global_shuffle(fleet, seed=1)
    everywhere = dataset.filter(col("label") == 1, fleet)
    own = rows_in(everywhere)
    everywhere.global_shuffle(ff.ALONE)
    assert sorted(row["n"] for row in rows_in(everywhere)) == sorted(row["n"] for row in own)
    with pytest.raises(ff.FleetError, match="differ in the argument condition"):
        dataset.filter(col("label") == fleet.worker_index(), fleet)
    return rows_in(clicks)


def test_selections_made_or_shuffled_alone_lose_no_row(cluster, tmp_path, transport):
    ranks = cluster.run(
        select_alone_and_shuffle_together, 2, folder=write_log(tmp_path / "log", ROWS)
    )
    found = sorted((row for own in ranks for row in own), key=lambda row: row["n"])
    assert found == [row for row in ROWS if row["label"]]


@pytest.fixture
def dataset(tmp_path):
    return log_dataset(write_log(tmp_path / "log", ROWS[:100]))


def test_a_selection_has_its_sources_settings_and_no_files(dataset):
    dataset.set_features(ff.Features(label=col("label") + 1))
    clicks = dataset.filter(col("label") == 1)
    assert rows_in(clicks) == [row | {"label": 2} for row in ROWS[:100] if row["label"]]
    with pytest.raises(ff.ConfigError, match="is a selection"):
        clicks.load_into_memory()
    clicks.update_settings(batch_size=5)
    assert (next(iter(clicks)).size, next(iter(dataset)).size) == (5, 64)


def test_a_weight_is_a_slot_that_features_can_read(dataset):
    sample = dataset.downsample(0.5, seed=1, weight="weight")
    sample.set_features(ff.Features(weight=col("weight") * 3))
    assert [row["weight"] for row in rows_in(sample)] == [6] * 50


@pytest.mark.parametrize(
    ("select", "error", "message"),
    [
        (lambda ds: ds.split([0.8, 0.1]), ff.ConfigError, "add up to 1"),
        (lambda ds: ds.split([90, 10]), ff.ConfigError, "from 0 to 1"),
        (lambda ds: ds.split([0.5, 0.5], by="dense"), ff.ConfigError, "holds floats"),
        (lambda ds: ds.split([0.5, 0.5], by="tags"), ff.DataError, "in place of one id"),
        (lambda ds: ds.filter(col("label")), ff.ConfigError, "must be a comparison"),
        (lambda ds: ds.filter(col("dense") > 0), ff.ConfigError, "one result for a row"),
        (lambda ds: ds.filter(col("tags") == 1), ff.DataError, "in place of one"),
        (lambda ds: ds.filter("label == 1"), ff.ConfigError, "must be an expression"),
        (lambda ds: ds.filter(lambda batch: batch["label"]), ff.ConfigError, "a bool for each"),
        (lambda ds: ds.downsample(0), ff.ConfigError, "rate must be above 0"),
        (lambda ds: ds.downsample(0.5, weight="label"), ff.ConfigError, "weight must be"),
        (lambda ds: ff.concat(ds), ff.ConfigError, "a list of InMemoryDatasets"),
        (lambda ds: ff.concat([ds, ff.InMemoryDataset()]), ff.ConfigError, "differ in slots"),
    ],
)
def test_a_selection_that_cannot_be_made_says_why(dataset, select, error, message):
    with pytest.raises(error, match=message):
        select(dataset)
    assert rows_in(dataset) == ROWS[:100]


def test_without_a_seed_the_same_rows_are_chosen(dataset):
    assert list(map(rows_in, dataset.split([0.7, 0.3]))) == split(ROWS[:100], 0.7, seed=0)
    sample = dataset.downsample(0.5, col("label") == 0, weight="weight")
    assert rows_in(sample) == sampled(ROWS[:100], 0.5, seed=0)


def test_a_part_that_is_split_by_the_same_key_again_gets_its_shares(tmp_path):
    def numbers(dataset):
        return {row["n"] for row in rows_in(dataset)}

    log = log_dataset(write_log(tmp_path / "log", ROWS))
    rest, test = log.split([0.8, 0.2], by="n")
    train, valid = rest.filter(col("n") >= 0).split([0.75, 0.25], by="n")
    at_once = log.split([0.6, 0.2, 0.2], by="n")
    assert list(map(numbers, (train, valid, test))) == list(map(numbers, at_once))
    # A hole in the hashes is left out, and the parts together have all of them again.
    outer = ff.concat([train, test]).split([0.75, 0.25], by="n")
    assert list(map(numbers, outer)) == list(map(numbers, (train, test)))
    again = ff.concat([test, valid, train]).split([0.8, 0.2], by="n")
    assert list(map(numbers, again)) == list(map(numbers, (rest, test)))


def select_from_spellings(folder, spellings):
    os.chdir(folder)
    results = []
    for paths in spellings:
        dataset = log_dataset(paths, ff.init())
        results.append([rows_in(part) for part in dataset.split([0.7, 0.3])])
    dataset.global_shuffle()
    with pytest.raises(ff.ConfigError, match="spell them alike, or select before"):
        dataset.split([0.7, 0.3])
    return results


@pytest.mark.parametrize("ranks", [2, 3])
def test_how_paths_are_spelt_does_not_choose_rows(cluster, tmp_path, ranks):
    folder = write_log(tmp_path / "log", ROWS[:100])
    spellings = [folder, ["part-0", "../log/part-1", "part-2"], ["part-0", "./part-[12]"]]
    results = cluster.run(select_from_spellings, ranks, folder=folder, spellings=spellings)
    for by_rank in zip(*results, strict=True):
        parts = [by_number([own]) for own in zip(*by_rank, strict=True)]
        assert parts == split(ROWS[:100], 0.7, seed=0)


def test_rows_that_are_yet_to_be_merged_are_not_parted(dataset):
    dataset.update_settings(merge_size=2)
    with pytest.raises(ff.ConfigError, match="global_shuffle first"):
        dataset.split([0.5, 0.5])


def test_small_parts_of_spilled_rows_stay_on_disk(tmp_path):
    folder = write_log(tmp_path / "log", ROWS)
    dataset = log_dataset(folder, spill_dir=tmp_path / "spill", memory_limit=100_000)
    before = len(spill_files(tmp_path / "spill"))
    parts = dataset.split([1 / 20] * 20, seed=1)
    assert len(spill_files(tmp_path / "spill")) >= before + len(parts)
    expected = log_dataset(folder).split([1 / 20] * 20, seed=1)
    assert list(map(rows_in, parts)) == list(map(rows_in, expected))


def checksums_with_and_without_a_shuffle_alone(folder):
    fleet = ff.init()
    dataset = log_dataset(folder, fleet)
    direct, detoured = (dataset.filter(col("time") >= 0) for _ in range(2))
    detoured.global_shuffle(ff.ALONE, seed=1)
    for each in direct, detoured:
        each.global_shuffle(seed=7, epoch=0)
    return [each.state_dict()["basis"]["checksum"] for each in (direct, detoured)]


def test_a_shuffle_alone_does_not_change_the_next_state(cluster, tmp_path):
    folder = write_log(tmp_path / "log", ROWS[:100])
    first, second = cluster.run(checksums_with_and_without_a_shuffle_alone, 2, folder=folder)
    assert len({*first, *second}) == 1
