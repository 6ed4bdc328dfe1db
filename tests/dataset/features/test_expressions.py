"""Every expression against numpy or plain Python."""

import itertools
import struct
from datetime import datetime, timezone

import numpy as np
import pytest
from click_log import draw_rows, log_dataset, rows_in, write_log
from samples import load_text, rows_of

import fleetfeed as ff
from fleetfeed import _native, col

ROWS = draw_rows(200)
DENSE = np.array([row["dense"] for row in ROWS], np.float32)
TIME, LABEL = (np.array([row[name] for row in ROWS]) for name in ("time", "label"))
TAGS = [row["tags"] for row in ROWS]
GENRES = {3: [7, 8], 5: [], 11: [9]}


@pytest.fixture
def dataset(tmp_path):
    return log_dataset(write_log(tmp_path / "log", ROWS))


def each(function):
    return [function(row) for row in ROWS]


def crossed(*ids):
    return _native.xxh64(struct.pack(f"<{len(ids)}q", *ids), 0) % 1000


def utc(row):
    return datetime.fromtimestamp(row["time"], timezone.utc)


CASES = {
    "log1p": (
        col("dense").clip(0, None).log1p(),
        np.log1p(DENSE.clip(0).astype(float)).astype(np.float32),
    ),
    "clip by column": (col("dense").clip([0, 2], 5), DENSE.clip([0, 2], 5)),
    "arithmetic": ((col("dense") * 0.1 + 3) / 7 - 1, (DENSE * 0.1 + 3) / 7 - 1),
    "reflected": (2 - col("label") * 3, 2 - LABEL * 3),
    "broadcast": (col("dense") * col("label"), DENSE * LABEL[:, None]),
    "floor": (col("time") // 70001, TIME // 70001),
    "true division": (col("time") / 3, (TIME / 3).astype(np.float32)),
    "signs": (abs(-col("time")) + (-col("label")), abs(TIME) - LABEL),
    "power": (col("dense") ** 2, DENSE**2),
    "fill_nan": ((col("label") / col("label")).fill_nan(-1), np.where(LABEL, 1.0, -1.0)),
    "standardize": (
        col("dense").standardize([1, 2], [3, 0]),
        ((DENSE.astype(float) - [1, 2]) / [3, 1]).astype(np.float32),
    ),
    "bucketize": (col("dense").bucketize([0, 2, 2, 500]), np.digitize(DENSE, [0, 2, 2, 500])),
    "edges by column": (
        col("dense").bucketize([[0, 3], [100, 5]]),
        np.stack([np.digitize(DENSE[:, 0], [0, 100]), np.digitize(DENSE[:, 1], [3, 5])], 1),
    ),
    "logic": (
        ~((col("time") >= 0) & (col("label") == 1)) | (col("time") < -900000),
        (~((TIME >= 0) & (LABEL == 1)) | (TIME < -900000)).astype(int),
    ),
    "unsigned modulo": (col("item") % 7, each(lambda row: row["item"] % 2**64 % 7)),
    "isin": (
        col("tags").isin({1, -3, 59}),
        [[int(t in (1, -3, 59)) for t in tags] for tags in TAGS],
    ),
    "hour": (col("time").hour(), each(lambda row: utc(row).hour)),
    "weekday": (col("time").weekday(), each(lambda row: utc(row).weekday())),
    "length": (col("tags").length(), list(map(len, TAGS))),
    "first": (col("tags").first(2), [tags[:2] for tags in TAGS]),
    "last": (col("tags").last(2), [tags[-2:] for tags in TAGS]),
    "pad right": (col("tags").pad(3, value=-9), [[*tags, -9, -9, -9][:3] for tags in TAGS]),
    "pad left": (col("tags").pad(3, side="left"), [[0, 0, 0, *tags][-3:] for tags in TAGS]),
    "ragged and single": (
        col("tags") + col("label"),
        each(lambda row: [t + row["label"] for t in row["tags"]]),
    ),
    "lookup": (
        col("tags").lookup(ff.Vocabulary([5, -1, 0])),
        [[{5: 1, -1: 2, 0: 3}.get(t, 0) for t in tags] for tags in TAGS],
    ),
    "cross": (
        ff.cross("user", "item", buckets=1000),
        each(lambda row: crossed(row["user"], row["item"])),
    ),
    "ragged cross": (
        ff.cross("tags", "user", col("tags").last(2), buckets=1000),
        each(
            lambda row: [
                crossed(*ids)
                for ids in itertools.product(row["tags"], [row["user"]], row["tags"][-2:])
            ]
        ),
    ),
    "join an array": (
        col("item").join([3, 5], [[1.5, 2], [3, 4]]),
        each(lambda row: {3: [1.5, 2], 5: [3, 4]}.get(row["item"], [0, 0])),
    ),
    "join ragged to ragged": (
        col("tags").join(list(GENRES), ff.Ragged.from_lists(GENRES.values())),
        [[g for t in tags for g in GENRES.get(t, [])] for tags in TAGS],
    ),
}


def as_list(values):
    return values if isinstance(values, list) else values.tolist()


@pytest.mark.parametrize("name", CASES)
def test_an_expression_gives_what_numpy_does(dataset, tmp_path, name):
    expression, expected = CASES[name]
    raw = list(dataset)
    features = ff.Features(x=expression)
    dataset.set_features(features)
    assert rows_in(dataset) == [
        row | {"x": x} for row, x in zip(ROWS, as_list(expected), strict=True)
    ]
    features.save(tmp_path / "saved")
    served = ff.Features.load(tmp_path / "saved")
    assert [x for batch in raw for x in served(batch)["x"].tolist()] == as_list(expected)
    request = {slot: each(lambda row, slot=slot: row[slot]) for slot in ROWS[0]}
    assert served(request)["x"].tolist() == as_list(expected)


@pytest.mark.parametrize("kind", [ff.InMemoryDataset, ff.QueueDataset])
@pytest.mark.parametrize("prefetch_batches", [0, 2])
def test_features_read_stored_slots_and_leave_padding_blank(tmp_path, kind, prefetch_batches):
    folder = write_log(tmp_path / "log", ROWS)
    dataset = log_dataset(folder, kind=kind, last_batch="pad", prefetch_batches=prefetch_batches)
    dataset.set_features(
        ff.Features(label=col("label") + 5, old=col("label"), tags=col("tags").pad(1, value=9))
    )
    expected = [
        r | {"label": r["label"] + 5, "old": r["label"], "tags": [*r["tags"], 9][:1]} for r in ROWS
    ]
    assert rows_in(dataset) == expected
    last = list(dataset)[-1]
    assert last.mask.tolist() == [True] * 8 + [False] * 56
    assert not any(last[name][8:].any() for name in last)
    dataset.set_features(None)
    assert rows_in(dataset) == ROWS


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (col("tagz"), "no slot 'tagz' is stored; the nearest is 'tags'"),
        (col("dense").hour(), "it takes integers, not floats"),
        (col("user").last(2), "it takes ragged values"),
        (col("dense") + col("tags"), "cannot be paired"),
        (col("dense") + [1, 2, 3], "cannot be paired with an array"),  # noqa: RUF005
        (col("label") & col("user"), "put each comparison in parentheses"),
        (col("user") % 0, "the divisor is 0"),
        (col("item").history(3), "need the setting group_by"),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_a_feature_that_does_not_fit_is_refused_when_it_is_set(dataset, expression, message):
    with pytest.raises(ff.ConfigError, match=f"feature 'x'.*{message}"):
        dataset.set_features(ff.Features(x=expression))
    assert rows_in(dataset) == ROWS


def test_features_show_shuffled_slots(dataset):
    dataset.update_settings(fea_eval=True)
    dataset.slots_shuffle(["item"], seed=1)
    donated = rows_in(dataset)
    dataset.set_features(ff.Features(item=col("item") % 5, twice=col("label") * 2))
    assert donated != ROWS
    assert rows_in(dataset) == [
        r | {"item": r["item"] % 2**64 % 5, "twice": 2 * r["label"]} for r in donated
    ]


def test_features_leave_a_state_alone(dataset):
    dataset.global_shuffle(seed=3)
    before = dataset.state_dict(next(iter(dataset)))
    dataset.set_features(ff.Features(tags=col("tags").length()))
    assert dataset.state_dict(next(iter(dataset))) == before


def shuffle_with_own_vocabulary(folder):
    fleet = ff.init()
    dataset = log_dataset(folder, fleet)
    dataset.set_features(
        ff.Features(user=col("user").lookup(ff.Vocabulary([fleet.worker_index()])))
    )
    with pytest.raises(ff.FleetError, match="the ranks differ in the features"):
        dataset.global_shuffle(fleet)
    dataset.set_features(ff.Features(user=col("user").lookup(ff.Vocabulary([1]))))
    return dataset.global_shuffle(fleet).instances


def test_ranks_whose_features_differ_cannot_shuffle(cluster, tmp_path):
    folder = write_log(tmp_path / "log", ROWS)
    assert cluster.run(shuffle_with_own_vocabulary, 2, folder=folder) == [100, 100]


def test_a_request_is_read_as_the_slots_were(tmp_path):
    (tmp_path / "log.csv").write_text("city,user\nOslo,1007\nLima,5\n")
    slots = [ff.Slot("city", "int64", [], hashed=True), ff.Slot("user", "int64", [], buckets=10)]
    dataset = log_dataset(tmp_path / "log.csv", use_var=slots, data_format="csv")
    vocabularies = dataset.build_vocabulary(["city", "user"])
    features = ff.Features(**{name: col(name).lookup(vocabularies[name]) for name in vocabularies})
    dataset.set_features(features)
    features.save(tmp_path / "saved")
    served = ff.Features.load(tmp_path / "saved")({"city": ["Oslo", "Lima"], "user": [1007, 5]})
    batch = next(iter(dataset))
    assert {name: served[name].tolist() for name in served} == {n: batch[n].tolist() for n in batch}
    assert sorted(batch["city"]) == sorted(batch["user"]) == [1, 2]


def test_a_ragged_is_indexed_and_padded_like_lists():
    ragged = ff.Ragged.from_lists(TAGS)
    assert [ragged[row].tolist() for row in (0, 7, -1)] == [TAGS[0], TAGS[7], TAGS[-1]]
    assert ragged[150:3:-7].tolist() == TAGS[150:3:-7]
    assert ragged[[4, 4, 1]].tolist() == [TAGS[4], TAGS[4], TAGS[1]]
    assert ragged[LABEL == 1].tolist() == list(itertools.compress(TAGS, LABEL))
    assert ragged[:0].to_padded().shape == (0, 0)
    assert ragged.to_padded().tolist() == [[*tags, 0, 0, 0, 0][:4] for tags in TAGS]
    assert ragged.to_padded(2, "left", -9).tolist() == [[-9, -9, *tags][-2:] for tags in TAGS]
    assert ff.Ragged.from_lists([[2**64 - 1, 1]]).tolist() == [[-1, 1]]
    with pytest.raises(IndexError):
        ragged[200]
    with pytest.raises(ff.ConfigError):
        ff.Ragged.from_lists([[1.5]])


@pytest.fixture
def sites(tmp_path):
    (tmp_path / "sites.csv").write_text("site,small,n\nnews,news,1\n7,7,2\n,mail,3\n")
    slots = [
        ff.Slot("site", "int64", hashed=True),
        ff.Slot("small", "int64", [], hashed=True, buckets=1000),
        ff.Slot("n", "int64", [], buckets=10),
    ]
    return log_dataset(tmp_path / "sites.csv", use_var=slots, data_format="csv")


def test_a_hashed_slot_is_searched_and_served_by_strings(sites, tmp_path):
    features = ff.Features(
        equal=col("site") == "news",
        other=col("small") != "7",
        among=col("small").isin({"mail": 0, "7": 0}.keys()),
        joined=col("site").last(1).join(["7", "news"], [70, 80]),
    )
    by_hand = features(next(iter(sites)))
    sites.set_features(features)
    features.save(tmp_path / "saved")
    request = {"site": ["news", "7", ""], "small": ["news", "7", "mail"]}
    expected = {
        "equal": [[1], [0], []],
        "other": [1, 0, 1],
        "among": [0, 1, 1],
        "joined": [[80], [70], []],
    }
    for batch in by_hand, next(iter(sites)), ff.Features.load(tmp_path / "saved")(request):
        assert {name: batch[name].tolist() for name in expected} == expected
    assert features(request | {"site": [7, 7, 7]})["joined"].tolist() == [[70]] * 3


def test_the_logarithms_of_counts_and_of_the_values_beside_them():
    odd = [-0.0, -0.5, 0.5, 2047.5, 3e38, np.inf, np.nan]
    values = np.array([*range(5000), *odd], np.float32)
    logs = ff.Features(log=col("x").log1p())({"x": values})["log"]
    assert logs.tobytes() == np.log1p(values.astype(float)).astype(np.float32).tobytes()


@pytest.mark.parametrize("rows", [[[1], [2], [3]], [[1, 2], [], [3]], [[], [], [1, 2, 3]]])
def test_padding_to_one_minds_the_rows_where_they_have_as_many_values_in_all(tmp_path, rows):
    text = "".join(" ".join(map(str, [len(row), *row])) + "\n" for row in rows)
    dataset = load_text(tmp_path, text, [ff.Slot("tags", "int64")])
    dataset.set_features(ff.Features(tags=col("tags").pad(1, value=9)))
    assert rows_of(dataset) == [[row[:1] or [9]] for row in rows]
