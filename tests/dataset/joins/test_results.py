"""Joins against pandas, on any number of trainers, in memory and on disk.

To search further, give a range of seeds, as in JOIN_SEEDS=100-400.
"""

import os
import random
from itertools import islice, pairwise

import numpy as np
import pytest
from click_log import SLOTS, draw_rows, log_dataset, rows_in, run_in, write_log
from join_tables import Table, draw_tables, merged
from samples import shards
from spill_files import spill_files
from thread_fleet import on_every_rank, thread_fleets

import fleetfeed as ff
from fleetfeed import col


def use_little_memory(patch):
    """So that a few hundred rows make many slices and bins, and those go to the disk."""
    patch.setattr("fleetfeed.dataset.joins.asking._LEAST_ROOM", 6000)
    patch.setattr("fleetfeed.dataset.joins.joiner._LEAST_PIECE_BYTES", 1000)
    patch.setattr("fleetfeed.dataset.store.budget.LEAST_BUFFER_BYTES", 4000)
    patch.setattr("fleetfeed.dataset.shuffle.rounds._SLICES_HELD", 1)


def results_on(ranks, work):
    """Each rank's result of `work(fleet)`, in a fleet of threads."""
    if ranks == 1:
        return [work(ff.ALONE)]
    outcomes = on_every_rank(work, thread_fleets(ranks))
    assert not any(each["error"] for each in outcomes), outcomes
    return [each["value"] for each in outcomes]


def draw_bounds(draw, count, ranks):
    return list(pairwise([0, *sorted(draw.choices(range(count + 1), k=ranks - 1)), count]))


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("JOIN_SEEDS", "0-12").split("-"))))
def test_random_tables_join_as_in_pandas(seed, tmp_path, monkeypatch):
    draw, ranks = random.Random(seed), 1 + seed % 3
    keep = draw.choice([None, "first", "last"])
    sizes = (draw.choice([0, 1, 150, 150, 150, 150]) for _ in range(2))
    left, right, on = draw_tables(draw, *sizes, has_repeats=bool(keep))
    expected = merged(left, right, on, keep).dataset()
    rows = rows_in(expected)
    expected.global_shuffle(seed=7)

    left_bounds, right_bounds = (draw_bounds(draw, len(t.rows), ranks) for t in (left, right))
    if draw.random() < 0.25:
        right_bounds = [(0, len(right.rows))] * ranks
    settings = [{"thread_num": draw.choice([1, 3])} for _ in range(ranks)]
    if seed % 2:
        use_little_memory(monkeypatch)
        for own in draw.sample(settings, draw.randint(1, ranks)):
            own |= {"spill_dir": tmp_path, "memory_limit": 40_000}

    def work(fleet):
        own, other = (
            table.part(*bounds[fleet.rank]).dataset(**settings[fleet.rank])
            for table, bounds in ((left, left_bounds), (right, right_bounds))
        )
        other.local_shuffle(seed=1)
        joined = own.join(other, on, fleet, keep=keep)
        own.release_memory()
        other.release_memory()
        held = rows_in(joined)
        joined.global_shuffle(fleet, seed=7)
        return held, rows_in(joined), joined.state_dict()

    held, shuffled, states = zip(*results_on(ranks, work), strict=True)
    assert list(held) == [rows[first:end] for first, end in left_bounds]
    assert list(shuffled) == shards(rows, 7, 0, ranks)
    assert all(state["basis"] == expected.state_dict()["basis"] for state in states)


LOG = draw_rows(600)
USERS = Table(
    [SLOTS[1], ff.Slot("age", "int64", shape=[], default=-1), ff.Slot("likes", "string")],
    [{"user": row["user"], "age": row["n"], "likes": ["a"] * row["label"]} for row in LOG[::9]],
)
BY_USER = {row["user"]: row for row in USERS.rows}  # The last of each.


def with_users(rows):
    return [row | BY_USER.get(row["user"], {"age": -1, "likes": []}) for row in rows]


def grouped(log, fleet):
    log.update_settings(group_by="user", order_by="time")
    log.global_shuffle(fleet, seed=3)
    return log


def keyed(log, fleet):
    log.update_settings(uid_slot="user", shuffle_by_uid=True)
    log.global_shuffle(fleet, seed=3)
    return log


LEFT_SIDES = {
    "shuffled": lambda log, fleet: (log.global_shuffle(fleet, seed=3), log)[1],
    "locally shuffled": lambda log, fleet: (log.local_shuffle(seed=3), log)[1],
    "split by a key": lambda log, fleet: log.split([0.7, 0.3], fleet, by="item")[0],
    "concatenated": lambda log, fleet: ff.concat(
        [log.filter(col("label") == 1, fleet), log], fleet
    ),
    "weighted": lambda log, fleet: log.downsample(0.5, None, fleet, weight="weight"),
    "grouped": grouped,
    "keyed": keyed,
}


@pytest.mark.parametrize("kind", LEFT_SIDES)
def test_the_result_is_split_and_shuffled_like_its_left_side(kind, tmp_path):
    folder = write_log(tmp_path / "log", LOG[:150])

    def work(fleet):
        left = LEFT_SIDES[kind](log_dataset(folder, fleet), fleet)
        users = USERS.part(*[(0, 40), (40, None)][fleet.rank]).dataset()
        users.global_shuffle(fleet, seed=1)
        joined = left.join(users, "user", fleet, keep="last")
        found = []
        for dataset in left, joined:
            parts = [
                dataset,
                *(dataset.split([0.5, 0.5], fleet, by=by)[1] for by in (None, "item")),
            ]
            found.append([rows_in(dataset)] * (kind != "grouped"))
            for part in parts:
                part.global_shuffle(fleet, seed=7)
                found[-1].append(rows_in(part))
        return found

    for of_left, of_joined in results_on(2, work):
        assert all(of_left)
        assert of_joined == list(map(with_users, of_left))


def test_shuffled_rows_keep_their_equal_steps_and_resume_in_another_fleet(tmp_path):
    folder = write_log(tmp_path / "log", LOG[:129])

    def join(log, fleet):
        return log.join(USERS.dataset(), "user", fleet, keep="last")

    def begin(fleet):
        log = log_dataset(folder, fleet)
        log.global_shuffle(fleet, seed=7)
        joined = join(log, fleet)
        return len(joined), joined.state_dict(batch := next(iter(joined))), rows_in([batch])

    steps, states, begun = zip(*results_on(2, begin), strict=True)
    assert steps == (2, 2)

    def go_on(fleet):
        joined = join(log_dataset(folder, fleet), fleet)
        joined.load_state_dict(states[0])
        joined.global_shuffle(fleet)
        return rows_in(joined)

    seen = [row for own in [*begun, *results_on(3, go_on)] for row in own]
    assert sorted(seen, key=lambda row: row["n"]) == with_users(LOG[:129])


def test_merged_rows_are_joined_once_they_are_whole(tmp_path):
    lines = [f"1 id{n // 2} 1 {n // 2 % 3} 1 {0 if n % 2 else n + 1}\n" for n in range(40)]
    (tmp_path / "log").write_text("".join(lines))
    slots = [ff.Slot("user", "int64", shape=[]), ff.Slot("tags", "int64")]
    log = log_dataset(tmp_path / "log", use_var=slots, merge_size=2)
    users = Table(USERS.slots, [{"user": 1, "age": 5, "likes": ["a"]}]).dataset()
    with pytest.raises(ff.ConfigError, match="global_shuffle first"):
        log.join(users, "user")
    log.global_shuffle(seed=1)
    joined = log.join(users, "user")
    for dataset in log, joined:
        dataset.global_shuffle(seed=2)
    added = [{"age": -1, "likes": []}, {"age": 5, "likes": ["a"]}]
    assert rows_in(joined) == [row | added[row["user"] == 1] for row in rows_in(log)]
    assert [batch.line_ids for batch in joined] == [batch.line_ids for batch in log]


@pytest.mark.parametrize("spills", [False, True])
def test_a_few_huge_values_that_many_rows_get(spills, tmp_path, monkeypatch):
    use_little_memory(monkeypatch)
    settings = {"spill_dir": tmp_path, "memory_limit": 20_000} if spills else {}
    key, text = ff.Slot("key", "int64", shape=[]), ff.Slot("text", "string", shape=[])
    right = Table(
        [key, text], [{"key": n, "text": "x" * (9000 if n < 3 else 1)} for n in range(300)]
    )
    left = Table([key], [{"key": n % 4} for n in range(100)])
    joined = left.dataset(thread_num=2, **settings).join(right.dataset(), "key")
    assert rows_in(joined) == [right.rows[n % 4] for n in range(100)]
    assert bool(spill_files(tmp_path)) == spills


def test_threads_share_one_table():
    keys, columns = np.random.default_rng(0).integers(0, 30_000, 50_000), {}
    for name, values in ("left", keys), ("right", np.arange(0, 30_000, 2)):
        columns[name] = dataset = ff.InMemoryDataset()
        slots = [ff.Slot("key", "int64", shape=[]), ff.Slot(name, "int64", shape=[], default=-1)]
        dataset.init(use_var=slots, thread_num=3, batch_size=len(keys))
        dataset.set_data({"key": values, name: 3 * values})
        dataset.load_into_memory()
    (batch,) = columns["left"].join(columns["right"], "key")
    assert np.array_equal(batch["left"], 3 * keys)
    assert np.array_equal(batch["right"], np.where(keys % 2, -1, 3 * keys))


def join_twice_and_train(folder, options, state):
    if "spill_dir" in options:
        use_little_memory(pytest.MonkeyPatch())
    log = ff.read(f"{folder}/log", SLOTS, data_format="multislot", batch_size=16, **options)
    users = ff.read(f"{folder}/users/*.csv", USERS.slots, list_separator="|", **options)
    names = [SLOTS[4], ff.Slot("name", "string", shape=[])]
    names = ff.read(f"{folder}/names.csv", names, fleet=ff.ALONE)
    joined = log.join(users, on="user", keep="last").join(names, on="label")
    own = rows_in(joined) == [with_name(row) for row in with_users(rows_in(log))]
    # A side table on the left asks the whole fleet, and stays whole.
    named = names.join(log, on="label", keep="first").to_arrow()["n"].to_pylist()
    loader = ff.Loader(joined, seed=7)
    if state:
        loader.load_state_dict(state)
    return own, named, rows_in(islice(loader, None if state else 3)), loader.state_dict()


def with_name(row):
    return row | {"name": ["no", "yes"][row["label"]]}


def test_trainers_join_files_and_resume_on_others(cluster, tmp_path):
    write_log(tmp_path / "log", LOG)
    (tmp_path / "users").mkdir()
    for part, rows in enumerate([USERS.rows[:30], USERS.rows[30:]]):
        lines = [f"{row['user']},{row['age']},{'|'.join(row['likes'])}\n" for row in rows]
        (tmp_path / f"users/{part}.csv").write_text("".join(["user,age,likes\n", *lines]))
    (tmp_path / "names.csv").write_text("label,name\n0,no\n1,yes\n")
    state, order = None, []
    for setup in (3, "auto", False), (2, "grpc", True):
        ranks = run_in(cluster, setup, join_twice_and_train, str(tmp_path), state=state)
        own, named, rows, states = zip(*ranks, strict=True)
        assert all(own)
        assert list(named) == [[[row["label"] for row in LOG].index(n) for n in (0, 1)]] * setup[0]
        order += [row for step in zip(*rows, strict=True) for row in step]
        state = states[0]
    assert [order] == shards(list(map(with_name, with_users(LOG))), 7, 0, 1)
