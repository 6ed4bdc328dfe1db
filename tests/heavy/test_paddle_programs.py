"""Real Paddle programs, variables and fleets. Each test runs in processes of its own, since the
graph mode is fixed when Paddle is imported."""

import contextlib
import io
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cluster import outcome_of, own_rank
from google.protobuf import text_format
from samples import NO_TEXT, SLOTS, dataset_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(300)]


@pytest.fixture(params=[False, True], ids=["legacy", "pir"])
def with_paddle(request, cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("FLAGS_enable_pir_api", str(int(request.param)))
    return lambda check: cluster.start(
        check, 0, 1, folder=str(tmp_path), pir=request.param
    ).result()


def static_paddle():
    import paddle

    paddle.enable_static()
    return paddle


def check_variables_and_feeds(folder, pir):
    paddle = static_paddle()
    variables = [
        paddle.static.data("id", [None, 1], "int32"),
        paddle.static.data("tags", [-1, 1], "int64", lod_level=1),
        paddle.static.data("dense", [-1, 2], "float32"),
        paddle.static.data("weights", [-1, 1], "float32", lod_level=1),
    ]
    paths, rows = write_parts(Path(folder), [40])
    dataset = loaded(paths, use_var=variables)
    assert rows_of(dataset) == rows
    batch = next(iter(dataset))
    assert isinstance(batch["id"], ff.Ragged) == pir
    merging = outcome_of(lambda: dataset_of(paths, use_var=variables, merge_size=2) and None)
    assert ("declare it with fleetfeed.Slot" in merging.get("message", "")) == pir

    program, exe = paddle.static.default_main_program(), paddle.static.Executor(paddle.CPUPlace())
    outputs = [paddle.assign(variable) for variable in variables]
    fetched = exe.run(program, ff.paddle.to_feed(batch, program), outputs, return_numpy=False)
    ids, tags, dense, _ = map(np.array, fetched)
    assert (ids.dtype, ids.tolist()) == ("int32", [row[2] for row in rows[:16]])
    assert tags.tolist() == [[tag] for row in rows[:16] for tag in row[3]]
    assert dense.tolist() == [row[4] for row in rows[:16]]
    assert ff.paddle.to_feed(batch)["tags"].lod() == [batch["tags"].offsets.tolist()]
    if not pir:  # With PIR, the method fails before it looks at any dataset.
        with pytest.raises(ff.ConfigError, match=r"install\(\)`, or call fleetfeed\.paddle\.train"):
            exe.train_from_dataset(program, dataset)
    with pytest.raises(ff.ConfigError, match=r"DataLoader reads only its own .*install\(\)"):
        paddle.base.io.DataLoader.from_dataset(dataset, [paddle.CPUPlace()])

    paddle.disable_static()
    tensors = ff.paddle.to_tensors(batch)
    assert isinstance(tensors["tags"].values, paddle.Tensor)
    assert tensors["tags"].tolist() == batch["tags"].tolist()
    assert tensors["dense"].tolist() == dense.tolist()


def check_descriptors(folder, pir):
    from format_samples import DESCRIPTOR

    paddle = static_paddle()
    path = Path(folder, "desc")
    path.write_text(DESCRIPTOR)
    ours, paddles = ff.DataFeedDesc(path), paddle.base.DataFeedDesc(str(path))
    for descriptor in ours, paddles:
        descriptor.set_batch_size(5)
        descriptor.set_use_slots(["pair"])
        descriptor.set_dense_slots(["pair"])
    assert ours.desc() == paddles.desc()
    assert len({dataset_of([], use_var=(), data_feed_desc=d)._desc() for d in (ours, paddles)}) == 1
    path.write_text(dataset_of([], use_var=SLOTS, uid_slot="id")._desc())
    assert paddle.base.DataFeedDesc(str(path)).desc() == ff.DataFeedDesc(path).desc()
    text = dataset_of([], pipe_command="sed 's/\"//'")._desc()
    assert text_format.MessageToString(text_format.Parse(text, type(paddles.proto_desc)())) == text


def check_feeder(folder, pir):
    paddle = static_paddle()
    cases = [
        ([-1, 2, 2], 0, [[1, 0, 2, 3], [4, 5, 0, 1.9]]),
        ([3, -1, 2], 0, [[1, 2, 3, 4, 5, 6]] * 2),
        ([-1, -1, 2], 0, [[1, 2], [3, 4]]),
        ([-1, 3], 0, []),
        ([-1, 1], 1, [[1, 2], [], [3]]),
        *(
            []
            if pir
            else [([-1, 1], 2, [[[1, 2], [3]], [[4]]]), ([-1, 2], 1, [[[1, 2]], [[3, 4]]])]
        ),
    ]
    for dtype in "bool", "uint8", "int32", "int64", "float16", "float32", "float64":
        for place, (shape, level, rows) in enumerate(cases):
            variable = paddle.static.data(name := f"{dtype}_{place}", shape, dtype, level)
            samples = [(row,) for row in rows]
            ours = ff.DataFeeder([name], paddle.CPUPlace()).feed(samples)[name]
            if pir:  # Paddle's own feeder flattens every sample there.
                variable = ff.FeedVar(name, shape, dtype, level)
            feeder = ff.DataFeeder if pir else paddle.base.DataFeeder
            expected = feeder([variable], paddle.CPUPlace()).feed(samples)[name]
            np.testing.assert_array_equal(np.array(ours), np.array(expected), strict=True)
            assert ours.lod() == expected.lod()
            assert len(ours.lod()) == level


def check_training(folder, pir):
    paddle = static_paddle()
    draw = np.random.default_rng(0)
    lines = []
    for label in draw.integers(2, size=400):
        words = draw.integers(10, size=1 if pir else draw.integers(1, 4)) + 10 * label
        lines.append(f"{len(words)} {' '.join(map(str, words))} 1 {label} 1 7\n")
    Path(folder, "data").write_text("".join(lines))
    words = paddle.static.data("words", [-1, 1] if pir else [1], "int64", lod_level=1)
    label = paddle.static.data("label", [-1, 1], "float32")
    vectors = (
        paddle.static.nn.embedding(words, [20, 4]) if not pir else paddle.nn.Embedding(20, 4)(words)
    )
    pooled = vectors.sum(axis=1) if pir else paddle.static.nn.sequence_pool(vectors, "sum")
    loss = paddle.mean((paddle.static.nn.fc(pooled, 1) - label) ** 2)
    paddle.optimizer.Adamax(0.05).minimize(loss)
    steps = paddle.create_parameter([1], "float32", is_bias=True)
    paddle.assign(steps + 1, steps)  # A metric, though it comes after the optimizer.
    exe = paddle.static.Executor(paddle.CPUPlace())
    exe.run(paddle.static.default_startup_program())
    slots = [words, label, ff.Slot("not_in_the_program", "int64")]
    dataset = loaded([Path(folder, "data")], use_var=slots, batch_size=20, **NO_TEXT)

    def losses(run):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            run(exe, None, dataset, fetch_list=[loss], fetch_info=["loss"], print_period=10)
        return [float(line.split("loss:[")[1][:-1]) for line in out.getvalue().splitlines()]

    def stored():
        state = paddle.static.default_main_program().state_dict("all", paddle.static.global_scope())
        return {name: np.array(value).tolist() for name, value in state.items()}

    untrained = stored()
    before = losses(ff.paddle.infer_from_dataset)
    assert stored() == {**untrained, steps.name: [20]}
    assert len(before) == 2
    assert losses(ff.paddle.infer_from_dataset) == before
    for _ in range(3):
        losses(ff.paddle.train_from_dataset)
    assert max(losses(ff.paddle.infer_from_dataset)) < min(before) / 4

    ff.paddle.train_from_dataset(exe, dataset=[SimpleNamespace(size=0)])
    handled = []
    handler = paddle.base.executor.FetchHandler({"loss": loss}, period_secs=0)
    handler.handler = handled.append
    ff.paddle.infer_from_dataset(exe, dataset=dataset, fetch_handler=handler)
    assert [list(values) for values in handled] == [["loss"]] * 20


@pytest.mark.parametrize(
    "check", [check_variables_and_feeds, check_descriptors, check_feeder, check_training]
)
def test_with_pir_on_and_off(with_paddle, check):
    with_paddle(check)


def shuffle_with_paddles_fleet(paths):
    """Nothing but Paddle's role maker tells this process its place, or where the other is."""
    rank = own_rank()
    for name in [name for name in os.environ if name.startswith("FLEETFEED_")]:
        del os.environ[name]
    os.environ["TMPDIR"], tempfile.tempdir = os.path.dirname(paths[0]), None
    static_paddle()
    from paddle.distributed import fleet

    place = {"current_id": rank, "worker_num": 2, "server_endpoints": ["127.0.0.1:3"]}
    fleet.init(
        fleet.UserDefinedRoleMaker(role=fleet.Role.WORKER, path=os.environ["TMPDIR"], **place)
    )
    dataset = loaded(fleet.util.get_file_shard(paths))
    with pytest.raises(ff.ConfigError, match="one of several trainers"):
        dataset.global_shuffle()
    dataset.global_shuffle(fleet, seed=7)
    return rows_of(dataset), dataset.get_memory_data_size(fleet.fleet)


def test_paddles_fleet_stands_for_ours(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [30, 11])
    trainers = cluster.start_all(shuffle_with_paddles_fleet, 2, paths=paths)
    assert [each.result() for each in trainers] == [[own, 41] for own in shards(rows, 7, 0, 2)]
