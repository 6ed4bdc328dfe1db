"""Ranks that list or read files differently are refused, or warned where that may be meant."""

import warnings
from contextlib import nullcontext
from unittest import mock

import pytest
from cluster import outcome_of, own_rank

import fleetfeed as ff
from fleetfeed.dataset.loading.stream import Stream

ID = ff.Slot("id", "int64", [1])
CSV = {"data_format": "csv", "use_var": [ID], "missing_value": 0}
# By what the message calls each: the settings of the odd rank.
ALWAYS_WRONG = {
    "hashed, for slot 'id'": {"use_var": [ff.Slot("id", "int64", [1], hashed=True)]},
    "missing_value": {"missing_value": 1},
    "drop_zeros": {"drop_zeros": True},
}
WRONG_IF_SHARED = {
    "the columns of slot 'id'": {"use_var": [ff.Slot("id", "int64", [1], columns=["other"])]},
    "column_names": {"column_names": ["id", "other"]},
    "list_separator": {"list_separator": "|"},
    "decimal": {"decimal": ","},
}


def complaints(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        outcome = outcome_of(action)
    return {"error": outcome.get("message", ""), "warnings": [str(w.message) for w in caught]}


def dataset_on(paths, fleet=None, kind=ff.InMemoryDataset, **settings):
    dataset = kind()
    dataset.init(batch_size=2, **{**CSV, **settings})
    dataset.set_filelist(paths, share_among=fleet)
    if kind is ff.InMemoryDataset:
        dataset.load_into_memory()
    return dataset


def write_tables(folder):
    paths = [folder / f"part-{number}.csv" for number in range(3)]
    for number, path in enumerate(paths):
        path.write_text(f"id;other\n{number};7\n{number + 10};8\n")
    return list(map(str, paths))


def read_differently(paths, shared):
    fleet, found = ff.init(), {}
    for name, odd in {**ALWAYS_WRONG, **WRONG_IF_SHARED}.items():
        listing = (paths, fleet) if shared else ([paths[own_rank()]],)
        dataset = dataset_on(*listing, **(odd if own_rank() else {}))
        stream = dataset_on(*listing, kind=ff.QueueDataset, **(odd if own_rank() else {}))
        found[name] = [
            complaints(lambda: dataset.global_shuffle(fleet).epoch),  # noqa: B023
            complaints(lambda: len(list(stream.equal_steps(fleet)))),  # noqa: B023
        ]
    return found


@pytest.mark.parametrize("shared", [False, True])
def test_ranks_that_read_differently_are_told_how(cluster, tmp_path, shared):
    for found in cluster.run(read_differently, 2, paths=write_tables(tmp_path), shared=shared):
        for name, outcomes in found.items():
            for outcome in outcomes:
                is_refused = shared or name in ALWAYS_WRONG
                (message,) = [outcome["error"]] if is_refused else outcome["warnings"]
                assert f"the ranks differ in {name}: " in message
                assert bool(outcome["error"]) == is_refused


def list_differently(paths):
    fleet, own = ff.init(), paths[: 2 + own_rank()]
    stream = dataset_on(own, fleet, ff.QueueDataset)
    in_memory = dataset_on(own, fleet)
    half_shared = dataset_on(paths, fleet if own_rank() else None)
    by_shard = dataset_on(fleet.util.get_file_shard(own), kind=ff.QueueDataset)
    return [
        complaints(action)
        for action in (
            lambda: list(stream.equal_steps(fleet)),
            lambda: (list(stream), stream.get_left_out_size(fleet)),
            lambda: in_memory.get_memory_data_size(fleet),
            lambda: in_memory.global_shuffle(fleet),
            lambda: half_shared.global_shuffle(fleet),
            lambda: len(list(by_shard.equal_steps(fleet))),
        )
    ]


def test_ranks_that_list_differently_are_told_by_every_collective_call(cluster, tmp_path):
    for *shared, by_shard in cluster.run(list_differently, 2, paths=write_tables(tmp_path)):
        assert all("with share_among" in each["error"] for each in shared), shared
        assert "differ in the list passed to get_file_shard" in by_shard["error"]


def fall_out_of_step(folder):
    fleet, is_odd, path = ff.init(), own_rank() == 1, f"{folder}/{own_rank()}"
    stream, dataset = dataset_on([path], kind=ff.QueueDataset), dataset_on([path])

    wrong_fleet = complaints(lambda: dataset.global_shuffle(7 if is_odd else fleet))
    with (
        mock.patch.object(Stream, "take", side_effect=KeyboardInterrupt)
        if is_odd
        else nullcontext()
    ):
        interrupted = complaints(lambda: list(stream.equal_steps(fleet)))
    if is_odd:
        next(stream.equal_steps(fleet))
    left_early = complaints(lambda: list(stream.equal_steps(fleet)))
    errors = [each["error"] for each in (wrong_fleet, interrupted, left_early)]
    return errors, fleet.util.all_gather(own_rank())


def test_a_rank_that_skips_a_call_is_never_paired_with_its_peers_next_one(cluster, tmp_path):
    for rank in range(2):
        (tmp_path / str(rank)).write_text("id\n" + "1\n" * 100)
    ((wrong_fleet, interrupted, left_early), ranks), _ = cluster.run(
        fall_out_of_step, 2, folder=str(tmp_path)
    )
    assert "rank 1 cannot take part: fleet must be" in wrong_fleet
    assert "rank 1 cannot take part: KeyboardInterrupt" in interrupted
    assert "differ in the steps taken in this pass: 8 on rank 0; 0 on rank 1" in left_early
    assert ranks == [0, 1]
