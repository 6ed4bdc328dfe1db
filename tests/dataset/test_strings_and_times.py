"""Slots of strings and times, on every way that rows take."""

import csv
import datetime
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from cluster import outcome_of, own_rank
from samples import global_order, rows_of, shards

import fleetfeed as ff

SLOTS = [
    ff.Slot("request", "string", []),
    ff.Slot("time", "time", [], unit="ms"),
    ff.Slot("city", "string", [], default=""),
    ff.Slot("words", "string", separator="|"),
    ff.Slot("label", "int64", []),
]
START_MS = 1_772_323_200_000  # A Sunday's midnight.


def write_log(path, count):
    draw, rows = random.Random(count), []
    for number in range(count):
        words = draw.choices(["a", "é😀", "7.0", "long " * 50 + "word"], k=draw.randrange(4))
        city = draw.choice(["", "Oslo", "São Paulo, SP", f"town {draw.randrange(50)}"])
        rows.append([f"{number:06}", START_MS + draw.randrange(10**9), city, words, number % 2])
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(slot.name for slot in SLOTS)
        writer.writerows([*row[:3], "|".join(row[3]), row[4]] for row in rows)
    return str(path), [[[r], [ms * 1000], [city], words, [y]] for r, ms, city, words, y in rows]


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log.csv", 300)


def read(path, **settings):
    return ff.read(path, SLOTS, **{"fleet": ff.ALONE, "batch_size": 32, **settings})


def shuffle_each_way(path, folder):
    results = {}
    ways = {
        "shared": {"transport": "auto"},
        "grpc": {"transport": "grpc", "fleet_send_batch_size": 7},
        "spilled": {"memory_limit": 1 << 20, "spill_dir": folder},
    }
    for name, settings in ways.items():
        dataset = read(path, fleet=ff.init(), **settings)
        dataset.global_shuffle(seed=3)
        results[name] = rows_of(dataset)
    vocabulary = dataset.build_vocabulary("city")["city"]
    dataset.update_settings(group_by="city", order_by="time")
    dataset.global_shuffle(seed=3)
    return results, vocabulary.strings.tolist(), vocabulary.counts.tolist(), rows_of(dataset)


@pytest.mark.filterwarnings("ignore:.*in memory")
def test_across_trainers(cluster, tmp_path):
    path, rows = write_log(tmp_path / "log.csv", 12_000)
    results = cluster.run(shuffle_each_way, 2, path=path, folder=str(tmp_path))
    for (held, cities, counts, _), shard in zip(results, shards(rows, 3, 0, 2), strict=True):
        assert held == dict.fromkeys(held, shard)
        assert dict(zip(cities, counts, strict=True)) == Counter(row[2][0] for row in rows)
        assert cities == results[0][1]
    grouped = [row for *_, own in results for row in own]
    groups = [[row for row in rows if row[2] == [city]] for city in {r[2][0]: 0 for r in grouped}]
    assert grouped == [row for group in groups for row in sorted(group, key=lambda row: row[1])]


def shuffle_with_another_default(path):
    slots = [ff.Slot("city", "string", [], default=str(own_rank()))]
    return outcome_of(lambda: ff.read(path, slots).global_shuffle())["message"]


def test_ranks_whose_defaults_differ_are_refused(cluster, log):
    for message in cluster.run(shuffle_with_another_default, 2, path=log[0]):
        assert "default" in message


@pytest.mark.parametrize("stream", [False, True])
def test_the_cache_keeps_them_and_knows_a_slots_rules(log, tmp_path, stream):
    path, rows = log
    cached = {"cache_dir": tmp_path / "cache", "stream": stream}
    for _ in range(2):
        assert rows_of(read(path, **cached)) == rows
    for default in "x", "y":
        slots = [ff.Slot("city", "string", [], default=default)]
        cities = rows_of(ff.read(path, slots, fleet=ff.ALONE, **cached))
        assert cities == [[[row[2][0] or default]] for row in rows]


def test_a_loader_resumes_with_them(log):
    path, rows = log
    loader = ff.Loader(read(path), seed=5)
    batches = iter(loader)
    first = rows_of([next(batches), next(batches)])
    resumed = ff.Loader(read(path), seed=5)
    resumed.load_state_dict(loader.state_dict())
    assert first + rows_of(resumed) == global_order(rows, 5, 0)


def test_padding_rows_hold_empty_strings(log):
    *_, last = read(log[0], last_batch="pad")
    assert rows_of([last]) == log[1][288:] + [[[""], [0], [""], [], [0]]] * 20


@pytest.mark.parametrize("stream", [False, True])
def test_a_whole_shard_as_a_table_comes_back_the_same(log, stream):
    path, rows = log
    table = read(path, stream=stream, last_batch="drop").to_arrow()
    text = pa.large_string()
    types = [text, pa.timestamp("us", "UTC"), text, pa.large_list(text), pa.int64()]
    assert table.schema.types == types
    copy = ff.QueueDataset()
    copy.init(use_var=SLOTS, batch_size=50)
    copy.set_data(table)
    assert rows_of(copy) == rows


def test_a_table_has_the_shuffled_order_and_the_features(log):
    dataset = read(log[0])
    dataset.global_shuffle(seed=1)
    dataset.set_features(ff.Features(count=ff.col("words").length()))
    table, rows = dataset.to_arrow(), global_order(log[1], 1, 0)
    assert table["request"].to_pylist() == [row[0][0] for row in rows]
    assert table["count"].to_pylist() == [len(row[3]) for row in rows]
    assert dataset.filter(ff.col("label") == 2).to_arrow() == table.slice(0, 0)


def test_selections_know_them(log):
    dataset, rows = read(log[0]), log[1]
    cutoff = datetime.datetime(2026, 3, 5, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=1)))
    late = [row for row in rows if row[1][0] >= cutoff.timestamp() * 10**6]
    assert rows_of(dataset.filter(ff.col("time") >= cutoff)) == late
    assert rows_of(dataset.filter(ff.col("city") == "Oslo")) == [
        r for r in rows if r[2] == ["Oslo"]
    ]
    first, second = map(rows_of, dataset.split([0.5, 0.5], by="city"))
    assert sorted(first + second) == rows
    assert {row[2][0] for row in first}.isdisjoint(row[2][0] for row in second)


def test_features_of_them_are_served_as_they_were_trained(log, tmp_path):
    dataset, rows = read(log[0], batch_size=300), log[1]
    words = dataset.build_vocabulary("words")["words"]
    time = ff.col("time")
    features = ff.Features(
        index=ff.col("words").lookup(words),
        hour=time.hour(),
        weekday=time.weekday(),
        days=(time - datetime.date(2026, 3, 1)) // datetime.timedelta(days=1),
        is_unknown=ff.col("city") == "",
    )
    dataset.set_features(features)
    (batch,) = dataset
    times = [datetime.datetime.fromtimestamp(r[1][0] / 1e6, datetime.timezone.utc) for r in rows]
    assert batch["hour"].tolist() == [each.hour for each in times]
    assert batch["weekday"].tolist() == [each.weekday() for each in times]
    assert batch["days"].tolist() == [each.day - 1 for each in times]
    assert batch["is_unknown"].tolist() == [row[2] == [""] for row in rows]

    features.save(tmp_path / "features")
    loaded = ff.Features.load(tmp_path / "features")
    assert loaded.vocabularies["index"].decode(batch["index"]).tolist() == [row[3] for row in rows]
    request = {"words": ["|".join(row[3]) for row in rows], "city": [r[2][0] or None for r in rows]}
    for given in times, [row[1][0] // 1000 for row in rows]:
        served = loaded(request | {"time": given})
        for name in "index", "hour", "weekday", "days", "is_unknown":
            assert served[name].tolist() == batch[name].tolist()


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        (lambda: ff.col("city") + 1, "not strings"),
        (lambda: ff.col("label") > datetime.date(2026, 1, 1), 'the type "time"'),
        (lambda: ff.col("time") > datetime.timedelta(1), "cannot be compared"),
        (lambda: (ff.col("time") // 60_000_000 * 60_000_000).hour(), "has no unit"),
        (lambda: (abs(ff.col("time")) + 1).weekday(), "has no unit"),
    ],
)
def test_what_they_cannot_mean_is_refused(log, expression, words):
    with pytest.raises(ff.ConfigError, match=words):
        read(log[0]).set_features(ff.Features(x=expression()))


def test_a_rounded_time_keeps_its_hour(log):
    dataset, time = read(log[0]), ff.col("time")
    dataset.set_features(ff.Features(hour=(time - time % datetime.timedelta(minutes=5)).hour()))
    hours = [ms // 3_600_000_000 % 24 for _, (ms,), *_ in log[1]]
    assert dataset.to_arrow()["hour"].to_pylist() == hours


def test_a_request_is_read_as_its_cells_were():
    dataset = ff.InMemoryDataset()
    slots = [ff.Slot("v", "int64", [], hashed="value"), ff.Slot("w", "string", separator="|")]
    dataset.init(use_var=slots)
    dataset.set_features(features := ff.Features(x=ff.col("v") == "7", y=ff.col("w").length()))
    served = features({"v": ["7.0", 7, "8"], "w": [["a"], "", None]})
    assert (served["x"].tolist(), served["y"].tolist()) == ([1, 1, 0], [1, 0, 0])


def test_a_vocabulary_gives_its_ids_or_strings_back():
    assert ff.Vocabulary([3]).decode([0], unknown=2**64 - 1).tolist() == [-1]
    words = ff.Vocabulary(pa.chunked_array([["a"]])).decode(ff.Ragged([1], [0, 0, 1]))
    assert words.to_padded().tolist() == [[""], ["a"]]
    assert ff.Vocabulary([30, -1]).decode(np.array([[2], [1]])).tolist() == [[-1], [30]]
    vocabulary = ff.Vocabulary(["hat", ""])
    assert vocabulary.decode([2, 1, 0], unknown=None).tolist() == ["", "hat", None]
    for indices, words in (
        ([0], "unknown="),
        ([3], "end at 2"),
        ([-1], "end at 2"),
        ([1.5], "integ"),
    ):
        with pytest.raises(ff.ConfigError, match=words):
            vocabulary.decode(indices)
