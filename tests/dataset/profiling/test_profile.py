"""The figures of `profile`, against pandas."""

import csv
import random
from collections import Counter
from datetime import datetime, timedelta

import numpy as np
import pytest
from click_log import draw_rows, log_dataset, run_in, write_log
from format_samples import hashes
from tables import table
from thread_fleet import on_every_rank, thread_fleets

import fleetfeed as ff
from fleetfeed.common import metrics
from fleetfeed.dataset.features import counting

SLOTS = [
    ff.Slot("user", "int64", shape=[], hashed=True, default="anonymous"),
    ff.Slot("city", "string", shape=[], default="?"),
    ff.Slot("words", "string", separator="|"),
    ff.Slot("tags", "int64", separator="|"),
    ff.Slot("price", "float32", shape=[]),
    ff.Slot("size", "float32", shape=[2], columns=["w", "h"], default=-1),
    ff.Slot("time", "time", shape=[], default="1970-01-01"),
]
USERS, TAGS = [f"u{each}" for each in range(1, 9)], list(range(10))
FEATURES = {
    "user": ff.col("user").lookup(ff.Vocabulary(USERS)),
    "padded": ff.col("tags").lookup(ff.Vocabulary(TAGS)).pad(6),
    "padded first": ff.col("tags").pad(2, "left").lookup(ff.Vocabulary(TAGS)),
    "region": ff.col("city").join(["Oslo", "北京"], [0, 5]),
    "price": ff.col("price") * 2,
}


def write_csv(folder, count=4800):
    draw = random.Random(0)

    def maybe(value):
        return "" if draw.random() < 0.1 else value

    folder.mkdir()
    for part in range(2):
        with open(folder / f"{part}.csv", "w", newline="") as file:
            file.write("user,city,words,tags,price,w,h,time\n")
            csv.writer(file).writerows(
                [
                    maybe(f"u{int(draw.paretovariate(0.3)) % 999}"),
                    maybe(draw.choice(["Oslo", "Oslo", "北京", "Lima", "San José"])),
                    "|".join(draw.choices("abcde", k=draw.randrange(4))),
                    "|".join(str(draw.randrange(14)) for _ in range(draw.randrange(5))),
                    maybe(draw.lognormvariate(0, 1)) or "nan",
                    draw.randrange(9) / 4,
                    maybe(draw.randrange(500)),
                    maybe(datetime(2026, 3, 1) + timedelta(seconds=draw.randrange(10**6))),
                ]
                for _ in range(count // 2)
            )
    return str(folder)


def figures_of(entry):
    histogram = entry.histogram and [each.tolist() for each in entry.histogram]
    return {
        "shares": [entry.missing, entry.unknown, entry.drift],
        "distinct": entry.distinct,
        "top": [[str(value), count] for value, count in entry.most_frequent],
        "lengths": list(map(list, entry.lengths.items())),
        "histogram": histogram,
        "columns": {name: figures_of(each) for name, each in entry.columns.items()},
        "feature": entry.feature and figures_of(entry.feature),
    }


def profile_of_log(folder, options, fleet=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "_BYTES_PER_ROUND", 200_000)
        log, stream = (
            ff.read(folder, SLOTS, fleet=fleet, stream=s, **options) for s in (False, True)
        )
        for each in log, stream:
            each.set_features(ff.Features(**FEATURES))
        own = stream.profile(against=log.filter(ff.col("price") > 1).profile())
        found = log.profile(against=stream), own
    return [[[name, figures_of(entry)] for name, entry in each.items()] for each in found]


def test_the_figures_are_those_of_pandas(tmp_path):
    import pandas as pd  # Here, since each trainer imports this file.

    log = ff.read(write_csv(tmp_path / "log"), SLOTS, fleet=ff.ALONE)
    log.set_features(ff.Features(**FEATURES))
    profile = log.profile()
    frame = pd.concat(
        pd.read_csv(each, dtype={"tags": str}) for each in sorted(tmp_path.glob("*/*"))
    )
    assert profile.rows == len(frame)
    assert list(profile) == [*(slot.name for slot in SLOTS), "padded", "padded first", "region"]

    lists = {name: frame[name].str.split("|") for name in ("words", "tags")}
    values = {
        "user": frame["user"].fillna("anonymous"),
        "city": frame["city"].fillna("?"),
        "words": lists["words"].explode().dropna(),
        "tags": lists["tags"].explode().dropna().astype(int),
        "price": frame["price"].dropna().astype("float32"),
        "h": frame["h"].fillna(-1),
        "time": pd.to_datetime(frame["time"].fillna("1970-01-01 00:00:00")),
    }
    entries = {**profile, **profile["size"].columns}
    for name, column in values.items():
        entry, counts = entries[name], column.value_counts()
        assert entry.missing == pytest.approx(frame[name].isna().mean())
        assert entry.distinct == len(counts)
        assert [count for _, count in entry.most_frequent] == counts[:20].tolist()
        if name == "user":  # Only some of its words are known.
            known = [*USERS, "anonymous"]
            counts.index = [word if word in known else hashes(word)[0] for word in counts.index]
        assert all(counts.loc[value] == count for value, count in entry.most_frequent)
    assert profile["size"].missing == pytest.approx(frame["h"].isna().mean() / 2)
    for name, column in lists.items():
        assert profile[name].lengths == Counter(column.str.len().fillna(0))
    assert (profile["padded"].lengths, profile["padded"].missing) == ({6: len(frame)}, 0)
    assert profile["price"].feature.most_frequent[0][0] == 2 * profile["price"].most_frequent[0][0]

    last_tags = lists["tags"].str[-2:].explode().dropna().astype(int)
    expected = {
        "user": values["user"].isin(USERS),
        "tags": values["tags"].isin(TAGS),
        "padded": values["tags"].isin(TAGS),
        "padded first": last_tags.isin(TAGS),
        "city": values["city"].isin(["Oslo", "北京"]),
        "region": values["city"].isin(["Oslo", "北京"]),
    }
    found = {name: entry.unknown for name, entry in profile.items() if entry.unknown is not None}
    assert found == pytest.approx({name: 1 - known.mean() for name, known in expected.items()})

    for name, tolerance in ("tags", 0), ("h", 0), ("price", len(frame) / 1000):
        counts, edges = entries[name].histogram
        assert counts.sum() == len(values[name])
        assert abs(counts - np.histogram(values[name], edges)[0]).max() <= tolerance
    assert profile["user"].histogram is None


@pytest.mark.parametrize("setup", [(3, "auto", False), (2, "grpc", True)], ids=str)
def test_it_is_the_same_on_any_number_of_trainers(cluster, tmp_path, setup):
    folder = write_csv(tmp_path / "log")
    alone = profile_of_log(folder, {}, ff.ALONE)
    assert run_in(cluster, setup, profile_of_log, folder) == [alone] * setup[0]
    assert {figures["shares"][2] for _, figures in alone[0]} == {0}
    assert alone[1][0][0] == "price"


def test_counts_that_do_not_fit_go_to_disk_or_are_refused(tmp_path):
    ids = np.random.default_rng(0).integers(0, 10**6, 800_000) << 20
    dataset = table([ff.Slot("ids", "int64", [8])], ids=ids.reshape(-1, 8))
    expected = dataset.profile()
    assert expected["ids"].distinct == len(np.unique(ids))
    assert expected != dataset.split([0.99, 0.01])[0].profile()
    dataset.update_settings(memory_limit=1)
    with pytest.raises(ff.DataError, match=r"would need \d+ more bytes.*set spill_dir"):
        dataset.profile()
    dataset.update_settings(spill_dir=tmp_path)
    before = metrics.totals["spilled_bytes"]
    assert dataset.profile() == expected
    assert metrics.totals["spilled_bytes"] > before


def test_features_of_groups_need_no_shuffle(tmp_path):
    rows = [row | {"time": row["n"]} for row in draw_rows(600)]
    log = log_dataset(write_log(tmp_path / "log", rows), group_by="user", order_by="time")
    seen = ff.col("item").history(2).pad(4).lookup(ff.Vocabulary(range(20)))
    log.set_features(ff.Features(seen=seen, later=ff.later_rows()))
    earlier, items = {}, []
    for row in rows:
        items += earlier.setdefault(row["user"], [])[-2:]
        earlier[row["user"]].append(row["item"])
    profile = log.profile()
    assert profile["seen"].unknown == pytest.approx(np.mean([i not in range(20) for i in items]))
    assert profile["item"].unknown == np.mean([row["item"] not in range(20) for row in rows])
    assert dict(profile["later"].most_frequent)[0] == len(earlier)
    assert profile["tags"].lengths == Counter(len(row["tags"]) for row in rows)


@pytest.mark.parametrize(
    ("slot", "cells", "settings", "missing"),
    [
        ({"default": [1, 2]}, [None, [1, 2, 3], [2, 1], [1]], {}, 1 / 4),
        ({"default": [1, 2], "shape": [2]}, [None, [1, 3], [2, 2], [4, 4]], {}, 1 / 4),
        ({"default": 9}, [None, [1, None, 3, 4], [], [1]], {}, (2 + 1 / 4) / 4),
        ({"default": 13, "buckets": 10, "shape": []}, [None, 4], {}, 1 / 2),
        ({"dtype": "float32"}, [[np.nan, 1], [], [2], [np.nan]], {}, (2 + 1 / 2) / 4),
        ({"dtype": "float32", "shape": []}, [None, 1, 2], {"missing_value": 0.1}, 1 / 3),
        ({"dtype": "float32", "shape": []}, [None, 1, 2], {"missing_value": np.nan}, 1 / 3),
        ({"dtype": "time", "shape": [], "unit": "s", "default": 5}, [None, 7], {}, 1 / 2),
        ({"dtype": "string", "shape": [2], "default": "?"}, [["a", None], None], {}, 3 / 4),
        ({}, [[], [0], [4], [5, 6]], {"drop_zeros": True}, 2 / 4),
    ],
)
def test_a_default_is_read_as_a_cell(slot, cells, settings, missing):
    dataset = table([ff.Slot("x", **{"dtype": "int64"} | slot)], settings, x=cells)
    assert dataset.profile()["x"].missing == missing


def test_a_vector_is_counted_to_three_digits():
    vectors = np.random.default_rng(0).normal(size=(300, 100)).astype("float32")
    vectors[0] = np.nan
    entry = table([ff.Slot("x", "float32", [100])], x=vectors).profile()["x"]
    assert (entry.missing, entry.distinct, entry.most_frequent, entry.columns) == (
        1 / 300,
        None,
        [],
        {},
    )
    counts, edges = entry.histogram
    assert abs(counts - np.histogram(vectors[1:], edges)[0]).max() <= 30


def test_the_ranks_must_pass_the_same():
    def outcomes(*againsts):
        datasets = [table([ff.Slot("x", "int64")], x=[[1], [rank]]) for rank in range(2)]
        return on_every_rank(ff.InMemoryDataset.profile, datasets, againsts, thread_fleets(2))

    first, second = (table([ff.Slot("x", "int64")], x=[[each]]) for each in (1, 2))
    for pair in (first, None), (first, first.profile()), (first.profile(), second.profile()):
        assert all("differ in the argument against" in str(each) for each in outcomes(*pair))
    assert all("must be a dataset or a profile" in str(each) for each in outcomes("day-1", None))
    assert [each["value"]["x"].against.distinct for each in outcomes(first, second)] == [2, 2]
