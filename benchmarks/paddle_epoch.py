"""An epoch of a Paddle 2.6 program on Paddle's own datasets, and with `install()`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import zlib  # noqa: F401 - Paddle 2.6 breaks it if it comes later.
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from measuring import ISOLATED, OURS, script
from report import Report, ratio, spread, times
from workloads import criteo_rows

PADDLE, SERVER, BATCH_SIZE = "Paddle", "server", 512
MODELS = {"DNN": [512, 256, 128, 32], "one small layer": [16]}
WAYS = [(SERVER, "InMemoryDataset"), (SERVER, "QueueDataset"), ("no server", "InMemoryDataset")]
_VARIABLES = {
    "PYTHONPATH": Path("build/paddle2").resolve(),
    "OMP_NUM_THREADS": 1,
    "PADDLE_PSERVERS_IP_PORT_LIST": "127.0.0.1:7001",
    "PADDLE_PORT": 7001,
    "POD_IP": "127.0.0.1",
    "PADDLE_TRAINERS_NUM": 1,
    "PADDLE_TRAINER_ID": 0,
    "PADDLE_TRAINER_ENDPOINTS": "127.0.0.1:7002",
    "TRAINING_ROLE": "TRAINER",
}


def measure(report: Report) -> None:
    count = report.data.rows_per_file // 5
    (folder := report.data.folder / "paddle").mkdir(parents=True, exist_ok=True)
    data = report.data._replace(folder=folder, rows_per_file=count).multislot("criteo")
    data = data._replace(bit_sum=int(criteo_rows(count, 0).labels.sum()))
    prefix = [*ISOLATED, "env", *(f"{name}={value}" for name, value in _VARIABLES.items())]
    rows = []
    for model, way in product(MODELS, WAYS):
        commands = {
            name: [*prefix, *script("paddle_epoch.py", name, model, *way)]
            for name in (PADDLE, OURS)
        }
        paddles, ours = (results := report.measure(commands, data, 3))[PADDLE], results[OURS]
        what = f"{model}, {way[0]}, `{way[1]}`"
        cells = spread(paddles, "seconds"), spread(ours, "seconds"), times(ours, paddles)
        rows.append([what, *cells, times(ours, paddles, "with_load")])
        if way[0] == SERVER:
            report.at_most(f"{what}: an epoch over Paddle's", ratio(ours, paddles), 1.1)
    report.table(["An epoch", PADDLE, OURS, "Over Paddle's", "With the load"], rows)


def build(paddle: Any, widths: list[int], has_server: bool) -> tuple[list[Any], Any, Any]:
    """The inputs, the loss, and a variable that adds up the labels."""
    static = paddle.static
    label, dense = static.data("label", [-1, 1], "float32"), static.data("dense", [-1, 13])
    slots = [static.data(f"ids{place}", [-1, 1], "int64", lod_level=1) for place in range(26)]
    table = paddle.ParamAttr(name="table")
    if has_server:
        vectors = [static.nn.sparse_embedding(ids, [2**32, 9], param_attr=table) for ids in slots]
    else:
        vectors = [
            static.nn.embedding(ids % 10**5, [10**5, 9], True, param_attr=table) for ids in slots
        ]
    pooled = [static.nn.sequence_pool(each, "sum").reshape([-1, 9]) for each in vectors]
    hidden = paddle.concat([*pooled, paddle.log1p(dense.abs())], 1)
    for width in widths:
        hidden = static.nn.fc(hidden, width, activation="relu")
    clicks = static.create_global_var([1], 0, "float32", persistable=True)
    paddle.assign(clicks + label.sum(), clicks)
    loss = paddle.nn.functional.binary_cross_entropy_with_logits(static.nn.fc(hidden, 1), label)
    return [label, dense, *slots], loss, clicks


def run(name: str, model: str, server: str, kind: str, *files: str) -> dict[str, float]:
    if name == OURS:
        import fleetfeed.paddle

        fleetfeed.paddle.install()
    import paddle
    from paddle.base.proto import trainer_desc_pb2
    from paddle.distributed import fleet

    sys.modules["proto.trainer_desc_pb2"] = trainer_desc_pb2  # Other packages have that name.
    paddle.enable_static()
    inputs, loss, clicks = build(paddle, MODELS[model], server == SERVER)
    optimizer = paddle.optimizer.SGD(0.01)
    if server == SERVER:
        fleet.init()
        (strategy := fleet.DistributedStrategy()).a_sync = True
        optimizer = fleet.distributed_optimizer(optimizer, strategy)
    optimizer.minimize(loss)
    if server == SERVER and fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return {}
    exe = paddle.static.Executor(paddle.CPUPlace())
    exe.run(paddle.static.default_startup_program())
    if server == SERVER:
        fleet.init_worker()
    dataset = getattr(paddle.distributed, kind)()
    dataset.init(batch_size=BATCH_SIZE, use_var=inputs)
    dataset.set_filelist(list(files))
    began = time.perf_counter()
    if kind == "InMemoryDataset":
        dataset.load_into_memory()
    loaded = time.perf_counter()
    exe.train_from_dataset(paddle.static.default_main_program(), dataset)
    ended = time.perf_counter()
    if server == SERVER:
        fleet.stop_worker()
    total = np.array(paddle.static.global_scope().find_var(clicks.name).get_tensor())
    return {"bit_sum": int(total[0]), "seconds": ended - loaded, "with_load": ended - began}


if __name__ == "__main__":
    if SERVER in sys.argv and os.environ["TRAINING_ROLE"] == "TRAINER":
        as_server = {**os.environ, "TRAINING_ROLE": "PSERVER"}
        quiet: Any = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
        subprocess.Popen([sys.executable, *sys.argv], env=as_server, **quiet)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # Paddle's trainer leaves files there.
        print(json.dumps(run(*sys.argv[1:])))
