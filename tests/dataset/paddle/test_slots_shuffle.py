"""slots_shuffle, and the distinct ids."""

from collections import Counter

import pytest
from samples import global_order, load_text, loaded, rows_of, write_parts

import fleetfeed as ff


def test_shuffled_slots_come_whole_from_one_other_row(tmp_path):
    paths, rows = write_parts(tmp_path, [200])
    dataset = loaded(paths, fea_eval=True)
    dataset.slots_shuffle(["id"])
    dataset.slots_shuffle(["tags", "dense", "weights"], seed=3)
    shuffled = rows_of(dataset)
    assert [row[:3] for row in shuffled] == [row[:3] for row in rows]
    assert sorted(row[3:] for row in shuffled) == sorted(row[3:] for row in rows)
    assert sum(new == old for new, old in zip(shuffled, rows, strict=True)) < 10
    for seed, same in (3, True), (4, False), (None, False):
        dataset.slots_shuffle(["weights", "dense", "tags"], seed)
        assert (rows_of(dataset) == shuffled) == same
    dataset.global_shuffle(seed=1)
    dataset.slots_shuffle([])
    assert rows_of(dataset) == global_order(rows, 1, 0)
    dataset.slots_shuffle(["id"])
    dataset.load_into_memory()
    assert rows_of(dataset) == rows


def test_donors_are_a_fair_sample_of_candidate_size(tmp_path):
    dataset = loaded(write_parts(tmp_path, [100])[0])
    dataset._set_fea_eval(10)
    late_donors = 0
    for seed in range(100):
        dataset.slots_shuffle(["id"], seed)
        donors = Counter(row[2][0] for row in rows_of(dataset))
        assert list(donors.values()) == [10] * 10
        late_donors += sum(donor >= 50 for donor in donors)
    assert 440 < late_donors < 560


def test_slots_shuffle_needs_fea_eval_and_known_names(tmp_path):
    dataset = loaded(write_parts(tmp_path, [3])[0])
    with pytest.raises(ff.ConfigError, match="fea_eval=True"):
        dataset.slots_shuffle(["tags"])
    dataset.update_settings(fea_eval=True)
    with pytest.raises(ff.ConfigError, match="names 'tag', but the slots are"):
        dataset.slots_shuffle(["tag"])


def test_distinct_ids_are_sharded_as_unsigned(tmp_path, monkeypatch):
    monkeypatch.setattr("fleetfeed.dataset.features.scan._SLICE_BYTES", 900)
    paths, rows = write_parts(tmp_path, [500])
    dataset = loaded(paths)
    with pytest.raises(ff.ConfigError, match="_set_generate_unique_feasigns"):
        dataset._generate_local_tables_unlock(0, 11, 1, 1, 7)
    dataset._set_generate_unique_feasigns(True, 7)
    ids = sorted({value % 2**64 for row in rows for value in row[2] + row[3]})
    shards = dataset._generate_local_tables_unlock(0, 11, 1, 1, 7)
    assert [shard.view("uint64").tolist() for shard in shards] == [
        [value for value in ids if value % 7 == shard] for shard in range(7)
    ]
    assert rows_of(dataset) == rows


@pytest.mark.parametrize(("text", "expected"), [("2 0 4\n1 0\n", [[4], []]), ("", [[], []])])
def test_the_padding_of_drop_zeros_is_no_id(tmp_path, text, expected):
    dataset = load_text(tmp_path, text, [ff.Slot("a", "int64")], drop_zeros=True)
    dataset._set_generate_unique_feasigns(True, 2)
    assert [shard.tolist() for shard in dataset._generate_local_tables_unlock()] == expected
