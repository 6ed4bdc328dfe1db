"""Against the real PyTorch and TorchRec."""

import threading
from unittest import mock

import numpy as np
import pytest
from samples import dataset_of, global_order, load_text, loaded, rows_of, shards, write_parts

import fleetfeed as ff

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300)]
SLOTS = [
    ff.Slot("label", "int64", [1]),
    ff.Slot("user", "int64"),
    ff.Slot("weights", "float32"),
    ff.Slot("tags", "int64", buckets=10),
]
TEXT = "1 1 1 7 2 .5 2 2 1 12\n1 0 1 8 0 0\n1 0 1 9 1 3 1 3\n"


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def batch(tmp_path):
    return next(iter(load_text(tmp_path, TEXT, SLOTS)))


def test_tensors_share_the_batchs_memory_and_move_together(batch, torch):
    batch["user"].values = batch["user"].values[::-1]
    tensors = ff.torch.to_tensors(batch)
    assert (list(tensors), tensors.size, tensors.mask.tolist()) == (list(batch), 3, [True] * 3)
    assert tensors["user"].tolist() == [[9], [8], [7]]
    for name in "tags", "weights":
        assert np.shares_memory(tensors[name].values.numpy(), batch[name].values)
        assert np.shares_memory(tensors[name].offsets.numpy(), batch[name].offsets)
        assert tensors[name].tolist() == batch[name].tolist()
    assert tensors["label"].data_ptr() == batch["label"].ctypes.data
    moved = tensors.to("meta", non_blocking=True)
    parts = [moved["label"], moved["tags"].values, moved["tags"].lengths, moved.mask]
    assert [(p.device.type, list(p.shape)) for p in parts] == [
        ("meta", [3, 1]),
        *[("meta", [3])] * 3,
    ]
    assert tensors["label"].device.type == "cpu"
    with pytest.raises(ff.ConfigError, match="cast its slots"):
        tensors.to(torch.float16)


def test_a_plain_mapping_becomes_tensors(torch):
    table = np.arange(12, dtype=np.float32).reshape(6, 2)
    tags = ff.Ragged(np.arange(9), np.array([4, 6, 6, 7]))
    tensors = ff.torch.to_tensors({"dense": table[2:5], "odd": table[::2, 0] > 3, "tags": tags})
    assert {name: value.tolist() for name, value in tensors.items()} == {
        "dense": [[4, 5], [6, 7], [8, 9]],
        "odd": [False, True, True],
        "tags": [[4, 5], [], [6]],
    }
    assert np.shares_memory(tensors["dense"].numpy(), table)
    assert [part.tolist() for part in tensors.embedding_bag_inputs("tags")] == [
        [4, 5, 6],
        [0, 2, 2],
    ]
    assert (tensors.size, tensors.mask.tolist()) == (3, [True] * 3)
    assert (tensors.ins_ids, tensors.search_ids, tensors.group_offsets) == (None, None, None)


def test_a_mapping_may_hold_negatives_that_its_rows_share():
    tensors = ff.torch.to_tensors({"item": np.arange(2), "negatives": np.arange(5)})
    assert (tensors.size, tensors["negatives"].tolist()) == (2, [0, 1, 2, 3, 4])


def test_a_mapping_keeps_its_strings():
    tensors = ff.torch.to_tensors({"request": np.array(["a", "bc"]), "item": np.arange(2)})
    assert (tensors["request"].tolist(), tensors["item"].tolist()) == (["a", "bc"], [0, 1])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"a": np.array(["text", None])}, "'a' must be an array of numbers or strings"),
        ({"a": ff.Ragged(np.zeros(2), np.array([0, 3]))}, "'a': the offsets do not fit"),
        ([np.zeros(2)], "or a mapping of arrays"),
    ],
)
def test_a_mapping_that_is_no_batch_is_refused(entries, message):
    with pytest.raises(ff.ConfigError, match=message):
        ff.torch.to_tensors(entries)


def test_group_offsets_move_with_the_batch(batch, tmp_path):
    assert ff.torch.to_tensors(batch).group_offsets is None
    dataset = load_text(tmp_path, TEXT, SLOTS, group_by="label")
    dataset.global_shuffle(seed=7)
    tensors = ff.torch.to_tensors(next(iter(dataset)))
    assert sorted(tensors.group_offsets.diff().tolist()) == [1, 2]
    assert tensors.to("meta").group_offsets.device.type == "meta"


def test_a_dataloaders_pinning_reaches_every_buffer(batch, torch, monkeypatch):
    if not torch.accelerator.is_available():  # Then torch has no pinned memory; a copy stands in.
        monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    tensors = ff.torch.to_tensors(batch)
    pinned = torch.utils.data._utils.pin_memory.pin_memory(tensors)
    assert rows_of([pinned]) == rows_of([batch])
    assert {b.data_ptr() for b in pinned._buffers}.isdisjoint(
        b.data_ptr() for b in tensors._buffers
    )


def test_cuda_batches_are_pinned_on_another_thread_for_the_current_device(
    torch, tmp_path, monkeypatch
):
    """With a mock of `torch.cuda`, so it shows only what is asked of it, and on which thread."""
    cuda, pinners, devices = mock.MagicMock(), set(), []
    cuda.device_count.return_value = 2
    monkeypatch.setattr(torch, "cuda", cuda)
    for name, note in {
        "pin_memory": lambda: pinners.add(threading.current_thread()),
        "to": lambda device, non_blocking: devices.append(device.index),
        "record_stream": lambda stream: None,
    }.items():
        monkeypatch.setattr(
            ff.torch.TensorBatch, name, lambda self, *a, note=note, **k: note(*a, **k) or self
        )
    paths, _ = write_parts(tmp_path, [40])
    loader = ff.torch.DataLoader(loaded(paths), shuffle=False, device="cuda")
    for cuda.current_device.return_value in 1, 0:
        steps = [(batch["id"].ravel().tolist(), loader.state_dict()) for batch in loader]
        assert [n for ids, _ in steps for n in ids] == list(range(40))
        assert [state for _, state in steps] == [loader.state_dict(steps=n) for n in (1, 2, 3)]
    assert devices == [1, 1, 1, 0, 0, 0]
    assert threading.current_thread() not in pinners


@pytest.mark.parametrize("last", [False, True])
def test_embedding_bags_sum_each_rows_ids(batch, torch, last):
    table = torch.arange(10.0)[:, None]
    bag = torch.nn.EmbeddingBag.from_pretrained(table, mode="sum", include_last_offset=last)
    tensors = ff.torch.to_tensors(batch)
    inputs, weights = tensors.embedding_bag_inputs("tags", last), tensors["weights"].values
    assert bag(*inputs).tolist() == [[3], [0], [3]]
    assert bag(*inputs, per_sample_weights=weights).tolist() == [[4.5], [0], [9]]
    assert bag(*tensors.embedding_bag_inputs("label", last)).tolist() == [[1], [0], [0]]
    with pytest.raises(ff.ConfigError, match="'weights' is not an id slot"):
        tensors.embedding_bag_inputs("weights")


def test_keyed_jagged_tensors_feed_torchrec(batch, torch):
    import torchrec

    tensors = ff.torch.to_tensors(batch)
    jagged = tensors.keyed_jagged_tensor()
    assert (jagged.keys(), jagged.stride()) == (["user", "tags"], 3)
    assert jagged.values().tolist() == [7, 8, 9, 1, 2, 3]
    assert np.shares_memory(jagged.values().numpy(), batch["tags"].values)
    assert (jagged.lengths().tolist(), jagged.lengths().dtype) == ([1, 1, 1, 2, 0, 1], torch.int32)
    assert (jagged.offsets().tolist(), jagged.offset_per_key()) == (
        [0, 1, 2, 3, 5, 5, 6],
        [0, 3, 6],
    )

    keys = ["tags", "label", "user"]
    tables = [torchrec.EmbeddingBagConfig(10, 4, key, feature_names=[key]) for key in keys]
    bags = torchrec.EmbeddingBagCollection(tables)
    pooled = bags(tensors.keyed_jagged_tensor(keys))
    for key in keys:
        weight = bags.embedding_bags[key].weight
        expected = torch.stack([weight[row].sum(0) for row in batch[key].tolist()])
        torch.testing.assert_close(pooled[key], expected)


def loader_of(dataset, **options):
    import torch

    return torch.utils.data.DataLoader(ff.torch.IterableDataset(dataset), **options)


def read_through_workers(paths, method):
    fleet = ff.init()
    dataset = loaded(fleet.util.get_file_shard(paths), batch_size=7)
    loader = loader_of(dataset, batch_size=None, num_workers=4, multiprocessing_context=method)
    dataset.global_shuffle(fleet, seed=7)
    dataset.prepare_shuffle(fleet)
    batches = list(loader)
    assert len(batches) == len(loader)
    with pytest.raises(ff.ConfigError, match=r"state_dict\(batch\)"):
        dataset.state_dict()
    dataset.load_state_dict(dataset.state_dict(batches[2]))
    dataset.global_shuffle(fleet)
    if method == "fork":
        list(loader)  # The trainer may have taken none of what the workers made.
    return [rows_of(batches), rows_of(loader)]


@pytest.mark.parametrize(("method", "ranks"), [("fork", 2), ("spawn", 1)])
def test_workers_give_each_row_once_in_order_and_resume(cluster, tmp_path, method, ranks):
    paths, rows = write_parts(tmp_path, [150, 51])
    trainers = cluster.start_all(read_through_workers, ranks, paths=paths, method=method)
    for trainer, own in zip(trainers, shards(rows, 7, 0, ranks), strict=True):
        assert trainer.result(200) == [own, own[21:]]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("method", "workers"), [("fork", 4), ("spawn", 2)])
def test_workers_share_a_streams_files(tmp_path, method, workers):
    paths, rows = write_parts(tmp_path, [40, 0, 25, 3, 9])
    queue = dataset_of(paths, ff.QueueDataset)
    batches = iter(loader_of(queue, num_workers=workers, multiprocessing_context=method))
    assert sorted(rows_of(batches)) == sorted(rows)
    queue.update_settings(last_batch="drop")
    kept = rows_of(iter(loader_of(queue, num_workers=2, multiprocessing_context="fork")))
    assert (len(kept), queue.get_left_out_size()) == (64, 13)


def test_persistent_workers_never_serve_a_stale_epoch(tmp_path):
    paths, rows = write_parts(tmp_path, [40])
    dataset = loaded(paths)
    loader = loader_of(dataset, num_workers=2, persistent_workers=True)
    assert rows_of(loader) == rows
    dataset.prepare_shuffle(seed=1)
    assert rows_of(loader) == rows
    dataset.global_shuffle(seed=1)
    with pytest.raises(ff.ConfigError, match="persistent_workers=False"):
        list(loader)
    assert rows_of(loader_of(dataset)) == global_order(rows, 1, 0)
    assert dataset.state_dict()["position"] == 40
    with pytest.raises(ff.ConfigError, match="batch_size=None"):
        list(loader_of(dataset, batch_size=2))


@pytest.mark.parametrize("memory_files", ["present", "missing", "refused"])
def test_batches_that_are_kept_stay_whole_while_the_workers_go_on(
    tmp_path, monkeypatch, memory_files
):
    if memory_files == "missing":
        monkeypatch.delattr("os.memfd_create")
    elif memory_files == "refused":
        monkeypatch.setattr("os.memfd_create", lambda name: open(tmp_path))  # noqa: SIM115
    paths, rows = write_parts(tmp_path, [2000])
    assert rows_of(list(loader_of(loaded(paths), num_workers=2))) == rows


def test_strings_and_times_pass_through_workers_and_devices(tmp_path, torch):
    slots = [
        ff.Slot("request", "string", []),
        ff.Slot("words", "string"),
        ff.Slot("times", "time", unit="s"),
        ff.Slot("tags", "int64"),
    ]
    dataset = load_text(tmp_path, "1 007 2 a é 1 5 1 7\n1 x 0 0 0\n", slots)
    (tensors,) = loader_of(dataset, batch_size=None, num_workers=1)
    assert tensors["times"].tolist() == [[5_000_000], []]
    assert tensors.keyed_jagged_tensor().keys() == ["tags"]
    moved = tensors.to("meta")
    assert (moved["request"].tolist(), moved["words"].tolist()) == (["007", "x"], [["a", "é"], []])
