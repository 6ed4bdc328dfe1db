"""Runs the public calls on data of ten times the limit: python every_call.py FOLDER [CASE ...]

Each case runs in a fork of this process, which has only loaded the data. It returns the bytes of
what it was handed, if that grows with the data, and a line of JSON tells how its peak compares.
"""

import contextlib
import functools
import io
import json
import operator
import os
import sys
import time
import traceback
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from peaks import MIB, rise_during

import fleetfeed as ff
from fleetfeed import cli

LIMIT = 16 * MIB
BUFFERS = 56 * MIB  # With the interpreter, the 100 MB that docs/memory.md allows.
# A row has 40 ids and 8 strings that no other has, and a wide slot. A user has about 110 rows.
ROWS, IDS, NAMES, WIDTH = 110_000, 40, 8, 256
SLOTS = [
    ff.Slot("label", "int64", shape=[]),
    ff.Slot("user", "int64", shape=[]),
    ff.Slot("item", "int64", shape=[]),
    ff.Slot("ids", "int64"),
    ff.Slot("names", "string"),
    ff.Slot("wide", "float32", shape=[WIDTH]),
]
# Rows of a few bytes, where what a call keeps for each row weighs the most.
NARROW_ROWS, NARROW_SLOTS = 6_500_000, SLOTS[:3]
SETTINGS = {"batch_size": 256, "memory_limit": LIMIT, "spill_dir": "spill", "thread_num": 2}
WIDE = {**SETTINGS, "data_format": "multislot", "parse_logkey": True}
CASES = {}
loaded = {}


def case(*calls):
    """A plain name is a member of the dataset's class, which the function's name begins with."""

    def register(function):
        kind = "QueueDataset" if function.__name__.startswith("stream") else "InMemoryDataset"
        function.calls = {call if "." in call else f"{kind}.{call}" for call in calls}
        CASES[function.__name__] = function
        return function

    return register


def write_lines(path, rows, pattern):
    """Each # of the pattern becomes a random digit, and each ? a random bit."""
    line, random = np.frombuffer(f"{pattern}\n".encode(), np.uint8), np.random.default_rng(0)
    bases = np.select([line == ord("#"), line == ord("?")], [10, 2], 1).astype(np.uint16)
    least = np.where(bases > 1, ord("0"), line).astype(np.uint8)
    with open(path, "wb") as file:
        for first in range(0, rows, step := MIB // len(line)):
            noise = random.integers(0, 256, (min(step, rows - first), len(line)), np.uint8)
            file.write(least + (noise * bases >> 8).astype(np.uint8))


def prepare():
    few = "1 ? 1 1### 1 1##"
    logkey = f"1 {'0' * 11}0de01{'0' * 12}####"
    lists = f"{IDS}{' 1##################' * IDS} {NAMES}{' name-########' * NAMES}"
    write_lines("wide.txt", ROWS, f"{logkey} {few} {lists} {WIDTH}{' ####' * WIDTH}")
    write_lines("narrow.txt", NARROW_ROWS, "1 ? 1 1##### 1 1#############")
    loaded["wide"] = ff.read("wide.txt", SLOTS, fleet=ff.ALONE, **WIDE)
    loaded["narrow"] = ff.read(
        "narrow.txt", NARROW_SLOTS, fleet=ff.ALONE, data_format="multislot", **SETTINGS
    )
    loaded["narrow"].update_settings(batch_size=8192)
    for dataset in loaded.values():
        rows = dataset._state.now.shard.rows
        assert rows.bytes + 8 * len(rows) >= 10 * LIMIT
    pa.array(np.array(["its first conversion imports pandas"], object))


def wide(**settings):
    loaded["wide"].update_settings(**settings)
    return loaded["wide"]


def queue(**settings):
    """Further threads would read up to 48 MiB ahead, which would hide what the call takes."""
    settings["thread_num"] = 1
    return ff.read("wide.txt", SLOTS, fleet=ff.ALONE, stream=True, **WIDE | settings)


def count(batches):
    return sum(batch.size for batch in batches)


def table_without_memory():
    """Its rows are all the same array."""
    row = {"label": 1, "user": 2, "item": 3, "ids": np.arange(IDS) << 56, "wide": np.ones(WIDTH)}
    table = {name: np.broadcast_to(each, (ROWS, *np.shape(each))) for name, each in row.items()}
    return table | {"ids": [row["ids"]] * ROWS, "names": [["a name" * 16]] * ROWS}


def large_values():
    """True for every row, by way of values that are far larger than the rows."""
    ids, item = ff.col("ids"), ff.col("item")
    crossed = ff.cross(ids, ids.first(20), buckets=1000).length() == 20 * IDS
    padded = ff.cross(ids.pad(2000), ids.first(1), buckets=1000).length() == 2000
    return crossed & padded & (item >= 100)


@case("fleetfeed.read", "load_into_memory", "get_memory_data_size", "release_memory")
def load():
    dataset = ff.read("wide.txt", SLOTS, **WIDE)
    dataset.load_into_memory(is_shuffle=True)
    assert dataset.get_memory_data_size() == ROWS
    dataset.release_memory()


@case()
def load_without_a_disk():
    with pytest.raises(ff.DataError, match=r"\d+ bytes"):
        ff.read("wide.txt", SLOTS, fleet=ff.ALONE, **WIDE | {"spill_dir": None})


@case("preload_into_memory", "wait_preload_done", "__iter__", "__len__")
def preload_and_cache():
    dataset = wide(cache_dir="cache")
    for _ in range(2):
        dataset.preload_into_memory()
        assert count(dataset) == ROWS
        dataset.wait_preload_done()
    assert len(dataset) == -(-ROWS // 256)


@case("set_data")
def set_data():
    dataset = wide(parse_logkey=False, use_var=[s for s in SLOTS if s.name != "ids"])
    dataset.set_data(table_without_memory())
    dataset.load_into_memory()
    assert dataset.get_memory_data_size() == ROWS


@case("local_shuffle")
def local_shuffle():
    for dataset in loaded.values():
        dataset.local_shuffle(seed=1)


@case("global_shuffle", "prepare_shuffle", "state_dict", "load_state_dict")
def shuffle_and_resume():
    dataset = wide()
    dataset.global_shuffle(seed=1)
    dataset.prepare_shuffle()
    assert count(dataset) == ROWS
    dataset.global_shuffle()
    dataset.load_state_dict(dataset.state_dict(next(islice(dataset, 9, None))))
    dataset.global_shuffle()
    assert count(dataset) == ROWS - 10 * 256


@case("get_shuffle_data_size", "get_left_out_size")
def keyed_shuffle():
    dataset = wide(uid_slot="user", shuffle_by_uid=True, last_batch="drop")
    dataset.global_shuffle(seed=1)
    assert (dataset.get_shuffle_data_size(), dataset.get_left_out_size()) == (ROWS, ROWS % 256)


@case("set_features")
def features():
    dataset = wide(batch_size=2048)
    dataset.set_features(ff.Features(holds=large_values()))
    assert all(batch["holds"].all() for batch in islice(dataset, 4))


@case()
def histories():
    dataset = wide(group_by="user", order_by="item", batch_size=8)
    seen = ff.col("ids").history(4000)
    items = ff.Vocabulary(range(1000))
    others = ff.negatives(items, 20, power=0, exclude=seen.last(50).lookup(items))
    dataset.set_features(ff.Features(others=others, length=(seen + seen).length()))
    dataset.global_shuffle(seed=1)
    assert max(batch["length"].max() for batch in islice(dataset, 20)) == 4000


@case()
def small_groups():
    dataset = loaded["narrow"]
    dataset.update_settings(group_by="user", batch_size=256)
    dataset.global_shuffle(seed=1)
    assert count(dataset) == NARROW_ROWS


@case("Loader.__iter__", "Loader.__len__", "Loader.set_epoch", "fleetfeed.Loader")
def loader():
    loader = ff.Loader(wide(), seed=1)
    loader.set_epoch(3)
    assert len(loader) == -(-ROWS // 256)
    assert count(loader) == ROWS


@case("Loader.state_dict", "Loader.load_state_dict")
def loader_resume():
    first, second = (ff.Loader(wide(), seed=1, shuffle=False) for _ in range(2))
    taken = list(islice(first, 2))
    second.load_state_dict(first.state_dict(taken[-1]))
    assert count(second) == ROWS - count(taken)


@case("split", "fleetfeed.concat")
def split_and_concat():
    for dataset, by, rows in (wide(), "user", ROWS), (loaded["narrow"], None, NARROW_ROWS):
        assert ff.concat(dataset.split([0.6, 0.4], by=by)).get_memory_data_size() == rows


@case("filter")
def filter_by_large_values():
    few = wide().filter(lambda batch: batch["names"].lengths + batch["item"] < NAMES + 110)
    assert few.filter(large_values()).get_memory_data_size() == few.get_memory_data_size() > 0


@case()
def filter_by_many_rules():
    few = loaded["narrow"].filter(ff.col("user") < 101_000)
    rules = [ff.col("user") == 100_000 + number for number in range(1000)]
    right_deep = functools.reduce(lambda others, rule: operator.or_(rule, others), rules)
    assert few.filter(right_deep).get_memory_data_size() == few.get_memory_data_size() > 0


@case("downsample")
def downsample():
    sample = wide().downsample(0.9, ff.col("label") == 0, weight="weight")
    assert 0.9 * ROWS < sample.get_memory_data_size() < ROWS


@case("join")
def join():
    """First the right side does not fit, nor the values that rows get, and then the left side."""
    keys = ff.read("wide.txt", SLOTS[:3], fleet=ff.ALONE, extra_tokens="ignore", **WIDE)
    joined = keys.join(wide(), on=["label", "user", "item"], keep="last")
    more = ff.InMemoryDataset()
    more.init(use_var=[SLOTS[0], ff.Slot("more", "int64")])
    more.set_data({"label": [1], "more": [[2, 3]]})
    more.load_into_memory()
    assert joined.join(more, on="label").get_memory_data_size() == ROWS


@case("build_vocabulary")
def vocabulary():
    found = wide().build_vocabulary(["ids", "names"], max_size=1000)
    assert len(found["ids"]) == len(found["names"]) == 1000


@case("describe")
def describe():
    assert wide().describe(["wide", "ids"])["wide"].mean.shape == (WIDTH,)


@case()
def scans_of_groups():
    dataset, seen = wide(group_by="user", order_by="item"), ff.col("ids").history(100)
    assert 0.9 * ROWS < dataset.filter(seen.length() > 0).get_memory_data_size() < ROWS
    assert len(dataset.build_vocabulary(seen % 100_000, max_size=1000)["ids"]) == 1000


@case("profile")
def profile():
    (dataset := wide()).set_features(ff.Features(ids=ff.col("ids").lookup(ff.Vocabulary([1]))))
    found = dataset.profile()
    assert (found["ids"].distinct, found["ids"].unknown) == (ROWS * IDS, 1)


@case("to_arrow")
def to_arrow():
    table = wide().to_arrow()
    assert len(table) == ROWS
    return table.nbytes


@case("preprocess_instance", "postprocess_instance", "get_pv_data_size")
def page_views():
    dataset = wide(enable_pv_merge=True)
    dataset.preprocess_instance()
    assert (dataset.get_pv_data_size(), count(dataset)) == (10_000, ROWS)
    dataset.postprocess_instance()


@case("slots_shuffle")
def slots_shuffle():
    dataset = wide(fea_eval=True, candidate_size=ROWS)
    with pytest.raises(ff.ConfigError, match=r"needs about \d+ bytes"):
        dataset.slots_shuffle(["ids"])
    dataset.update_settings(candidate_size=5000)
    dataset.slots_shuffle(["ids", "wide"], seed=1)
    assert count(dataset) == ROWS


@case("tdm_sample", "fleetfeed.write_tdm_tree")
def tdm_sample():
    ff.write_tdm_tree("items.tree", range(100, 200))
    (dataset := wide()).tdm_sample("items", "items.tree", [1], 7, seed=1, id_slot="item")
    assert dataset.get_memory_data_size() == 2 * ROWS


@case("_generate_local_tables_unlock")
def distinct_ids():
    (dataset := wide())._set_generate_unique_feasigns(True, 4)
    shards = dataset._generate_local_tables_unlock()
    assert sum(map(len, shards)) >= ROWS * IDS
    return sum(shard.nbytes for shard in shards)


@case("fleetfeed.train_from_dataset", "FileInstantDataset.write")
def binary_records():
    slots, records = [SLOTS[3], SLOTS[5]], ff.FileInstantDataset()
    assert records.write("records.bin", slots, wide()) == ROWS
    records.init(use_var=slots, **SETTINGS)
    records.set_filelist("records.bin")
    assert ff.train_from_dataset(len, records, thread=2) == -(-ROWS // 256)


@case("__iter__", "state_dict", "load_state_dict")
def stream_with_one_window():
    stream = queue(shuffle_buffer=ROWS)
    stream.load_state_dict(stream.state_dict(next(islice(stream, 399, None))))
    assert count(stream) == ROWS - 400 * 256


@case("equal_steps")
def stream_with_many_windows():
    assert count(queue(shuffle_buffer=4000, spill_dir=None).equal_steps()) == ROWS


@case()
def stream_without_a_disk():
    with pytest.raises(ff.DataError, match=r"would need \d+ more bytes"):
        count(ff.Loader(queue(shuffle_buffer=ROWS, spill_dir=None), seed=1))


@case("set_data", "set_features")
def stream_of_a_table():
    stream = queue(parse_logkey=False, batch_size=2048)
    stream.set_data(table_without_memory())
    stream.set_features(ff.Features(holds=large_values()))
    assert count(islice(stream, 4)) == 4 * 2048


@case("build_vocabulary")
def stream_vocabulary():
    found = queue().build_vocabulary(["ids", "names"], max_size=1000)
    assert len(found["ids"]) == len(found["names"]) == 1000


@case("describe")
def stream_describe():
    assert queue().describe("wide")["wide"].mean.shape == (WIDTH,)


@case("profile")
def stream_profile():
    assert queue().profile()["names"].lengths == {NAMES: ROWS}


@case("to_arrow")
def stream_to_arrow():
    table = queue().to_arrow()
    assert len(table) == ROWS
    return table.nbytes


@case("fleetfeed.metrics.auc")
def auc():
    """It has no limit of its own, so it is given arrays of ten times the others' limit."""
    rows, random = 10 * LIMIT // 24, np.random.default_rng(0)
    labels, groups, scores = (
        np.zeros(rows, int),
        random.integers(0, 1000, rows),
        random.random(rows),
    )
    labels[::30] = 1
    assert 0.49 < ff.metrics.auc(labels, scores, groups=groups) < 0.51
    return labels.nbytes + groups.nbytes + scores.nbytes


@case()
def inspect():
    slots = [f"--slot={slot.name}:int64" for slot in NARROW_SLOTS]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert not cli.main(["inspect", "narrow.txt", "--json", *slots])
    assert json.loads(printed.getvalue())["rows"] == NARROW_ROWS


def report(name):
    try:
        rise, result = rise_during(CASES[name])
        found = {"rise": rise // MIB, "allowed": (LIMIT + BUFFERS + (result or 0)) // MIB}
    except BaseException:
        found = {"error": traceback.format_exc()}
    print(json.dumps({"case": name, **found, "cpu": round(time.process_time(), 1)}), flush=True)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    prepare()
    for name in sys.argv[2:] or CASES:
        if not (child := os.fork()):
            report(name)
            os._exit(0)
        os.waitpid(child, 0)
