"""What a Loader adds to a bare shuffle and pass, and a Paddle model's epoch on each dataset."""

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from load import fleetfeed_reader
from measuring import measure_in_turn, script, show
from workloads import WORKLOADS, bit_sum, generate

import fleetfeed as ff

EPOCHS = 5
# PaddleRec's DNN for Criteo.
FEATURES, EMBEDDING, LAYERS, BATCH_SIZE = 1_000_001, 9, (512, 256, 128, 32), 512
WORKLOADS["dnn"] = replace(WORKLOADS["criteo"], rows=30_000)


def sum_of(batches: Iterable[ff.Batch]) -> int:
    slots = (slot for batch in batches for slot in batch.values())
    return sum(bit_sum(s.values if isinstance(s, ff.Ragged) else s) for s in slots) % 2**64


def read(way: str, path: str) -> None:
    dataset, _ = fleetfeed_reader(WORKLOADS["criteo"])
    dataset.set_filelist(path)
    dataset.load_into_memory()
    loader = ff.Loader(dataset, seed=7) if way == "loader" else None
    times, sums = [], set()
    for epoch in range(EPOCHS):
        started = time.perf_counter()
        if loader is None:
            dataset.global_shuffle(seed=7, epoch=epoch)
        sums.add(sum_of(dataset if loader is None else loader))
        times.append(time.perf_counter() - started)
    (total,) = sums
    print(json.dumps({"seconds": median(times), "bit_sum": total}))


def build_dnn(paddle: Any) -> list[Any]:
    """Returns the inputs."""
    static = paddle.static
    inputs = label, dense, *sparse = [
        static.data(name, [-1, *(shape or [1])], dtype, lod_level=int(shape is None))
        for name, dtype, shape in WORKLOADS["dnn"].slots
    ]
    table = paddle.ParamAttr("table", paddle.nn.initializer.Uniform())
    vectors = [
        static.nn.embedding(ids, [FEATURES, EMBEDDING], is_sparse=True, param_attr=table)
        for ids in sparse
    ]
    hidden = paddle.concat([*(each.reshape([-1, EMBEDDING]) for each in vectors), dense], axis=1)
    for inward, outward in pairwise((hidden.shape[1], *LAYERS)):
        hidden = paddle.nn.functional.relu(paddle.nn.Linear(inward, outward)(hidden))
    loss = paddle.nn.functional.cross_entropy(paddle.nn.Linear(LAYERS[-1], 2)(hidden), label)
    paddle.optimizer.Adam(0.001, lazy_mode=True).minimize(loss)
    return inputs


def train(way: str, path: str) -> None:
    """Times a shuffle and a pass, after an epoch that warms the executor up."""
    os.environ["FLAGS_enable_pir_api"] = "0"  # noqa: SIM112 - Paddle's dataset needs it.
    import paddle

    # Paddle's trainer imports its own folder `proto`, which another package of that name may hide.
    sys.path.insert(0, str(Path(paddle.base.__file__).parent))
    paddle.enable_static()
    paddle.seed(0)
    inputs, program = build_dnn(paddle), paddle.static.default_main_program()
    exe = paddle.static.Executor(paddle.CPUPlace())
    exe.run(paddle.static.default_startup_program())
    dataset = paddle.distributed.InMemoryDataset() if way == "paddle" else ff.InMemoryDataset()
    dataset.init(batch_size=BATCH_SIZE, thread_num=1, use_var=inputs, pipe_command="cat")
    dataset.set_filelist([path])
    dataset.load_into_memory()
    os.chdir(Path(path).parent)  # Paddle's trainer leaves a file where it runs.
    loader = None if way == "paddle" else ff.Loader(dataset, seed=7)
    for _ in range(2):
        started = time.perf_counter()
        if loader is None:
            dataset.local_shuffle()
            exe.train_from_dataset(program, dataset)
        else:
            ff.paddle.train_from_dataset(exe, program, loader)
        seconds = time.perf_counter() - started
    require_steps(paddle, 2 * -(-WORKLOADS["dnn"].rows // BATCH_SIZE))
    print(json.dumps({"seconds": seconds}))


def require_steps(paddle: Any, expected: int) -> None:
    """Adam keeps 0.999 to the power of its steps plus one."""
    power = paddle.static.global_scope().find_var("table_beta2_pow_acc_0").get_tensor()
    if (steps := round(math.log(np.array(power).item(), 0.999)) - 1) != expected:
        sys.exit(f"the model took {steps} steps, and not {expected}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()

    path, expected = generate("criteo", options.data)
    ways = {"global_shuffle and a pass": "bare", "Loader": "loader"}
    commands = {name: script("loader.py", "read", way, path) for name, way in ways.items()}
    print(f"Criteo-shaped, {WORKLOADS['criteo'].rows:,} rows")
    show(
        "an epoch, seconds", measure_in_turn(commands, [path], expected, options.rounds), "seconds"
    )

    path, _ = generate("dnn", options.data)
    ways = {"Paddle's dataset": "paddle", "fleetfeed.paddle": "fleetfeed"}
    commands = {name: script("loader.py", "train", way, path) for name, way in ways.items()}
    print(f"PaddleRec's DNN, {WORKLOADS['dnn'].rows:,} rows")
    show("an epoch, seconds", measure_in_turn(commands, [path], None, options.rounds), "seconds")


if __name__ == "__main__":
    if sys.argv[1:2] in (["read"], ["train"]):
        {"read": read, "train": train}[sys.argv[1]](*sys.argv[2:])
    else:
        main()
