"""Groups against lists of rows."""

from collections import defaultdict
from itertools import islice, pairwise

import numpy as np
import pytest
from click_log import draw_rows, every_setup, log_dataset, rows_in, run_in, write_log
from samples import global_order, shards

import fleetfeed as ff

ROWS = draw_rows()
BY_USER = {"group_by": "user", "order_by": "time", "batch_size": 7}


def grouped(rows, key="user", order=lambda row: row["time"]):
    """In the order of their first rows."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return [sorted(group, key=order) for group in groups.values()]


def with_history(group):
    times, items = ([row[name] for row in group] for name in ("time", "item"))
    return [row | {"seen": items[: times.index(row["time"])][-3:]} for row in group]


def groups_in(batches):
    groups = []
    for batch in batches:
        rows = rows_in([batch])
        groups += [rows[a:b] for a, b in pairwise(batch.group_offsets.tolist()) if a < len(rows)]
    return groups


def shuffle_groups(folder, options):
    fleet = ff.init()
    dataset = log_dataset(folder, fleet, **options, **BY_USER)
    dataset.set_features(ff.Features(seen=ff.col("item").history(3)))
    results = {"epochs": []}
    for _ in range(2):
        dataset.prepare_shuffle(fleet, seed=7)
        dataset.global_shuffle(fleet)
        results["epochs"].append(groups_in(dataset))
    results["steps"] = len(list(dataset)), len(dataset)
    results["sizes"] = dataset.get_memory_data_size(fleet), dataset.get_pv_data_size(fleet)
    dataset.update_settings(last_batch="drop")
    assert dataset.get_left_out_size() == dataset.get_memory_data_size() - len(rows_in(dataset))
    dataset.update_settings(last_batch="pad")
    assert groups_in(dataset) == results["epochs"][1]
    assert {len(batch.group_offsets) for batch in dataset} == {8}
    dataset.set_features(None)
    clicks = dataset.filter(ff.col("label") == 1, fleet)
    clicks.global_shuffle(fleet, seed=7)
    results["clicks"] = groups_in(clicks)
    dataset.update_settings(group_by="time", order_by=None)
    dataset.global_shuffle(fleet)
    results["by time"] = groups_in(dataset)
    dataset.update_settings(group_by=None)
    dataset.global_shuffle(fleet)
    results["plain"] = rows_in(dataset)
    return results


@every_setup
def test_groups_are_whole_and_in_one_order_in_any_fleet(cluster, tmp_path, setup):
    ranks, size = (
        run_in(cluster, setup, shuffle_groups, write_log(tmp_path / "log", ROWS)),
        setup[0],
    )
    groups = list(map(with_history, grouped(ROWS)))
    for epoch in 0, 1:
        assert [each["epochs"][epoch] for each in ranks] == shards(groups, 7, epoch, size)
    assert len({steps for each in ranks for steps in each["steps"]}) == 1
    assert {tuple(each["sizes"]) for each in ranks} == {(len(ROWS), len(groups))}
    clicks = grouped([row for row in ROWS if row["label"]])
    assert [each["clicks"] for each in ranks] == shards(clicks, 7, 0, size)
    assert [each["by time"] for each in ranks] == shards(grouped(ROWS, "time"), 7, 2, size)
    assert [each["plain"] for each in ranks] == shards(ROWS, 7, 3, size)


def train_some_steps(folder, state, steps):
    fleet = ff.init()
    dataset = log_dataset(folder, fleet, **BY_USER)
    if state:
        dataset.load_state_dict(state)
    dataset.global_shuffle(fleet, seed=7)
    return groups_in(islice(dataset, steps)), dataset.state_dict()


def test_groups_resume_on_another_number_of_trainers(cluster, tmp_path, transport):
    folder, order = write_log(tmp_path / "log", ROWS), global_order(grouped(ROWS), 7, 0)
    first, states = zip(
        *cluster.run(train_some_steps, 2, folder=folder, state=None, steps=4), strict=True
    )
    rest, _ = zip(
        *cluster.run(train_some_steps, 3, folder=folder, state=states[0], steps=None), strict=True
    )
    assert list(first) == [order[rank:56:2] for rank in range(2)]
    assert list(rest) == [
        [g for at, g in enumerate(order) if at >= 56 and at % 3 == r] for r in range(3)
    ]
    other = log_dataset(folder, **BY_USER | {"order_by": "item"})
    other.load_state_dict(states[0])
    with pytest.raises(ff.ConfigError, match="other data"):
        other.global_shuffle()


def group_alone_and_then_together(folder):
    fleet = ff.init()
    dataset = log_dataset(folder, fleet, **BY_USER)
    own = rows_in(dataset)
    dataset.local_shuffle(seed=1)
    assert sorted(groups_in(dataset), key=str) == sorted(grouped(own), key=str)
    dataset.global_shuffle(fleet, seed=7)
    return groups_in(dataset)


def test_groups_that_were_formed_locally_are_made_whole(cluster, tmp_path, transport):
    ranks = cluster.run(group_alone_and_then_together, 2, folder=write_log(tmp_path / "log", ROWS))
    assert ranks == shards(grouped(ROWS), 7, 0, 2)


def test_floats_order_a_group_with_nan_last():
    scores = [float("nan"), 2.5, -1, 0.0, -0.0, -7.5, 2.5]
    dataset = ff.InMemoryDataset()
    slots = [ff.Slot("n", "int64", []), ff.Slot("user", "int64"), ff.Slot("score", "float32", [])]
    dataset.init(use_var=slots, group_by="user", order_by="score", missing_value=float("nan"))
    dataset.set_data({"n": list(range(7)), "user": [1] * 7, "score": scores})
    dataset.load_into_memory(is_shuffle=True)
    assert [batch["n"].tolist() for batch in dataset] == [[5, 2, 3, 4, 1, 6, 0]]


def one_user_with_half_of(rows, **settings):
    dataset = ff.InMemoryDataset()
    dataset.init(
        use_var=[ff.Slot("user", "int64", []), ff.Slot("n", "int64", [])],
        group_by="user",
        **settings,
    )
    dataset.set_data({"user": np.arange(rows) % 2 * np.arange(rows), "n": np.arange(rows)})
    dataset.load_into_memory()
    return dataset


def test_one_key_with_half_of_the_rows_works_or_is_refused_with_its_size(tmp_path):
    dataset = one_user_with_half_of(600_000, batch_size=10_000)
    dataset.global_shuffle()
    rows = np.concatenate([batch["n"][batch["user"] == 0] for batch in dataset])
    assert np.array_equal(rows, np.arange(0, 600_000, 2))
    tight = one_user_with_half_of(800_000, memory_limit=4 << 20, spill_dir=tmp_path)
    with pytest.raises(ff.DataError, match=r"400000 rows with the key 0 take \d+ bytes.* needs"):
        tight.global_shuffle()
    assert tight.get_memory_data_size() == 800_000


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"group_by": "nobody"}, ff.ConfigError, "group_by names 'nobody'"),
        ({"group_by": "dense"}, ff.ConfigError, "holds floats"),
        ({"group_by": "search_id"}, ff.ConfigError, "set parse_logkey"),
        ({"group_by": "tags"}, ff.DataError, "cannot form groups.*in place of one id"),
        ({"group_by": "user", "order_by": "dense"}, ff.DataError, "cannot order a group"),
        ({"order_by": "time"}, ff.ConfigError, "needs group_by"),
        ({"group_by": "user", "shuffle_by_uid": True}, ff.ConfigError, "do not go with"),
    ],
)
def test_groups_that_cannot_be_formed_say_why(tmp_path, settings, error, message):
    dataset = log_dataset(write_log(tmp_path / "log", ROWS[:50]))
    dataset.update_settings(**settings)
    with pytest.raises(error, match=message):
        dataset.global_shuffle()
    assert rows_in(dataset) == ROWS[:50]


def test_a_stream_has_no_groups(tmp_path):
    stream = log_dataset(write_log(tmp_path / "log", ROWS[:9]), kind=ff.QueueDataset, **BY_USER)
    with pytest.raises(ff.ConfigError, match="need an InMemoryDataset"):
        list(stream)
