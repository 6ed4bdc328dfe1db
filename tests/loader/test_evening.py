"""With shuffle=False, rows that lie on few ranks are spread out, and keep their order."""

import json
from itertools import islice

import pytest
from click_log import draw_rows, every_setup, log_dataset, rows_in, run_in, write_log
from loader_runs import flat, read_pass

import fleetfeed as ff

ROWS = draw_rows(1500)
FIRST_LATE = 1050


def evaluate_the_latest(folder, options):
    late = log_dataset(folder, ff.init(), **options).filter(ff.col("n") >= FIRST_LATE)
    held, loader = rows_in(late), ff.Loader(late, shuffle=False)
    steps, first = len(loader), read_pass(loader)
    assert (read_pass(loader)["batches"], rows_in(late)) == (first["batches"], held)
    resumed = ff.Loader(late, shuffle=False)
    resumed.load_state_dict(first["states"][2])
    assert (steps, rows_in(resumed)) == (len(first["batches"]), flat(first["batches"][2:]))
    return first["batches"]


@every_setup
def test_no_rank_gets_an_empty_batch_after_a_split_by_time(cluster, tmp_path, setup):
    ranks = run_in(cluster, setup, evaluate_the_latest, write_log(tmp_path / "log", ROWS))
    assert flat(flat(ranks)) == ROWS[FIRST_LATE:]
    assert len({*map(len, ranks)}) == 1
    assert all(flat(ranks))


def evaluate_by_key(folder, options):
    dataset = log_dataset(folder, ff.init(), batch_size=1, **options).filter(ff.col("n") < 60)
    return read_pass(ff.Loader(dataset, shuffle=False))["batches"]


@pytest.mark.parametrize(
    "options", [{"group_by": "label"}, {"uid_slot": "label", "shuffle_by_uid": True}]
)
def test_a_keys_rows_stay_together(cluster, tmp_path, options):
    folder = write_log(tmp_path / "log", ROWS)
    ranks = list(map(flat, cluster.run(evaluate_by_key, 3, folder=folder, options=options)))
    assert sorted(flat(ranks), key=lambda row: row["n"]) == ROWS[:60]
    assert sorted(flat({row["label"] for row in rows} for rows in ranks)) == [0, 1]


def numbered_loader(held):
    fleet = ff.init()
    rank, dataset = fleet.worker_index(), ff.InMemoryDataset()
    dataset.init(use_var=[ff.Slot("n", "int64", [])])
    dataset.set_data({"n": list(range(sum(held[:rank]), sum(held[: rank + 1])))})
    dataset.load_into_memory()
    return ff.Loader(dataset, fleet, shuffle=False)


def evaluate_in_two_passes(held):
    loader = numbered_loader(held)
    return flat(batch["n"].tolist() for batch in [*islice(loader, 2), *loader])


def test_a_pass_goes_on_in_rows_whose_largest_shard_did_not_shrink(cluster):
    assert cluster.run(evaluate_in_two_passes, 3, held=[3, 3, 1]) == [[0, 1, 2], [3, 4], [5, 6]]


def resume_state_1(held):
    first, second, third = (numbered_loader(held) for _ in range(3))
    next(batches := iter(first))
    place = json.loads(first.state_dict()["resume"])
    old = {"counts": "steps", "seed": 0, "epoch": 0, "step": 1, **place["basis"]}
    outer = {"loader_version": 1, "seed": 0, "epoch": 0, "shuffle": False}
    second.load_state_dict({**outer, "resume": json.dumps(old)})
    batch = next(batches := iter(second))
    third.load_state_dict(second.state_dict())
    del batches
    return flat(each["n"].tolist() for each in [batch, *third])


def test_a_state_1_goes_on_in_the_rows_as_they_are_held(cluster):
    assert cluster.run(resume_state_1, 3, held=[3, 3, 1]) == [[1, 2], [4, 5], []]
