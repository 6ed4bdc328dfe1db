"""The forms of a request, its shared cells and its past, and the slots that it is read by."""

import copy
import pickle  # noqa: TID251
import random
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from format_samples import hashes

import fleetfeed as ff
from fleetfeed import col

SLOTS = [
    ff.Slot("user", "int64", [], hashed=True, default="nobody"),
    ff.Slot("item", "int64", [], buckets=100),
    ff.Slot("tags", "int64", hashed=True),
    ff.Slot("size", "float32", [2], columns=["w", "h"]),
    ff.Slot("time", "time", [], unit="s"),
    ff.Slot("clicked", "int64"),
]
LOG = "user,item,tags,w,h,time,clicked\nann,107,a|b,3,,3600,1\n,8,,4,5,7200,0\n"
REQUEST = {
    "user": ["ann", None],
    "item": [107, 8],
    "tags": [["a", "b"], []],
    "size": [[3, None], [4, 5]],
    "time": [3600, 7200],
}


def dataset_of(path, text, slots, kind=ff.InMemoryDataset, loads=True, **settings):
    if text is not None:
        path.write_text(text)
    dataset = kind()
    dataset.init(batch_size=100, use_var=slots, **{"data_format": "csv", **settings})
    dataset.set_filelist(path)
    if loads and kind is ff.InMemoryDataset:
        dataset.load_into_memory()
    return dataset


def reloaded(features, tmp_path):
    features.save(tmp_path / "saved")
    return ff.Features.load(tmp_path / "saved")


def lists(batch, names=None):
    return {name: batch[name].tolist() for name in names or batch}


@pytest.fixture
def model(tmp_path):
    """Its saved features, and their values in training."""
    dataset = dataset_of(tmp_path / "log", LOG, SLOTS, list_separator="|", missing_value=-1)
    features = ff.Features(
        user=col("user") % 1000,
        pair=ff.cross("user", "item", buckets=50),
        tags=col("tags").pad(3),
        area=col("size") * 2,
        hour=col("time").hour(),
    )
    dataset.set_features(features)
    values = lists(next(iter(dataset)))
    del values["clicked"]
    return reloaded(features, tmp_path), values


def test_each_form_of_a_request_gives_the_values_of_training(model):
    served, expected = model
    oslo = timezone(timedelta(hours=1))
    times = [datetime(1970, 1, 1, 2, tzinfo=oslo), datetime(1970, 1, 1, 3, tzinfo=oslo)]
    by_columns = {n: c for n, c in REQUEST.items() if n != "size"} | {"W": [3, 4], "h": ["", "5"]}
    changes = [
        {"user": (b"ann", "\\N"), "tags": ["a|b", None], "size": [["3", ""], (4, "5")]},
        {"item": np.array([107, 8], np.int16), "time": np.array([1, 2], "datetime64[h]")},
        {"item": [Decimal(107), np.uint8(8)], "time": times, "user": np.array(["ann", ""])},
        {"item": range(107, 0, -99), "size": np.ma.masked_equal([[3, 0], [4, 5]], 0)},
        {"item": np.array([[107, 0], [8, 0]])[:, 0], "size": np.array([[3, -1], [4, 5]], "f4")},
        {"tags": ff.Ragged(np.array(["x", "a", "b"]), np.array([1, 3, 3]))},
        {"item": ff.Ragged(np.array([0, 107, 8]), np.array([1, 2, 3]))},
        {"user": pd.Series(["ann", None], dtype="category"), "time": pd.Series(times)},
        {"item": pd.array([107, 8], "Int64"), "user": pa.array(["ann", None]).dictionary_encode()},
    ]
    tables = [pd.DataFrame(REQUEST).set_index("item"), pa.table(REQUEST), pa.table(by_columns)]
    for request in REQUEST, by_columns, *(REQUEST | each for each in changes), *tables:
        assert lists(served(request), expected) == expected, request


def test_shared_cells_stand_in_every_row(model):
    served, _ = model
    shared = {"user": "ann", "tags": "a|b", "w": 3, "time": datetime(1970, 1, 1, 1), "id": "r-1"}
    rows = {"item": list(range(7)), "h": [0.5] * 7}
    found = served(rows, shared=shared)
    whole = served(rows | {name: [cell] * 7 for name, cell in shared.items()})
    assert list(found) == list(whole)
    assert {n: np.asarray(found[n]).tolist() for n in found} == {
        n: np.asarray(whole[n]).tolist() for n in whole
    }
    assert found["hour"].tolist() == [1] * 7
    assert served({}, shared=shared | {"item": 1, "h": 2})["area"].tolist() == [[6, 4]]
    assert served({"item": [], "h": []}, shared=shared)["tags"].shape == (0, 3)


def test_a_selection_needs_only_its_own_inputs(model, tmp_path):
    served, expected = model
    assert served.inputs == {slot.name: slot for slot in SLOTS[:-1]}
    some = reloaded(served.select("hour", "user", "item"), tmp_path)
    assert list(some.inputs) == ["user", "item", "time"]
    found = some({"time": [3600, 7200], "user": ["ann", ""], "item": [107, 8]})
    assert lists(found) == {name: expected[name] for name in ("time", "user", "item", "hour")}
    assert served.select("user")({"item": [1]})["user"].tolist() == expected["user"][1:]
    with pytest.raises(ff.ConfigError, match=r"no feature 'huor'.*'hour'"):
        served.select("huor")


@pytest.mark.parametrize(
    ("changes", "shared", "message"),
    [
        ({"item": [1, "x"]}, {}, "'item' in row 1: expected an integer id, found 'x'"),
        ({"item": [1, None]}, {}, "'item' in row 1: a value of this dense slot is missing"),
        ({"item": [1, 2**64]}, {}, "'item' in row 1: 64 bits"),
        ({"item": np.full(2, 2**24, np.float32)}, {}, "'item' in row 0: a float may have rounded"),
        ({"item": [1, {"a": 1}]}, {}, "'item': row 1: it meets an object"),
        ({"item": [1]}, {}, r"number of rows: \{'user': 2, 'item': 1\}"),
        ({"item": 5}, {}, "'item': it must be a list"),
        ({"user": "ab"}, {}, "'user': it must hold a cell for each row"),
        ({"tags": "ab"}, {}, "'tags': it must hold a cell for each row"),
        ({"tags": [["a|b"], []]}, {}, "'tags' in row 0: an item of a list holds the separator"),
        ({"tags": [["a", None, "b"], []]}, {}, "'tags' in row 0: an item is missing"),
        ({"tags": ff.Ragged(np.arange(2), np.array([0, 1, 3]))}, {}, "offsets do not fit"),
        ({"size": [[1, 2, 3], [1, 2]]}, {}, "'size' in row 0: the slot is dense with width 2"),
        ({"item": ...}, {}, "read the slot 'item', which the batch lacks"),
        ({"size": ..., "w": [1, 2]}, {}, r"lacks, and has not all of \['w', 'h'\]"),
        (
            {"user": ..., "users": ["a", "b"]},
            {},
            "it has 'users'. For the slot's default, pass None",
        ),
        ({}, {"user": "ann"}, "'user' is both in the batch and in shared"),
        ({"time": ...}, {"time": "noon"}, "'time' in shared: expected a time, found 'noon'"),
    ],
    ids=lambda case: "",
)
def test_a_bad_request_is_refused_by_name_and_row(model, changes, shared, message):
    served, expected = model
    request = {name: each for name, each in (REQUEST | changes).items() if each is not ...}
    with pytest.raises(ff.ConfigError, match=message):
        served(request, shared=shared)
    assert lists(served(REQUEST), expected) == expected


def test_dotted_names_read_inside_objects(tmp_path):
    line = '{"user": {"id": 7, "seen": [{"at": 1}, {"at": 2}]}, "m": {"a": 0.5, "b": 2}}\n'
    slots = [
        ff.Slot("id", "int64", [], columns=["user.id"], default=-1),
        ff.Slot("user.seen.at", "int64"),
        ff.Slot("m.keys", "string"),
        ff.Slot("m.values", "float32"),
    ]
    dataset = dataset_of(tmp_path / "log", line, slots, data_format="jsonl")
    dataset.set_features(features := ff.Features(**{slot.name: col(slot.name) for slot in slots}))
    expected = lists(next(iter(dataset)))
    row = {"user": {"id": 7, "seen": [{"at": 1}, {"at": 2}]}, "m": {"a": 0.5, "b": 2}}
    columns = {name: [cell] for name, cell in row.items()}
    table = pa.table(columns | {"m": pa.array(columns["m"], pa.map_(pa.string(), pa.float64()))})
    for request in columns, table, table.to_pandas():
        assert lists(features(request), expected) == expected
    assert lists(features({}, shared=row), expected) == expected


def test_a_past_gives_each_row_its_history_of_training(tmp_path):
    draw = random.Random(5)
    rows = sorted((draw.randrange(8), draw.randrange(1, 99), draw.randrange(2)) for _ in range(30))
    text = "".join(f"u,{item},t{item}|x,1,1,{time},{clicked}\n" for time, item, clicked in rows)
    settings = {"group_by": "user", "order_by": "time", "list_separator": "|"}
    dataset = dataset_of(tmp_path / "log", LOG.partition("\n")[0] + "\n" + text, SLOTS, **settings)
    dataset.global_shuffle(seed=1)
    by_hand = next(iter(dataset))
    features = ff.Features(
        clicks=col("item").history(4, where=col("clicked") == 1).pad(4, "left"),
        tags=col("tags").history(5),
        halves=(col("item") / 2).history(2) + 1,
        counts=col("item").history(9).length().history(3),
        is_new=col("item") > 50,
    )
    names = list(features._expressions)
    dataset.set_features(features)
    expected, served = lists(next(iter(dataset)), names), reloaded(features, tmp_path)
    log = pd.DataFrame(rows, columns=["time", "item", "clicked"])
    log["tags"] = [f"t{item}|x" for item in log["item"]]
    assert lists(served(by_hand), names) == expected
    assert lists(served(log, group_offsets=[0, 30]), names) == expected
    for time, now in log.groupby("time"):
        own = {name: expected[name][now.index[0] : now.index[-1] + 1] for name in names}
        request, before = {"item": now["item"].tolist()}, log[log["time"] < time]
        assert lists(served(request, past=before if len(before) else {}), names) == own
        # With their times, the rows see nothing of the same moment or a later one.
        assert lists(served(request, shared={"time": time}, past=log), names) == own
        simple = served.select("clicks")({"n": now.index}, past=before[["item", "clicked"]])
        assert simple["clicks"].tolist() == own["clicks"]
    for arguments, message in [
        ({}, "a history needs past="),
        ({"past": log.drop(columns="clicked")}, "'clicked', which past lacks"),
        ({"past": log[::-1]}, "past must rise by 'time'"),
        ({"past": log}, "before some of the request's rows and not before others"),
        ({"past": log, "group_offsets": [0, 30]}, "either past= or"),
        ({"group_offsets": [0, 3]}, "must rise from 0 to 30"),
    ]:
        with pytest.raises(ff.ConfigError, match=message):
            served(log, **arguments)
    with pytest.raises(ff.ConfigError, match="'time', which the batch lacks"):
        served.select("tags")(log[["tags"]], group_offsets=[0, 30])
    with pytest.raises(ff.FleetFeedError, match="must rise by order_by"):
        served(log[::-1], group_offsets=[0, 30])


WORDS = [ff.Slot("x", "int64", hashed=True)]


def words_of(features, tmp_path, cell):
    return reloaded(features, tmp_path)({"x": [cell]})["x"].tolist()[0]


@pytest.mark.parametrize("kind", [ff.InMemoryDataset, ff.QueueDataset])
def test_a_request_is_read_as_the_rows_were_whenever_the_features_are_set(kind, tmp_path):
    dataset = dataset_of(tmp_path / "log", "x,y\na|b;c,1\n", WORDS, kind, False, list_separator="|")
    dataset.set_features(features := ff.Features(x=col("x")))
    assert words_of(features, tmp_path, "a|b;c") == hashes("a", "b;c")
    dataset.update_settings(list_separator=";")
    if kind is ff.InMemoryDataset:
        dataset.load_into_memory()
        dataset.update_settings(list_separator="b", use_var=[ff.Slot("x", "int64", buckets=2)])
        dataset.set_features(features)
    assert words_of(features, tmp_path, "a|b;c") == hashes("a|b", "c")
    assert next(iter(dataset))["x"].tolist() == [hashes("a|b", "c")]
    assert words_of(features, tmp_path, "a|b;c") == hashes("a|b", "c")


@pytest.mark.parametrize("is_joined", [False, True])
def test_datasets_with_other_rules_give_the_cells_that_they_agree_on(is_joined, tmp_path):
    def set_beside(column):
        pq.write_table(pa.table({"x": column}), tmp_path / "valid")
        train = dataset_of(tmp_path / "train", "x,y\na|b,1\n", WORDS, list_separator="|")
        valid = dataset_of(tmp_path / "valid", None, WORDS, data_format="parquet")
        features = ff.Features(x=col("x"))
        for dataset in [ff.concat([train, valid])] if is_joined else [train, valid]:
            dataset.set_features(features)
        return features

    for cell in "a|b", ["a", "b"]:
        assert words_of(set_beside([["c"]]), tmp_path, cell) == hashes("a", "b")
    features = set_beside(["c|d"])
    assert words_of(features, tmp_path, ["a", "b"]) == hashes("a", "b")
    assert words_of(features, tmp_path, "7.0") == hashes("7.0")  # Only Parquet takes it.
    with pytest.raises(ff.ConfigError, match=r"more than one way.*list_separator '\|' or ''"):
        words_of(features, tmp_path, "a|b")


def test_slots_that_give_other_ids_are_refused(tmp_path):
    def dataset(**options):
        return dataset_of(tmp_path / "log", "x,y\n15,1\n", [ff.Slot("x", "int64", [], **options)])

    first, features = dataset(buckets=10), ff.Features(x=col("x") + 0)
    with pytest.raises(ff.ConfigError, match="first pass them to set_features"):
        features.save(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()
    assert pickle.loads(pickle.dumps(features))({"x": [15]})["x"].tolist() == [15]
    first.set_features(features)
    served = reloaded(features, tmp_path)
    dataset(buckets=4).set_features(features)
    for call in (
        lambda: features.save(tmp_path / "saved"),
        lambda: features({"x": [15]}),
        lambda: dataset(buckets=4).set_features(served),
        lambda: served(next(iter(dataset(buckets=4)))),
    ):
        with pytest.raises(ff.ConfigError, match=r"buckets=10.*buckets=4"):
            call()
    assert copy.deepcopy(served)({"x": [15]})["x"].tolist() == [5]


@pytest.mark.parametrize("kind", [ff.InMemoryDataset, ff.QueueDataset])
def test_what_only_the_files_tell_is_kept_also_from_a_cache(kind, tmp_path):
    (tmp_path / "day").write_text("\t".join(["1"] * 14 + ["00000010"] * 26))
    (tmp_path / "spaced").write_text("y, x\n1, a\n")
    cases = [
        ("day", "criteo", ff.Slot("C1", "int64"), "00000010", [[16]]),
        ("spaced", "csv", ff.Slot("x", "string", []), " a", ["a"]),
    ]
    for name, data_format, slot, cell, expected in cases * 2:
        settings = {"data_format": data_format, "cache_dir": tmp_path / "cache"}
        dataset = dataset_of(tmp_path / name, None, [slot], kind, False, **settings)
        dataset.set_features(features := ff.Features(out=col(slot.name)))
        with pytest.raises(ff.ConfigError, match=r"id_base 16 or 10|is_spaced"):
            features({slot.name: [cell]})
        if kind is ff.InMemoryDataset:
            dataset.load_into_memory()
        assert next(iter(dataset))["out"].tolist() == expected
        assert reloaded(features, tmp_path)({slot.name: [cell]})["out"].tolist() == expected


def test_a_nan_is_refused_where_it_may_stand_for_another_cell(tmp_path):
    def trained_on(cell):
        slots = [ff.Slot("x", "float32", [], default=2)]
        dataset = dataset_of(tmp_path / "log", f"x,y\n{cell},1\n,1\n", slots)
        dataset.set_features(features := ff.Features(x=col("x").fill_nan(9)))
        return reloaded(features, tmp_path)

    frame = pd.DataFrame({"x": np.array([1, np.nan], np.float32)})
    assert trained_on("1")(frame)["x"].tolist() == [1, 2]
    with pytest.raises(ff.ConfigError, match="in row 1: in pandas a NaN may be"):
        trained_on("nan")(frame)
    for column in frame["x"].to_numpy(), frame["x"].tolist():
        assert trained_on("nan")({"x": column})["x"].tolist() == [1, 9]
        with pytest.raises(ff.ConfigError, match="in row 1: training had no NaN"):
            trained_on("1")({"x": column})


def test_a_joined_slot_is_read_as_its_own_files_were(tmp_path):
    key = ff.Slot("k", "int64", [])
    left = dataset_of(tmp_path / "left", "k,y\n1,1\n", [key], list_separator=";")
    right = dataset_of(tmp_path / "right", "k,x\n1,a|b;c\n", [key, *WORDS], list_separator="|")
    left.join(right, on="k").set_features(features := ff.Features(x=col("x")))
    assert words_of(features, tmp_path, "a|b;c") == hashes("a", "b;c")


def test_features_without_a_dataset_take_each_value_as_it_is_given():
    features = ff.Features(word=col("word"), count=col("words").length(), x=col("x") / 2)
    found = features({"word": ["", "[1]"], "words": [["a", ""], "['a', 'b']"]}, shared={"x": 1})
    assert lists(found, ["word", "count", "x"]) == {
        "word": ["", "[1]"],
        "count": [1, 1],
        "x": [0.5] * 2,
    }


def test_replaced_features_are_freed_at_once(model, tmp_path):
    served = ff.Features.load(tmp_path / "saved")
    served(REQUEST)
    parts = [weakref.ref(each) for each in (served, served._compiled, served._last.server)]
    del served
    assert [each() for each in parts] == [None] * 3


def test_threads_share_saved_features(model):
    served, _ = model

    def answer(number):
        rows = 6000 if number % 50 == 0 else 1 + number % 5
        # Python code reads a Decimal, and lets other threads in.
        request = {"item": [Decimal(number), *range(1, rows)], "tags": [f"t{number}|x"] * rows}
        shared = {"user": f"u{number}", "size": [number, 1], "time": number * 3600}
        return {n: v.tobytes() for n, v in served(request, shared=shared).items()}

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(answer, range(300)))
    finally:
        sys.setswitchinterval(interval)
    assert answers == list(map(answer, range(300)))


def test_a_server_imports_neither_grpc_nor_a_library_of_tables(model, tmp_path):
    script = (
        "import sys, fleetfeed as ff\n"
        f"print(ff.Features.load(sys.argv[1]).select('pair', 'hour')({REQUEST})['hour'])\n"
        "print({'grpc', 'pyarrow', 'pandas', 'torch'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "saved"], text=True)
    assert printed == "[1 2]\nset()\n"
