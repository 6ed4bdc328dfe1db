"""The job of load.py in other readers: python peer_loads.py PEER FILE"""

import json
import os
import shlex
import sys
import time
from collections.abc import Iterator

import numpy as np
from measuring import process_status, script
from trainer import BATCH_SIZE
from workloads import CATEGORIES, COUNTS, SLOTS, bit_sum


def with_paddle(path: str) -> dict[str, float]:
    os.environ["FLAGS_enable_pir_api"] = "0"  # noqa: SIM112 - with PIR on, no slot can be ragged.
    import paddle
    from paddle.base import core

    paddle.enable_static()
    variables = [
        paddle.static.data(name, [-1, *(shape or [1])], dtype, lod_level=int(shape is None))
        for name, dtype, shape in SLOTS["ragged" if path.endswith(".ragged") else "criteo"]
    ]
    # No command is Paddle's fastest setting; its default pipes each file through `cat`.
    command = shlex.join(map(str, script("paddle_generator.py"))) if path.endswith(".tsv") else ""
    dataset = paddle.distributed.InMemoryDataset()
    dataset.init(batch_size=BATCH_SIZE, thread_num=1, use_var=variables, pipe_command=command)

    def arrays() -> Iterator[np.ndarray]:
        dataset._dynamic_adjust_before_train(1)
        cpu = core.Place()
        cpu.set_place(core.CPUPlace())
        names = [variable.name for variable in variables]
        batches = core.IterableDatasetWrapper(dataset.dataset, names, [cpu], BATCH_SIZE, False)
        batches._start()
        for (batch,) in iter(batches._next, None):
            yield from map(np.array, batch.values())

    dataset.set_filelist([path])
    resident, started = process_status("VmRSS"), time.perf_counter()
    dataset.load_into_memory()
    result = {
        "seconds": time.perf_counter() - started,
        "growth": process_status("VmRSS") - resident,
    }
    dataset.local_shuffle()
    started = time.perf_counter()
    result["bit_sum"] = sum(map(bit_sum, arrays())) % 2**64
    return result | {"pass_seconds": time.perf_counter() - started}


def with_pyarrow(path: str) -> dict[str, float]:
    """It is spared the conversion of hexadecimal ids, which stay strings while it is timed."""
    import pyarrow as pa
    from pyarrow import csv

    types = {
        "label": pa.int64(),
        **dict.fromkeys(COUNTS, pa.float32()),
        **dict.fromkeys(CATEGORIES, pa.binary()),
    }
    started = time.perf_counter()
    table = csv.read_csv(
        path,
        csv.ReadOptions(column_names=list(types), use_threads=False),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=types),
    )
    seconds = time.perf_counter() - started
    total = sum(bit_sum(table[name].fill_null(0).to_numpy()) for name in ["label", *COUNTS])
    for name in CATEGORIES:
        letters = table[name].combine_chunks().buffers()[2].to_pybytes()
        total += int(np.frombuffer(bytes.fromhex(letters.decode()), ">u4").sum(dtype=np.uint64))
    return {"seconds": seconds, "bit_sum": total % 2**64}


if __name__ == "__main__":
    print(json.dumps({"paddle": with_paddle, "pyarrow": with_pyarrow}[sys.argv[1]](sys.argv[2])))
