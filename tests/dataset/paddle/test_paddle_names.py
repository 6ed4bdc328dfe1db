"""Paddle's recorded behaviour and its names, without Paddle itself."""

import json
import threading
from types import SimpleNamespace

import pytest
from checkout import FIXTURES
from cluster import outcome_of, own_rank
from paddle_cases import batches_of
from samples import SLOTS, dataset_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff

CASES = json.loads((FIXTURES / "paddle-cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_batches_that_paddle_gave(case, tmp_path):
    assert batches_of(case, tmp_path) == case["batches"]


def test_each_setter_is_its_setting():
    by_setters, by_legacy = (
        ff.InMemoryDataset(),
        ff.DatasetFactory().create_dataset("InMemoryDataset"),
    )
    expected = ff.InMemoryDataset()
    for name, arguments, settings in [
        ("batch_size", [5], {"batch_size": 5}),
        ("thread", [3], {"thread_num": 3}),
        ("use_var", [SLOTS], {"use_var": SLOTS}),
        ("pipe_command", ["sort"], {"pipe_command": "sort"}),
        ("input_type", [1], {"input_type": 1}),
        ("hdfs_config", ["hdfs://a", "u,p"], {"fs_name": "hdfs://a", "fs_ugi": "u,p"}),
        ("download_cmd", ["fetch"], {"download_cmd": "fetch"}),
        ("feed_type", ["MultiSlotDataFeed"], {"data_feed_type": "MultiSlotDataFeed"}),
        ("queue_num", [7], {"prefetch_batches": 7}),
        ("parse_ins_id", [True], {"parse_ins_id": True}),
        ("parse_content", [True], {"parse_content": True}),
        ("parse_logkey", [True], {"parse_logkey": True}),
        ("fleet_send_batch_size", [9], {"fleet_send_batch_size": 9}),
        ("fleet_send_sleep_seconds", [2], {"fleet_send_sleep_seconds": 2}),
        ("merge_by_lineid", [], {"merge_size": 2}),
        ("merge_by_lineid", [0], {"merge_size": "any"}),
        ("fea_eval", [50], {"fea_eval": True, "candidate_size": 50}),
    ]:
        before = expected._settings
        expected.update_settings(**settings)
        getattr(by_setters, f"_set_{name}")(*arguments)
        getattr(by_legacy, f"set_{name}")(*arguments)
        assert by_setters._settings == by_legacy._settings == expected._settings != before
    assert (expected.get_thread_num(), expected.get_trainer_num()) == (3, 1)
    assert (expected.get_hdfs_config(), expected.get_download_cmd()) == (
        ("hdfs://a", "u,p"),
        "fetch",
    )
    assert by_legacy.desc() == by_setters._desc() == expected.get_data_feed_desc()
    assert "u,p" not in expected._desc() + repr(expected._settings)


def test_the_factory_makes_queues_with_batches_of_32(tmp_path):
    (tmp_path / "a").write_text("1 1\n" * 40)
    dataset = ff.DatasetFactory().create_dataset()
    dataset.set_use_var([ff.Slot("a", "int64")])
    dataset.set_filelist([tmp_path / "a"])
    assert dataset.get_filelist() == [str(tmp_path / "a")]
    assert [batch.size for batch in dataset] == [32, 8]
    with pytest.raises(NotImplementedError, match="InMemoryDataset"):
        dataset.global_shuffle(None)
    assert "FileInstant" in ff.DatasetFactory().create_dataset("FileInstantDataset").desc()
    with pytest.raises(ValueError, match="not 'BoxPSDataset'"):
        ff.DatasetFactory().create_dataset("BoxPSDataset")


def test_the_date_is_checked_and_kept():
    dataset = ff.InMemoryDataset()
    dataset.set_date("20240229")
    for wrong in "20230229", "2024-1-1", "2024011", 20240101:
        with pytest.raises(ff.ConfigError, match="YYYYMMDD"):
            dataset.set_date(wrong)
    assert dataset.get_date() == "20240229"


@pytest.mark.parametrize(
    ("sample", "error", "words"),
    [
        ([("a", []), ("b", [0.5, 1.0])], None, ""),
        ([("a", ["7"]), ("b", ["0.5", "1"])], None, ""),
        ([("a", [1])], ValueError, "line 2: the generator gives 1 slots, not 2"),
        ([("a", [1]), ("b", [0.5])], ValueError, "has 1 values"),
        ([("a", [1.5]), ("b", [0.5, 1.0])], TypeError, "has the float 1.5"),
        ([("a", [1]), ("b", [0.5, 1])], TypeError, "has the int 1"),
    ],
)
def test_a_generator_is_checked_against_the_slots(tmp_path, sample, error, words):
    class Generator(ff.MultiSlotDataGenerator):
        def generate_sample(self, line):
            seen.append(line)
            return lambda: [sample if line == "use\n" else None]

    seen = []
    (tmp_path / "raw").write_text("skip\nuse\n")
    slots = [ff.Slot("a", "int64"), ff.Slot("b", "float32", [2])]
    check = ff.QueueDataset()._check_use_var_with_data_generator
    if error:
        with pytest.raises(error, match=words):
            check(slots, Generator(), tmp_path / "raw")
    else:
        check(slots, Generator(), tmp_path / "raw")
    assert seen == ["skip\n", "use\n"]


def test_train_from_dataset_calls_the_step_once_per_batch(tmp_path):
    paths, rows = write_parts(tmp_path, [96])
    seen = []
    assert ff.train_from_dataset(seen.append, loaded(paths, thread_num=4)) == 6
    assert rows_of(seen) == rows

    seen, together = [], threading.Barrier(3, timeout=30)
    queue = dataset_of(paths, ff.QueueDataset, thread_num=3)
    assert ff.train_from_dataset(lambda b: (together.wait(), seen.append(b)), queue, thread=0) == 6
    assert sorted(rows_of(seen)) == sorted(rows)

    threads = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        ff.train_from_dataset(lambda batch: 1 / 0, queue, thread=3)
    assert set(threading.enumerate()) <= threads


def shuffle_with_stand_ins(paths):
    def claiming(rank, size):
        return SimpleNamespace(worker_index=lambda: rank, worker_num=lambda: size)

    dataset = loaded([paths[own_rank()]])
    dataset.global_shuffle(ff, seed=7)
    wrong = outcome_of(lambda: dataset.global_shuffle(claiming(0, 2)))
    dataset.global_shuffle(claiming(own_rank(), 2))
    return rows_of(dataset), dataset.get_trainer_num(), wrong


def test_our_module_or_another_fleet_stands_for_this_processs_fleet(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [30, 10])
    held, sizes, wrong = zip(*cluster.run(shuffle_with_stand_ins, 2, paths=paths), strict=True)
    assert (list(held), sizes) == (shards(rows, 7, 1, 2), (2, 2))
    assert [each["error"] for each in wrong] == ["FleetError", "ConfigError"]
    assert all("is rank 0 of 2, but" in each["message"] for each in wrong)
