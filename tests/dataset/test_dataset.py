import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from samples import dataset_of, global_order, load_text, loaded, rows_of, write_parts

import fleetfeed as ff
from fleetfeed.dataset.batching.steps import EqualSteps
from fleetfeed.dataset.options import AllOptions
from fleetfeed.dataset.paddle.settings import PaddleSettings
from fleetfeed.dataset.setting import declared_in


def test_a_batch_has_arrays_for_dense_slots_and_raggeds_for_the_rest(tmp_path):
    slots = [
        ff.Slot("tags", "int64"),
        ff.Slot("grid", np.float32, shape=[-1, 2, 2]),
        ff.Slot("label", "int64", shape=[None]),
    ]
    text = "2 1 2 4 1 2 3 4 1 0\n0 4 5 6 7 8 1 1\n1 3 4 0 0 0 0 1 0\n"
    (batch,) = load_text(tmp_path, text, slots)
    assert (batch.size, list(batch), batch.ins_ids) == (3, ["tags", "grid", "label"], None)
    tags = batch["tags"]
    for actual, expected, dtype in [
        (tags.values, [1, 2, 3], np.int64),
        (tags.offsets, [0, 2, 2, 3], np.int64),
        (tags.lengths, [2, 0, 1], np.int64),
        (batch["grid"], [[[1, 2], [3, 4]], [[5, 6], [7, 8]], [[0, 0], [0, 0]]], np.float32),
        (batch["label"], [0, 1, 0], np.int64),
        (batch.mask, [True] * 3, np.bool_),
    ]:
        np.testing.assert_array_equal(actual, np.array(expected, dtype), strict=True)


def test_batches_own_their_arrays(tmp_path):
    paths, rows = write_parts(tmp_path, [50])
    dataset = loaded(paths)
    kept = list(dataset)
    for batch in dataset:
        batch["dense"][:] = batch["tags"].values[:] = batch["tags"].offsets[:] = -1
        assert (batch["dense"] == -1).all()
    assert rows_of(dataset) == rows
    dataset.global_shuffle()
    dataset.release_memory()
    assert rows_of(kept) == rows


def test_a_pass_keeps_the_data_that_it_began_with(tmp_path):
    paths, rows = write_parts(tmp_path, [50])
    dataset = loaded(paths)
    batches = iter(dataset)
    dataset.local_shuffle()
    dataset.release_memory()
    assert rows_of(batches) == rows


def test_sizes_through_the_life_of_a_dataset(tmp_path):
    dataset = dataset_of(write_parts(tmp_path, [33])[0])
    for action, expected in [
        (lambda: None, (0, 0, 0)),
        (dataset.load_into_memory, (33, 0, 3)),
        (dataset.local_shuffle, (33, 0, 3)),
        (lambda: list(dataset), (33, 0, 3)),
        (dataset.global_shuffle, (33, 33, 3)),
        (lambda: dataset.update_settings(batch_size=11), (33, 33, 3)),
        (lambda: dataset._init_distributed_settings(batch_size=10), (33, 33, 4)),
        (dataset.release_memory, (0, 0, 0)),
        (dataset.load_into_memory, (33, 0, 4)),
    ]:
        action()
        sizes = dataset.get_memory_data_size(), dataset.get_shuffle_data_size(), len(dataset)
        assert sizes == expected


def test_files_that_are_not_loaded_never_pass_as_empty(tmp_path):
    dataset = dataset_of(write_parts(tmp_path, [3])[0])
    for action in dataset.__iter__, dataset.local_shuffle, dataset.global_shuffle:
        with pytest.raises(ff.ConfigError, match="load_into_memory"):
            action()
    assert list(dataset_of([])) == []


def test_local_shuffles_permute_and_a_seed_repeats_them(tmp_path):
    paths, rows = write_parts(tmp_path, [60])
    orders = []
    for seed in 1, 1, 2, None, None:
        dataset = loaded(paths)
        dataset.local_shuffle(seed)
        orders.append(rows_of(dataset))
    dataset.load_into_memory(is_shuffle=True)
    orders.append(rows_of(dataset))
    assert all(sorted(order) == sorted(rows) for order in orders)
    assert orders[0] == orders[1]
    assert len({repr(order) for order in [rows, *orders]}) == 6


def test_seed_and_epoch_carry_on_without_a_fleet(tmp_path):
    paths, rows = write_parts(tmp_path, [20, 30])
    dataset = loaded(paths[::-1])
    drawn = dataset.global_shuffle()
    assert (drawn.epoch, drawn.instances, drawn.bytes_sent, drawn.dropped) == (0, 50, 0, {})
    assert rows_of(dataset) == global_order(rows, drawn.seed, 0)
    for arguments, seed, epoch in [
        ({}, drawn.seed, 1),
        ({"seed": 5, "epoch": 9}, 5, 9),
        ({}, 5, 10),
    ]:
        dataset.local_shuffle()
        report = dataset.global_shuffle(**arguments)
        assert (report.seed, report.epoch) == (seed, epoch)
        assert rows_of(dataset) == global_order(rows, seed, epoch)


def test_any_rows_can_be_cut_into_any_larger_number_of_steps():
    for rows in range(25):
        for size in range(1, 7):
            for steps in range(-(-rows // size), 30):
                cut = EqualSteps(size, "keep", rows, steps * size)
                bounds = list(pairwise(cut.taken(rows, step) for step in range(steps + 1)))
                assert [row for bound in bounds for row in range(*bound)] == list(range(rows))
                sizes = [last - first for first, last in bounds]
                assert len(sizes) == steps
                assert sizes == sorted(sizes, reverse=True)
                assert all(int(steps <= rows) <= each <= size for each in sizes)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"batchsize": 2}, "no setting 'batchsize'; the nearest is 'batch_size'"),
        ({"batch_size": 0}, "batch_size must be from 1"),
        ({"thread_num": 1.5}, "thread_num must be an integer"),
        ({"fleet_send_sleep_seconds": float("nan")}, "finite number of seconds"),
        ({"use_var": ["label"]}, "Slot objects"),
        ({"use_var": [ff.Slot("a", "int64")] * 2}, "2 slots named 'a'"),
        ({"extra_tokens": "skip"}, "'error' or 'ignore'"),
        ({"merge_size": "two"}, "must be 'any'"),
        ({"queue_num": 1, "prefetch_batches": 2}, "given twice"),
        ({"data_feed_type": "PaddleBoxDataFeed"}, "data_feed_type must be"),
    ],
)
def test_a_wrong_setting_changes_nothing(tmp_path, settings, words):
    dataset = loaded(write_parts(tmp_path, [20])[0])
    with pytest.raises(ff.ConfigError, match=words):
        dataset.update_settings(**{"batch_size": 1, **settings})
    assert len(dataset) == 2


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: ff.Slot("a", "float64"), "'int64', 'float32', 'time' or 'string'"),
        (lambda: ff.Slot("a", "int64", shape=[2, -1]), "dimension of slot 'a'"),
        (lambda: ff.Slot("a", "int64", shape=3), "must be a list"),
        (lambda: ff.Slot("a", "float32", buckets=3), "only ids have buckets"),
        (lambda: ff.Slot("a", "int64", buckets=0), "buckets of slot 'a' must be from 1"),
        (lambda: dataset_of({"one.txt"}), "filelist must be a list"),
        (lambda: ff.InMemoryDataset().load_into_memory(), "no slots"),
        (lambda: dataset_of([]).load_into_memory("b.txt"), "files go to set_filelist"),
        (lambda: dataset_of([]).global_shuffle(seed=-1), "seed must be from 0"),
        (lambda: dataset_of([]).global_shuffle(7), r"what fleetfeed.init\(\) returned"),
    ],
)
def test_wrong_arguments_are_named(action, words):
    with pytest.raises(ValueError, match=words) as raised:
        action()
    assert isinstance(raised.value, ff.ConfigError)


def test_a_slot_can_be_reworked_and_a_label_kept_without_the_rest(tmp_path):
    (batch,) = load_text(
        tmp_path, "1 1 3 7 8 9\n", [ff.Slot("y", "int64", []), ff.Slot("x", "int64")]
    )
    batch["x"].values = batch["x"].values % 2
    assert batch["x"].tolist() == [[1, 0, 1]]
    assert batch["y"].base.nbytes == 8


def test_buckets_reduce_ids_as_unsigned_numbers(tmp_path):
    slots = [ff.Slot("a", "int64", buckets=1000), ff.Slot("b", "int64", [1], buckets=7)]
    dataset = load_text(
        tmp_path, f"3 999 1000 -1 1 {2**63} 1 -1\n", [*slots, ff.Slot("c", "int64")]
    )
    assert rows_of(dataset) == [[[999, 0, (2**64 - 1) % 1000], [2**63 % 7], [-1]]]


def test_no_framework_is_imported_with_fleetfeed():
    script = "import sys; from fleetfeed import *; print({'torch', 'paddle'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"set()\n"


def test_the_typed_options_are_exactly_the_settings():
    assert AllOptions.__annotations__.keys() == {*declared_in(PaddleSettings), "queue_num"}
