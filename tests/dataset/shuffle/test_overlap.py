"""prepare_shuffle."""

import os
import signal

import pytest
from cluster import await_mark, mark, outcome_of, own_rank, wait_until
from injection import inject
from samples import global_order, in_messages_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff


def joined_with(paths, **options):
    fleet = ff.init()
    dataset = loaded([paths[own_rank()]], **in_messages_of(20), **options)
    return fleet, dataset


def train_while_staging(paths):
    """Each rank prepares at another step, and the transfer is held until all steps are taken."""
    fleet, dataset = joined_with(paths)
    dataset.global_shuffle(fleet, seed=7)
    inject("transfer")
    first, sums = [], []
    for step, batch in enumerate(dataset):
        if step == 2 * own_rank():
            dataset.prepare_shuffle(fleet)
        if step == 5:
            await_mark(f"transfer-{own_rank()}")
        first += rows_of([batch])
        sums.append(fleet.util.all_reduce(step))
    state = dataset.state_dict()
    mark(f"go-transfer-{own_rank()}")
    wait_until(dataset._state.now.pending.work.done.is_set, "the preparation")
    assert (rows_of(dataset), dataset.state_dict()) == (first, state)
    inject("count")  # A shuffle that started afresh would stop there.
    report = dataset.global_shuffle(fleet)
    return first, sums, rows_of(dataset), report.epoch, report.instances_sent


def test_the_next_epoch_is_staged_beside_the_trainers_own_collectives(cluster, tmp_path, transport):
    paths, rows = write_parts(tmp_path, [500, 300, 100])
    first, sums, second, epochs, sent = zip(
        *cluster.run(train_while_staging, 3, paths=paths), strict=True
    )
    assert (list(first), list(second)) == (shards(rows, 7, 0, 3), shards(rows, 7, 1, 3))
    assert all(own == [3 * step for step in range(19)] for own in sums)
    assert (epochs, min(sent) > 100) == ((1, 1, 1), True)


def change_plans(paths):
    fleet, dataset = joined_with(paths)
    _, other = joined_with(paths, uid_slot="id", shuffle_by_uid=True)
    held = []

    def shuffle(**arguments):
        outcome = outcome_of(lambda: dataset.global_shuffle(fleet, **arguments).epoch)
        held.append([outcome.get("message", outcome.get("value")), rows_of(dataset)])

    dataset.prepare_shuffle(fleet, seed=7, epoch=4)
    other.prepare_shuffle(fleet, seed=1)
    shuffle()
    other.global_shuffle(fleet)
    dataset.prepare_shuffle(fleet)
    shuffle(epoch=9)
    if own_rank() == 1:
        dataset.prepare_shuffle(fleet)
    shuffle()
    outcome_of(lambda: dataset.prepare_shuffle(fleet, seed=-own_rank()))
    shuffle()
    dataset.prepare_shuffle(fleet)
    dataset.prepare_shuffle(fleet, epoch=20)
    shuffle()
    dataset.prepare_shuffle(fleet)
    dataset.load_into_memory()
    shuffle()
    dataset.prepare_shuffle(fleet)
    return held, rows_of(other)


def test_a_preparation_serves_only_the_shuffle_that_it_was_for(cluster, tmp_path, transport):
    paths, rows = write_parts(tmp_path, [300, 100])
    results = cluster.run(change_plans, 2, paths=paths)
    assert sorted(results[0][1] + results[1][1]) == sorted(rows)
    for rank, (held, _) in enumerate(results):
        outcomes = [outcome for outcome, _ in held]
        assert [*outcomes[:2], *outcomes[4:]] == [4, 9, 20, 21]
        assert "differ in what prepare_shuffle has staged: nothing on rank 0" in outcomes[2]
        assert "data is as it was" in outcomes[3]
        expected = [shards(rows, 7, epoch, 2)[rank] for epoch in (4, 9, 9, 9, 20, 21)]
        assert [own for _, own in held] == expected


def lose_a_peer(paths):
    inject("transfer")
    fleet, dataset = joined_with(paths)
    before = rows_of(dataset)
    dataset.prepare_shuffle(fleet)
    await_mark(f"transfer-{own_rank()}")
    if own_rank() == 2:
        await_mark("transfer-0"), await_mark("transfer-1")
        os.kill(os.getpid(), signal.SIGKILL)
    wait_until(dataset._state.now.pending.work.done.is_set, "the preparation's failure")
    return outcome_of(lambda: dataset.global_shuffle(fleet)), rows_of(dataset) == before


def test_a_failure_in_the_background_surfaces_at_the_shuffle(cluster, tmp_path, transport):
    paths, _ = write_parts(tmp_path, [300, 300, 300])
    for trainer in cluster.start_all(lose_a_peer, 3, paths=paths)[:2]:
        outcome, kept = trainer.result()
        assert (outcome["error"], outcome["ranks"], kept) == ("FleetError", [2], True)


@pytest.mark.parametrize("arguments", [{}, {"seed": 3, "epoch": 2}, {"seed": 3}])
def test_preparing_works_without_peers(tmp_path, arguments):
    paths, rows = write_parts(tmp_path, [50])
    dataset = loaded(paths)
    dataset.prepare_shuffle(seed=3, epoch=2)
    assert rows_of(dataset) == rows
    dataset.global_shuffle(**arguments)
    assert rows_of(dataset) == global_order(rows, 3, 2)
