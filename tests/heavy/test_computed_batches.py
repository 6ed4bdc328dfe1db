"""Features, selections, groups and page views, as they reach torch, TorchRec and Paddle."""

from pathlib import Path

import numpy as np
import pytest
from click_log import draw_rows, log_dataset, rows_in, write_log
from forked import Forks

import fleetfeed as ff

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300), pytest.mark.xdist_group("frameworks")]
ROWS = draw_rows(600)
GROUPED = {"group_by": "user", "order_by": "time", "batch_size": 8}
# Two page views: one with ads of the ranks 1 and 2, and one with an ad of rank 1.
ADS = [(5, 1, [3, 14]), (5, 2, []), (9, 1, [25])]
RANK_OFFSET = [[1, 1, 0, 2, 1, -1, -1], [2, 1, 0, 2, 1, -1, -1], [1, 1, 2, -1, -1, -1, -1]]


def page_view_batch():
    lines = [
        f"1 {n:011x}0de{rank:02x}{view:016x} {' '.join(map(str, [len(tags), *tags]))}\n"
        for n, (view, rank, tags) in enumerate(ADS)
    ]
    Path("ads").write_text("".join(lines))
    dataset = ff.DatasetFactory().create_dataset("InMemoryDataset")
    dataset.init(use_var=[ff.Slot("tags", "int64")], parse_logkey=True)
    dataset.set_enable_pv_merge(True)
    dataset.set_pv_batch_size(2)
    dataset.set_filelist("ads")
    dataset.load_into_memory()
    dataset.set_features(ff.Features(digit=ff.col("tags") % 10, count=ff.col("tags").length()))
    dataset.preprocess_instance()
    (batch,) = dataset
    return batch


def check_tensors():
    import torch

    tensors = ff.torch.to_tensors(page_view_batch()).to("cpu")
    assert tensors["rank_offset"].dtype == torch.int32
    assert tensors["rank_offset"].tolist() == RANK_OFFSET
    assert tensors.group_offsets.tolist() == [0, 2, 3]
    assert tensors["count"].flatten().tolist() == [2, 0, 1]
    jagged = tensors.keyed_jagged_tensor()
    assert jagged.keys() == ["tags", "digit"]
    assert jagged.values().tolist() == [3, 14, 25, 3, 4, 5]
    assert jagged.lengths().tolist() == [2, 0, 1] * 2


def test_they_reach_tensors_and_torchrec(cluster, tmp_path, monkeypatch):
    Forks(cluster, tmp_path, monkeypatch).run(check_tensors, 1)


def check_feed():
    import paddle

    batch = page_view_batch()
    tensors = ff.paddle.to_tensors(batch)
    assert tensors["rank_offset"].dtype == paddle.int32
    assert tensors["digit"].tolist() == [[3, 4], [], [5]]
    paddle.enable_static()
    inputs = [
        paddle.static.data("rank_offset", [-1, 7], "int32"),
        paddle.static.data("digit", [-1, 1], "int64"),
        paddle.static.data("group_offsets", [-1], "int64"),
    ]
    program, exe = paddle.static.default_main_program(), paddle.static.Executor(paddle.CPUPlace())
    outputs, feed = list(map(paddle.assign, inputs)), ff.paddle.to_feed(batch, program)
    assert feed["digit"].lod() == [[0, 2, 2, 3]]
    ranks, digits, offsets = map(np.array, exe.run(program, feed, outputs, return_numpy=False))
    assert (ranks.dtype, ranks.tolist()) == (np.int32, RANK_OFFSET)
    assert (digits.ravel().tolist(), offsets.tolist()) == ([3, 4, 5], [0, 2, 3])

    flag, in_pass = "FLAGS_eager_delete_tensor_gb", []
    batches = (in_pass.append(paddle.get_flags(flag)) or batch for _ in range(1))
    ff.paddle.train_from_dataset(exe, program, batches, fetch_list=outputs)
    assert (in_pass, paddle.get_flags(flag)) == ([{flag: -1}], {flag: 0})


def test_they_reach_paddles_feed(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster.start(check_feed, 0, 1).result(200)


def with_offsets(batch):
    return rows_in([batch]), None if batch.group_offsets is None else batch.group_offsets.tolist()


def test_spawned_workers_read_selections_and_groups(tmp_path):
    from torch.utils.data import ChainDataset, DataLoader

    folder, datasets = write_log(tmp_path / "log", ROWS), []
    for spills in False, True:
        room = {"spill_dir": tmp_path, "memory_limit": 12_000} if spills else {}
        selection = log_dataset(folder, batch_size=25, **room).filter(ff.col("n") % 3 != 0)
        assert rows_in(selection) == [row for row in ROWS if row["n"] % 3]
        groups = log_dataset(folder, **GROUPED, **room)
        groups.set_features(ff.Features(before=ff.col("item").history(2)))
        assert bool(groups.global_shuffle(seed=7).bytes_spilled) == spills
        datasets += [selection, groups]
    # One chain, so that the workers start only once.
    chain = ChainDataset([ff.torch.IterableDataset(dataset) for dataset in datasets])
    loader = DataLoader(chain, batch_size=None, num_workers=2, multiprocessing_context="spawn")
    expected = [with_offsets(batch) for dataset in datasets for batch in dataset]
    assert sorted(map(with_offsets, loader), key=repr) == sorted(expected, key=repr)
