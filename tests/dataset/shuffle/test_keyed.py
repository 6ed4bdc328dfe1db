"""Merging by instance id, and shuffling by uid."""

from collections import Counter
from dataclasses import asdict

import pytest
from cluster import outcome_of, own_rank
from keyed_samples import dealt, draw_fragments, merged, rank_of, write_in_three
from samples import in_messages_of, load_text, loaded, rows_of, write_parts

import fleetfeed as ff


def shuffle_twice(paths, options):
    fleet = ff.init()
    dataset = loaded(fleet.util.get_file_shard(paths[::-1]), **in_messages_of(9), **options)
    epochs = []
    for _ in range(2):
        dataset.local_shuffle()
        report = asdict(dataset.global_shuffle(fleet, seed=7))
        assert len(list(dataset)) == len(dataset)
        total = dataset.get_shuffle_data_size(fleet)
        epochs.append({**report, "rows": rows_of(dataset), "steps": len(dataset), "total": total})
    return epochs


def run_epochs(cluster, world_size, paths, **options):
    trainers = cluster.start_all(shuffle_twice, world_size, paths=paths, options=options)
    return list(zip(*(trainer.result() for trainer in trainers), strict=True))


@pytest.mark.parametrize(("world_size", "size"), [(1, 2), (3, 2), (3, "any"), (2, 3)])
def test_groups_merge_once_on_the_rank_of_their_hash(
    cluster, tmp_path, transport, world_size, size
):
    rows = draw_fragments(world_size)
    kept, dropped = merged(rows, size)
    assert kept
    assert dropped["slot_conflict"]
    epochs = run_epochs(cluster, world_size, write_in_three(tmp_path, rows), merge_size=size)
    for epoch, ranks in enumerate(epochs):
        expected = dealt(kept, lambda row: row[0], len(rows), epoch, world_size)
        assert [each["rows"] for each in ranks] == expected
        assert len({each["steps"] for each in ranks}) == 1
        assert {each["total"] for each in ranks} == {len(kept)}
    for rank, report in enumerate(epochs[0]):
        own = {
            k: why for why, keys in dropped.items() for k in keys if rank_of(k, world_size) == rank
        }
        assert report["dropped"] == Counter(own.values())
        assert report["instances_dropped"] == sum(row[0] in own for row in rows)
        assert ("merging dropped" in cluster.trainers[rank].output) == bool(own)
    assert all(each["dropped"] == {} and each["bytes_sent"] == 0 for each in epochs[1])


@pytest.mark.parametrize("uids", [[n << 56 for n in range(-20, 20)], [5]], ids=["high", "row_20"])
def test_equal_uids_land_together_by_all_64_bits(cluster, tmp_path, transport, uids):
    rows = [[f"i{n}", "c", [uids[n % len(uids)]], [n], [n, 0.5], []] for n in range(400)]
    paths = write_in_three(tmp_path, rows)
    for epoch, ranks in enumerate(
        run_epochs(cluster, 3, paths, uid_slot="id", shuffle_by_uid=True)
    ):
        expected = dealt(dict(enumerate(rows)), lambda row: row[2][0], 400, epoch, 3)
        assert [each["rows"] for each in ranks] == expected
        assert {each["steps"] for each in ranks} == {-(-max(map(len, expected)) // 16)}
        assert sum(map(bool, expected)) == min(3, len(uids))


def try_once(paths, options_by_rank):
    dataset = loaded([paths[own_rank()]], **options_by_rank[own_rank()])
    before = rows_of(dataset)
    outcome = outcome_of(lambda: dataset.global_shuffle(ff.init()).instances)
    return {**outcome, "kept": rows_of(dataset) == before}


BY_UID = {"uid_slot": "id", "shuffle_by_uid": True}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            [BY_UID, {}, BY_UID],
            "differ in the routing: by 'id' on ranks 0, 2; by position on rank 1",
        ),
        ([{"merge_size": 2}, {"merge_size": 3}, {"merge_size": 2}], "groups of 3 on rank 1"),
        ([{**BY_UID, "uid_slot": "tags"}] * 3, "values in place of one id"),
    ],
)
def test_row_14_differing_or_impossible_routing_moves_nothing(cluster, tmp_path, options, words):
    paths, _ = write_parts(tmp_path, [20, 20, 20])
    for outcome in cluster.run(try_once, 3, paths=paths, options_by_rank=options):
        assert outcome["kept"]
        assert words in outcome["message"]


def test_row_20_a_hot_key_is_refused_before_it_is_sent(cluster, tmp_path, transport):
    paths = write_in_three(tmp_path, [["i", "c", [5], [n], [0, 0], []] for n in range(3000)])
    options = [{**BY_UID, "memory_limit": 200_000}] * 3
    for outcome in cluster.run(try_once, 3, paths=paths, options_by_rank=options):
        assert (outcome["kept"], outcome["ranks"]) == (True, [rank_of(5, 3)])
        assert "more bytes of memory" in outcome["message"]


def test_merged_rows_survive_whatever_is_set_next_and_a_new_load_merges_again(tmp_path):
    rows = draw_fragments(0, keys=40)
    expected = sorted(merged(rows, 2)[0].values())
    dataset = loaded(write_in_three(tmp_path, rows))
    dataset._set_merge_by_lineid()
    for change in {}, {"merge_size": 3}, {"merge_size": -1}, BY_UID:
        dataset.update_settings(**change)
        dataset.global_shuffle()
        assert sorted(rows_of(dataset)) == expected
    dataset._set_merge_by_lineid(2)
    dataset.load_into_memory()
    assert dataset.get_memory_data_size() == len(rows)
    assert dataset.global_shuffle().instances == len(expected)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"merge_size": 2}, ff.ConfigError, "before the load"),
        ({"shuffle_by_uid": True}, ff.ConfigError, "needs a uid_slot"),
        ({**BY_UID, "uid_slot": "user"}, ff.ConfigError, "names 'user', but the slots are"),
        ({**BY_UID, "uid_slot": "f"}, ff.ConfigError, "holds floats"),
        (BY_UID, ff.DataError, "slot 'id': cannot shuffle by uid: an instance has 2 values"),
    ],
)
def test_a_key_that_cannot_be_used_is_named(tmp_path, change, error, words):
    dataset = load_text(tmp_path, "2 1 2 1 3", [ff.Slot("id", "int64"), ff.Slot("f", "float32")])
    dataset.update_settings(**change)
    with pytest.raises(error, match=words):
        dataset.global_shuffle()
