import json
import shutil
from itertools import islice

import pytest
import reference
from checkout import FIXTURES
from cluster import outcome_of, own_rank
from keyed_samples import draw_fragments, write_in_three
from samples import (
    SLOTS,
    global_order,
    load_text,
    loaded,
    make_rows,
    rows_of,
    write_parts,
    write_rows,
)

import fleetfeed as ff

KEYED = {"uid_slot": "id", "shuffle_by_uid": True}


def read_epochs(paths, jobs):
    """For each job, in a dataset of its own: each epoch's real rows and states, step by step."""
    fleet, results = ff.init(), []
    for state, options in jobs:
        dataset = loaded(fleet.util.get_file_shard(paths), **options)
        if state:
            dataset.load_state_dict(state)
        results.append([])
        for _ in range(2):
            report = dataset.global_shuffle(fleet, seed=None if state else 7)
            epoch = {"epoch": report.epoch, "length": len(dataset), "batches": []}
            epoch["states"] = [dataset.state_dict()]
            for batch in dataset:
                epoch["batches"].append(rows_of([batch])[: batch.mask.sum()])
                epoch["states"].append(dataset.state_dict())
                assert dataset.state_dict(batch) == dataset.state_dict()
            results[-1].append(epoch)
    return results


def run_jobs(cluster, ranks, paths, jobs):
    """For each job and epoch: its number, its states, and its global batches."""
    trainers = cluster.start_all(read_epochs, ranks, paths=paths, jobs=jobs)
    by_job = zip(*(trainer.result() for trainer in trainers), strict=True)
    return [[joined(epoch) for epoch in zip(*job, strict=True)] for job in by_job]


def joined(by_rank):
    first = by_rank[0]
    assert all(own["states"] == first["states"] for own in by_rank)
    assert all(own["length"] == len(first["batches"]) for own in by_rank)
    steps = zip(*(own["batches"] for own in by_rank), strict=True)
    return (
        first["epoch"],
        first["states"],
        [sorted(r for own in step for r in own) for step in steps],
    )


def with_basis(state, **facts):
    return {**state, "basis": state["basis"] | facts}


def flat(batches):
    return sorted(row for batch in batches for row in batch)


@pytest.mark.parametrize(
    "mode",
    [
        "keep",
        pytest.param("pad", marks=pytest.mark.slow),
        pytest.param("drop", marks=pytest.mark.slow),
    ],
)
def test_any_step_resumes_on_another_fleet_and_again(cluster, tmp_path, mode):
    paths, rows = write_parts(tmp_path, [30, 0, 19, 1])
    (original,) = run_jobs(cluster, 4, paths, [(None, {"batch_size": 3, "last_batch": mode})])
    saves = [
        (e, s, batches[step:]) for e, states, batches in original for step, s in enumerate(states)
    ]
    jobs = [(state, {"batch_size": 4, "last_batch": mode}) for _, state, _ in saves]
    resumed = run_jobs(cluster, 3, paths, jobs)
    twice = []
    for (epoch, state, remaining), (rest, following) in zip(saves, resumed, strict=True):
        assert (rest[0], rest[1][0], following[0]) == (epoch, state, epoch + 1)
        assert flat(rest[2]) == flat(remaining)
        alike = slice(-2 if mode == "keep" else None)
        assert rest[2][alike] == remaining[alike]
        order = global_order(rows, 7, epoch + 1)
        assert flat(following[2]) == sorted(order[: 48 if mode == "drop" else None])
        if mode != "drop":
            assert flat(remaining) == sorted(global_order(rows, 7, epoch)[state["position"] :])
            twice += [(later, flat(rest[2][step:])) for step, later in enumerate(rest[1])]
    again = run_jobs(cluster, 2, paths, [(state, {"batch_size": 5}) for state, _ in twice])
    assert [flat(job[0][2]) for job in again] == [remaining for _, remaining in twice]


@pytest.mark.parametrize(
    "options", [{"merge_size": 2}, {"uid_slot": "id", "shuffle_by_uid": True, "last_batch": "pad"}]
)
def test_a_keyed_epoch_resumes_on_the_same_fleet_only(cluster, tmp_path, options):
    paths, options = write_in_three(tmp_path, draw_fragments(1, 60)), {"batch_size": 5, **options}
    (original,) = run_jobs(cluster, 2, paths, [(None, options)])
    saves = [
        (s, batches[step:]) for _, states, batches in original for step, s in enumerate(states)
    ]
    resumed = run_jobs(cluster, 2, paths, [(state, options) for state, _ in saves])
    assert [job[0][2] for job in resumed] == [remaining for _, remaining in saves]

    dataset = loaded(paths, **options)
    dataset.load_state_dict(saves[1][0])
    with pytest.raises(ff.ConfigError, match="its world_size was 2, and is now 1"):
        dataset.global_shuffle()
    dataset.load_state_dict(with_basis(saves[1][0], world_size=1))
    dataset.update_settings(batch_size=6)
    with pytest.raises(ff.ConfigError, match="its batch_size was 5, and is now 6"):
        dataset.global_shuffle()


@pytest.fixture
def saved(tmp_path):
    paths, rows = write_parts(tmp_path, [30, 20])
    dataset = loaded(paths)
    dataset.global_shuffle(seed=7, epoch=3)
    return paths, rows, json.loads(json.dumps(dataset.state_dict(next(iter(dataset)))))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["plain", "keyed"])
def test_the_stored_states_resume(saved, version, name):
    paths, rows, _ = saved
    stored = json.loads((FIXTURES / f"state-v{version}.json").read_text())[name]
    dataset = loaded(paths, **KEYED if name == "keyed" else {})
    dataset.load_state_dict(stored)
    dataset.load_state_dict(dataset.state_dict())
    dataset.global_shuffle()
    assert rows_of(dataset) == global_order(rows, 7, 3)[16:]


def test_states_are_written_as_the_latest_stored_ones(saved):
    keyed = loaded(saved[0], **KEYED)
    keyed.global_shuffle(seed=7, epoch=3)
    written = {"plain": saved[2], "keyed": keyed.state_dict(next(iter(keyed)))}
    assert written == json.loads((FIXTURES / "state-v2.json").read_text())


def test_the_checksum_is_of_the_values_however_they_are_packed(tmp_path):
    rows = [row[2:] for row in make_rows(200)]
    assert any(len(tags) == len(weights) == 1 for _, tags, _, weights in rows)
    text = "".join(" ".join(str(t) for v in row for t in (len(v), *v)) + "\n" for row in rows)
    dataset = load_text(tmp_path, text, SLOTS)
    dataset.global_shuffle()
    assert dataset.state_dict()["basis"]["checksum"] == reference.checksum(rows)


def test_a_peek_repeats_nothing_and_a_second_pass_is_whole(saved, tmp_path):
    paths, rows, state = saved
    (tmp_path / "moved").mkdir()
    dataset = loaded([shutil.move(path, tmp_path / "moved") for path in paths])
    dataset.load_state_dict(state)
    with pytest.raises(ff.ConfigError, match="call global_shuffle before"):
        iter(dataset)
    dataset.global_shuffle(seed=7, epoch=3)
    with pytest.raises(ff.ConfigError, match="repeat and skip"):
        dataset.local_shuffle()
    next(iter(dataset))
    order = global_order(rows, 7, 3)
    passes = [(len(dataset), rows_of(islice(dataset, len(dataset)))) for _ in range(2)]
    assert passes == [(3, order[16:]), (4, order)]


def test_other_data_slots_or_arguments_are_refused_with_the_difference(saved):
    paths, rows, state = saved

    def refusal(files=paths, options=None, **arguments):
        dataset = loaded(files, **options or {})
        before = rows_of(dataset)
        with pytest.raises(ff.ConfigError) as raised:  # noqa: PT012
            dataset.load_state_dict(state)
            dataset.global_shuffle(**arguments)
        dataset.release_memory()
        dataset.load_into_memory()
        assert rows_of(dataset) == before
        return str(raised.value)

    assert refusal(seed=8) == "seed=8 contradicts the loaded state's seed 7"
    assert refusal(epoch=0) == "epoch=0 contradicts the loaded state's epoch 3"
    assert "the number of instances was 50, and is now 30" in refusal(paths[:1])
    renamed = [*SLOTS[:3], ff.Slot("w", "float32")]
    assert "field 6 was 'weights' float32 ragged, and is now 'w'" in refusal(
        options={"use_var": renamed}
    )
    assert "its key was none, and is now id" in refusal(
        options={"uid_slot": "id", "shuffle_by_uid": True}
    )
    for changed in [*rows[:30]][::-1], [[*rows[0][:4], [0, -1.25], rows[0][5]], *rows[1:30]]:
        write_rows(paths[0], changed)
        assert f"the checksum was {state['basis']['checksum']}" in refusal()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "has version 3, and this release knows up to 2"),
        ({"position": 51}, "position 51 do not lie within the epoch"),
        ({"step": 17}, "step 17 and position 16 do not lie within the epoch"),
        ({"seed": 7.0}, "seed must be an integer"),
        ({"basis": {}}, "basis is damaged"),
        ({"version": 1}, "it lacks 'order_version'"),
    ],
)
def test_a_damaged_state_is_refused(saved, change, words):
    def resume(dataset):
        dataset.load_state_dict({**saved[2], **change})
        dataset.global_shuffle()
        next(iter(dataset))

    with pytest.raises(ff.ConfigError, match=words):
        resume(loaded(saved[0]))


def test_a_state_of_another_order_is_refused(saved):
    dataset = loaded(saved[0])
    dataset.load_state_dict(with_basis(saved[2], order_version=2))
    with pytest.raises(ff.ConfigError, match="the order's version was 2, and is now 1"):
        dataset.global_shuffle()


def test_no_state_is_given_for_an_order_that_cannot_be_had_again(saved):
    dataset = loaded(saved[0])
    with pytest.raises(ff.ConfigError, match="call global_shuffle first"):
        dataset.state_dict()
    dataset.global_shuffle()
    earlier = next(iter(dataset))
    dataset.global_shuffle()
    with pytest.raises(ff.ConfigError, match="not a batch of this dataset's present epoch"):
        dataset.state_dict(earlier)
    dataset.local_shuffle()
    with pytest.raises(ff.ConfigError, match="shuffled locally"):
        dataset.state_dict()


def resume_unlike(paths, state):
    fleet, outcomes = ff.init(), []
    dataset = loaded([paths[own_rank()]])
    for own in {**state, "position": 16 + own_rank()}, with_basis(state, checksum="0" * 16):
        dataset.load_state_dict(own)
        outcomes.append(outcome_of(lambda: dataset.global_shuffle(fleet))["message"])
    return outcomes


def test_ranks_refuse_together(cluster, saved):
    for differing, other_data in cluster.run(resume_unlike, 2, paths=saved[0], state=saved[2]):
        assert "the ranks differ in the position, or the loaded state" in differing
        assert "the state is of other data" in other_data
