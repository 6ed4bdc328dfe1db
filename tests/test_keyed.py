"""Merging by instance id, and shuffling by uid."""

import random
import struct
from collections import Counter, defaultdict
from dataclasses import asdict

import pytest
import xxhash
from cluster import outcome_of, own_rank
from reference import position
from samples import load_text, loaded, rows_of, write_parts, write_rows

import fleetfeed as ff


def draw_fragments(seed, keys=300):
    draw = random.Random(seed)

    def sparse(value):
        return draw.choices([[], [0], [value], [0, value]], [4, 4, 2, 1])[0]

    rows = [
        [
            f"kéy-{key}" * (1 + key % 9),
            f"text-{draw.random()}",
            [draw.choice([0, key])],
            sparse(draw.randrange(-(2**63), 2**63)),
            [0.0, draw.choice([0.0, 2**-21, draw.randrange(99) / 4])],
            sparse(0.5 + key),
        ]
        for key in range(keys)
        for _ in range(draw.choice([1, 2, 2, 2, 3]))
    ]
    draw.shuffle(rows)
    return rows


def merged(rows, size):
    """The merged rows by number, and the keys dropped by reason."""
    groups, kept, dropped = defaultdict(list), {}, defaultdict(list)
    for number, row in enumerate(rows):
        groups[row[0]].append(number)
    for key, numbers in groups.items():
        _, contents, ids, tags, dense, weights = zip(*(rows[n] for n in numbers), strict=True)
        if size != "any" and len(numbers) != size:
            dropped["group_size"].append(key)
        elif any(sum(v not in ([], [0]) for v in slot) > 1 for slot in (tags, weights)):
            dropped["slot_conflict"].append(key)
        else:
            slots = [last_set(ids), present(tags), last_set(dense), present(weights)]
            kept[numbers[0]] = [key, contents[0], *slots]
    return kept, dropped


def last_set(values):
    return next((v for v in reversed(values) if max(map(abs, v)) >= 1e-6), values[0])


def present(values):
    return max(values, key=lambda v: (v not in ([], [0]), len(v)))


def rank_of(key, world_size):
    data = key.encode() if isinstance(key, str) else struct.pack("<q", key)
    return xxhash.xxh64_intdigest(data) % world_size


def dealt(rows_by_number, key_of, numbers, epoch, world_size):
    order = sorted(rows_by_number, key=lambda number: position(number, numbers, 7, epoch))
    rows = [rows_by_number[number] for number in order]
    return [
        [r for r in rows if rank_of(key_of(r), world_size) == rank] for rank in range(world_size)
    ]


def write_in_three(folder, rows):
    cuts = [0, len(rows) // 8, len(rows) // 2, len(rows)]
    return [write_rows(folder / f"part-{i}", rows[cuts[i] : cuts[i + 1]]) for i in range(3)]


def shuffle_twice(paths, options):
    fleet = ff.init()
    dataset = loaded(fleet.util.get_file_shard(paths[::-1]), fleet_send_batch_size=9, **options)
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
def test_groups_merge_once_on_the_rank_of_their_hash(cluster, tmp_path, world_size, size):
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
def test_equal_uids_land_together_by_all_64_bits(cluster, tmp_path, uids):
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


def test_row_20_a_hot_key_is_refused_before_it_is_sent(cluster, tmp_path):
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
