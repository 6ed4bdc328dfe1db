"""`filter`, `downsample`, `describe` and `build_vocabulary` of expressions, against pandas."""

from collections import Counter

import numpy as np
import pytest
from click_log import draw_rows, log_dataset, rows_in, run_in, write_log
from thread_fleet import on_every_rank, thread_fleets

import fleetfeed as ff
from fleetfeed.dataset.features import counting, scan

ROWS = [row | {"time": row["n"] * 7919 % 1009} for row in draw_rows(1000)]
GROUPS = {"group_by": "user", "order_by": "time"}
SEEN = ff.col("item").history(3)
IS_KNOWN = (SEEN.length() == 3) & (ff.later_rows() > 0)
DRAWN = ff.negatives(ff.Vocabulary(range(9)), 1, power=0)
LOGARITHM = abs(ff.col("dense")).log1p()


def frame():
    import pandas as pd  # Here, since each trainer imports this file.

    log = pd.DataFrame(ROWS).sort_values("time")
    items = log.groupby("user")["item"]
    log["before"] = items.cumcount()
    log["after"] = items.cumcount(ascending=False)
    past = items.agg(list)
    log["known"] = (log["before"] >= 3) & (log["after"] > 0)
    log["seen"] = [past[u][:k][-3:] for u, k in zip(log["user"], log["before"], strict=True)]
    return log.sort_index()


def entries(vocabulary):
    known = vocabulary.decode(range(1, len(vocabulary))).tolist()
    return [list(each) for each in zip(known, vocabulary.counts.tolist(), strict=True)]


def ranked(lists):
    counts = Counter(each for values in lists for each in values)
    return sorted(map(list, counts.items()), key=lambda entry: (-entry[1], entry[0] % 2**64))


def scan_in_every_state(folder, options):
    counting._BYTES_PER_ROUND, scan._SLICE_BYTES = 9000, 20_000
    dataset, results = log_dataset(folder, ff.init(), **GROUPS, **options), []
    for next_state in dataset.global_shuffle, lambda seed: None:
        before, known = rows_in(dataset), dataset.filter(IS_KNOWN)
        held = [row["n"] for row in rows_in(known)]
        sample = dataset.downsample(0.25, IS_KNOWN, weight="weight")
        found = dataset.describe({"seen": SEEN.length(), "log": LOGARITHM})
        vocabularies = dataset.build_vocabulary({"seen": SEEN.pad(3), "tags": ff.col("tags") % 7})
        drawn = [DRAWN * ff.col("n"), DRAWN * (ff.col("n") + 0 * ff.later_rows())]
        known.update_settings(group_by=None, order_by=None)
        known.global_shuffle(seed=3)
        results.append(
            {
                "is as it was": rows_in(dataset) == before,
                "rows stayed": held == [row["n"] for row in before if row["n"] in set(held)],
                "shuffled": [row["n"] for row in rows_in(known)],
                "weights": [[row["n"], row["weight"]] for row in rows_in(sample)],
                "drawn": [float(dataset.describe({"x": each})["x"].mean[0]) for each in drawn],
                "figures": {
                    name: [each.mean.tolist(), each.std.tolist(), each.quantiles(0.3).tolist()]
                    for name, each in found.items()
                },
                "vocabularies": {name: entries(each) for name, each in vocabularies.items()},
            }
        )
        next_state(seed=1)
    return results


def table(slots, **columns):
    dataset = ff.InMemoryDataset()
    dataset.init(batch_size=100, use_var=slots)
    dataset.set_data(columns)
    dataset.load_into_memory()
    return dataset


@pytest.mark.parametrize(
    "setup", [(1, "auto", False), (1, "auto", True), (3, "auto", False), (2, "grpc", True)], ids=str
)
def test_expressions_of_groups_need_no_shuffle(cluster, tmp_path, setup):
    ranks = run_in(cluster, setup, scan_in_every_state, write_log(tmp_path / "log", ROWS))
    log = frame()
    is_known, lengths = log["known"], log["seen"].map(len)
    logarithms = np.log1p(np.abs(np.array(log["dense"].tolist(), "f4")))
    # The order is that of a file of the chosen rows, and the sample that of a plain condition.
    slots = [ff.Slot(name, "int64", shape=[]) for name in ("n", "known")]
    plain = table(slots, n=log["n"].to_numpy(), known=is_known.to_numpy(int))
    (known := plain.filter(ff.col("known") == 1)).global_shuffle(seed=3)
    order = [row["n"] for row in rows_in(known)]
    sample = [row["n"] for row in rows_in(plain.downsample(0.25, ff.col("known") == 1))]
    plain.set_features(ff.Features(drawn=DRAWN * ff.col("n")))
    drawn = np.mean([row["drawn"] for row in rows_in(plain)])
    assert sorted(order) == log["n"][is_known].tolist()

    for results in zip(*ranks, strict=True):
        weights = sorted(each for found in results for each in found["weights"])
        assert weights == [[n, 4 if is_known[n] else 1] for n in sample]
        for rank, found in enumerate(results):
            assert found["is as it was"]
            assert found["rows stayed"]
            assert found["drawn"] == [drawn] * 2
            assert found["shuffled"] == order[rank :: len(ranks)]
            assert found["vocabularies"] == {
                "seen": ranked(log["seen"]),
                "tags": ranked([tag % 2**64 % 7 for tag in tags] for tags in log["tags"]),
            }
            assert found["figures"] == ranks[0][0]["figures"]
    for name, values in ("seen", lengths.to_numpy()), ("log", logarithms.astype(float)):
        quantile = np.quantile(values, 0.3, axis=0, method="inverted_cdf")
        expected = [values.mean(axis=0), values.std(axis=0), quantile]
        np.testing.assert_allclose(ranks[0][0]["figures"][name], expected, rtol=1e-6)


@pytest.fixture
def folder(tmp_path):
    return write_log(tmp_path / "log", ROWS)


def test_groups_of_another_grouping_are_formed_anew(folder):
    dataset = log_dataset(folder, group_by="label", order_by="time")
    dataset.global_shuffle(seed=1)
    dataset.update_settings(**GROUPS)
    assert entries(dataset.build_vocabulary(SEEN)["item"]) == ranked(frame()["seen"])
    assert dataset.filter(IS_KNOWN).get_memory_data_size() == frame()["known"].sum()


@pytest.mark.parametrize(
    "call",
    [
        lambda dataset, fleet, n: dataset.describe({"x": ff.col("item") % n}, fleet),
        lambda dataset, fleet, n: dataset.describe({"x": SEEN if n == 2 else "item"}, fleet),
        lambda dataset, fleet, n: dataset.build_vocabulary(ff.col("item").history(n), fleet),
        lambda dataset, fleet, n: dataset.build_vocabulary("item", fleet, max_size={"item": n}),
        lambda dataset, fleet, n: dataset.filter(SEEN.length() > n, fleet),
        lambda dataset, fleet, n: (
            dataset.update_settings(order_by=["time", "n"][n - 2]),
            dataset.filter(IS_KNOWN, fleet),
        ),
    ],
)
def test_ranks_that_differ_are_refused(folder, call):
    fleets = thread_fleets(2)
    datasets = [log_dataset(folder, fleet, **GROUPS) for fleet in fleets]
    for outcome in on_every_rank(call, datasets, fleets, [2, 3]):
        assert (outcome["error"], "the ranks differ" in outcome["message"]) == ("FleetError", True)


def test_a_stream_takes_expressions_of_rows(folder):
    stream, dataset = (log_dataset(folder, kind=k) for k in (ff.QueueDataset, ff.InMemoryDataset))
    crossed = ff.cross("tags", "label", buckets=50)
    assert stream.build_vocabulary(crossed) == dataset.build_vocabulary(crossed)
    assert repr(stream.describe(LOGARITHM)) == repr(dataset.describe(LOGARITHM))
    for call in stream.describe, stream.build_vocabulary:
        with pytest.raises(ff.ConfigError, match="load the rows into an InMemoryDataset"):
            call(SEEN)
    with pytest.raises(ff.ConfigError, match="need the settings group_by and order_by"):
        dataset.filter(IS_KNOWN)


def test_a_name_means_the_stored_slot_or_else_the_feature():
    dataset = table([ff.Slot("x", "int64", shape=[])], x=[1, 3])
    dataset.set_features(features := ff.Features(x=ff.col("x") * 10, added=ff.col("x") + 1))

    def means(wanted):
        return {name: float(each.mean) for name, each in dataset.describe(wanted).items()}

    assert means(None) == means("x") == means(dataset.describe()) == {"x": 2}
    assert means(["added", "x"]) == {"added": 3, "x": 2}
    assert means(features) == means([ff.col("x") * 10, "added"]) == {"x": 20, "added": 3}
    assert means({"a": "x", "x": "added"}) == {"a": 2, "x": 3}
    for wanted, problem in [
        ("y", r"slots are \['x'\], and the features \['x', 'added'\]"),
        (["x", ff.col("x") + 1], "a name twice"),
        ({"x": np.log1p}, "names and expressions"),
        ({"y": ff.col("y")}, "no slot 'y' is stored"),
    ]:
        with pytest.raises(ff.ConfigError, match=problem):
            dataset.describe(wanted)
    with pytest.raises(ff.ConfigError, match="holds floats"):
        dataset.build_vocabulary(ff.col("x") / 2)


def test_a_quantile_of_an_expression_is_reached_by_its_own_value():
    dataset = table([ff.Slot("x", "int64", shape=[])], x=list(range(1, 101)))
    third = ff.col("x") / 3
    edges = dataset.describe(third)["x"].quantiles((np.arange(100) + 0.5) / 100)
    dataset.set_features(ff.Features(bucket=third.bucketize(edges)))
    assert next(iter(dataset))["bucket"].tolist() == list(range(1, 101))


@pytest.mark.parametrize("slot", [ff.Slot("w", "string"), ff.Slot("w", "int64", hashed=True)])
def test_a_vocabulary_of_words_has_no_padding_and_fits_their_slot(slot):
    dataset, words = table([slot], w=[["a", "b", "c"], [], ["c"], ["b", "c"]]), ff.col("w")
    last = dataset.build_vocabulary(words.pad(2, side="left"))["w"]
    assert last.counts.tolist() == [3, 2]
    assert last.strings is None if slot.hashed else last.strings.tolist() == ["c", "b"]
    dataset.set_features(ff.Features(w=words.lookup(last).pad(3)))
    assert next(iter(dataset))["w"].tolist() == [[0, 2, 1], [0, 0, 0], [1, 0, 0], [2, 1, 0]]
    more = dataset.build_vocabulary("w", extend={"w": last})["w"]
    assert more.counts.tolist() == [6, 4, 1]


def test_a_vocabulary_is_extended_as_a_lookup_reads_it():
    hashed = table([ff.Slot("u", "int64", shape=[], hashed=True)], u=["17", "5", "17", "x"])
    more = hashed.build_vocabulary("u", extend={"u": ff.Vocabulary([5, 17])})["u"]
    assert more.counts.tolist() == [1, 2, 1]
    hashed.set_features(ff.Features(u=ff.col("u").lookup(more)))
    assert next(iter(hashed))["u"].tolist() == [2, 1, 2, 3]

    plain = table([ff.Slot("u", "int64", shape=[])], u=[17, 5])
    bucketed = table([ff.Slot("u", "int64", shape=[], buckets=10)], u=[17, 5])
    with pytest.raises(ff.ConfigError, match="no id is 17"):
        bucketed.build_vocabulary("u", extend={"u": ff.Vocabulary([5, 17])})
    with pytest.raises(ff.ConfigError, match="declare both slots alike"):
        plain.build_vocabulary("u", extend=bucketed.build_vocabulary("u"))


def test_padding_is_left_out_or_refused():
    dataset, tags = table([ff.Slot("tags", "int64")], tags=[[0, 11, 12], [], [11]]), ff.col("tags")
    assert entries(dataset.build_vocabulary(tags.pad(2) % 10)["tags"]) == [[1, 2], [0, 1]]
    with pytest.raises(ff.ConfigError, match="add would make padding count as an id"):
        dataset.build_vocabulary(tags.pad(2) + 1)


def test_bounds_may_differ_by_slot(folder):
    dataset, log = log_dataset(folder), frame()
    found = dataset.build_vocabulary(
        ["user", "item", "tags"], min_count={"user": 5}, max_size={"tags": 4, "item": None}
    )
    assert {name: entries(each) for name, each in found.items()} == {
        "user": [each for each in ranked([log["user"].tolist()]) if each[1] >= 5],
        "item": ranked([log["item"].tolist()]),
        "tags": ranked(log["tags"])[:3],
    }
    for bound in "min_count", "max_size":
        with pytest.raises(ff.ConfigError, match=f"{bound} names 'usr'"):
            dataset.build_vocabulary("user", **{bound: {"usr": 2}})
        with pytest.raises(ff.ConfigError, match=bound):
            dataset.build_vocabulary("user", **{bound: {"user": 0}})
