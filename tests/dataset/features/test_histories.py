"""Histories and `later_rows` against pandas."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click_log import draw_rows, every_setup, log_dataset, rows_in, run_in, write_log
from cluster import outcome_of

import fleetfeed as ff
from fleetfeed import col

ROWS = draw_rows(1200)
BY_USER = {"group_by": "user", "order_by": "time", "batch_size": 7}
CLICKED = col("label") == 1
FEATURES = ff.Features(
    items=col("item").history(3),
    clicks=col("item").history(4, where=CLICKED),
    clicked_tags=col("tags").history(5, where=CLICKED),
    large_tags=col("tags").history(5, where=col("tags") > 30),
    halves=(col("label") / 2).history(2),
    later=ff.later_rows(),
)


def expected_of(rows):
    expected = {}
    for _, group in pd.DataFrame(rows).sort_values(["time", "n"]).groupby("user"):
        for time, moment in group.groupby("time"):
            earlier = group[group["time"] < time]
            clicks = earlier[earlier["label"] == 1]
            seen = {
                "items": earlier["item"].tolist()[-3:],
                "clicks": clicks["item"].tolist()[-4:],
                "clicked_tags": [tag for tags in clicks["tags"] for tag in tags][-5:],
                "large_tags": [tag for tags in earlier["tags"] for tag in tags if tag > 30][-5:],
                "halves": (earlier["label"] / 2).tolist()[-2:],
            }
            for place, n in enumerate(moment["n"], len(earlier) + 1):
                expected[n] = rows[n] | seen | {"later": len(group) - place}
    return [expected[n] for n in range(len(rows))]


@pytest.fixture(scope="module")
def expected():
    return expected_of(ROWS)


def by_number(rows):
    return sorted(rows, key=lambda row: row["n"])


def read_with_a_break(folder, options):
    def new_loader():
        dataset = log_dataset(folder, ff.init(), **options, **BY_USER, last_batch="pad")
        dataset.set_features(FEATURES)
        return ff.Loader(dataset, seed=7)

    first, second = new_loader(), new_loader()
    batches = iter(first)
    rows = rows_in([next(batches), next(batches)])
    second.load_state_dict(first.state_dict())
    batches.close()
    return rows + rows_in(second)


@every_setup
def test_a_row_sees_only_earlier_moments_in_any_fleet(cluster, tmp_path, setup, expected):
    ranks = run_in(cluster, setup, read_with_a_break, write_log(tmp_path / "log", ROWS))
    assert by_number(row for rows in ranks for row in rows) == expected


def test_a_moment_may_span_the_parts_of_a_large_batch(tmp_path):
    rows = [
        row | {"user": row["n"] // 9000, "time": row["n"] // 4500 + (row["n"] % 1000 == 0)}
        for row in draw_rows(9500)
    ]
    dataset = log_dataset(write_log(tmp_path / "log", rows), **BY_USER)
    dataset.set_features(FEATURES)
    assert by_number(rows_in(ff.Loader(dataset, seed=1))) == expected_of(rows)


def timed(folder, times, slot=None, **settings):
    folder.mkdir(exist_ok=True)
    if not (path := folder / "log.csv").exists():
        path.write_text("user,time\n" + "".join(f"5,{time}\n" for time in times))
    slots = [ff.Slot("user", "int64", []), slot or ff.Slot("time", "int64", [])]
    return ff.read(path, slots, **{"group_by": "user", "order_by": "time", **settings})


def lengths_in(dataset):
    dataset.set_features(ff.Features(x=col("user").history(5).length()))
    return [row["x"] for row in rows_in(ff.Loader(dataset, seed=1))]


WHOLE = ["2026-03-01T08:00:00", "2026-03-01T08:00:01.000"]
FINE = ["2026-03-01T08:00:00.9", "2026-03-01T08:00:00.1"]


def test_an_order_that_has_lost_digits_is_refused(tmp_path):
    whole = timed(tmp_path / "whole", WHOLE)
    assert lengths_in(whole) == [0, 1]
    assert lengths_in(timed(tmp_path / "fine", FINE, ff.Slot("time", "time", []))) == [0, 1]
    whole.set_features(None)
    cached = [timed(tmp_path / "fine", FINE, cache_dir=tmp_path / "cache") for _ in range(2)]
    table = ff.InMemoryDataset()
    table.init(use_var=[ff.Slot(name, "int64", []) for name in ("user", "time")], **BY_USER)
    table.set_data({"user": [5, 5], "time": np.array(FINE, "datetime64[ms]")})
    table.load_into_memory()
    made = ff.concat([whole, cached[0]]), cached[0].downsample(1, weight="weight")
    for dataset in *cached, table, *made:
        with pytest.raises(ff.ConfigError, match="lost their fractions of a second: declare"):
            lengths_in(dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order_by": None}, "set order_by"),
        ({"slot": ff.Slot("time", "float32", [])}, "a float32 rounds a time"),
        ({"slot": ff.Slot("time", "int64", [], hashed=True)}, "have no order"),
        ({"slot": ff.Slot("time", "int64", [], buckets=2)}, "have no order"),
    ],
    ids=str,
)
def test_a_group_without_a_true_order_has_no_past(tmp_path, options, message):
    dataset = timed(tmp_path, [1, 2], **options)
    for expression in col("user").history(5), ff.later_rows():
        with pytest.raises(ff.ConfigError, match=message):
            dataset.set_features(ff.Features(x=expression))


def read_wrongly(folder):
    rank = ff.init().worker_index()
    dataset = timed(Path(folder, str(rank)), FINE if rank else WHOLE, fleet=ff.ALONE)
    dataset.set_features(ff.Features(x=col("user").history(5)))
    shared = log_dataset(f"{folder}/log", ff.init(), **BY_USER)
    shared.set_features(FEATURES)
    shared.local_shuffle()
    loader = ff.Loader(dataset, fleet=ff.init(), seed=1)
    return [str(outcome_of(partial(list, batches))) for batches in (loader, shared)]


def test_no_trainer_sees_a_past_that_another_would_change(cluster, tmp_path):
    write_log(tmp_path / "log", ROWS[:50])
    for one_has_fractions, grouped_locally in cluster.run(read_wrongly, 2, folder=str(tmp_path)):
        assert "lost their fractions" in one_has_fractions
        assert "only this trainer's part" in grouped_locally


def test_a_condition_must_fit_the_rows(tmp_path):
    dataset = log_dataset(write_log(tmp_path / "log", ROWS[:50]), **BY_USER)
    with pytest.raises(ff.ConfigError, match="where must be a comparison"):
        dataset.set_features(ff.Features(x=col("item").history(2, where=col("label"))))
    dataset.set_features(ff.Features(x=col("item").history(2, where=col("tags") > 1)))
    with pytest.raises(ff.DataError, match="results in a row of 1 values"):
        list(ff.Loader(dataset, seed=1))
