"""Two loads, each with a shuffled pass: python load.py READER WORKLOAD FILE [THREADS]

Prints JSON: their seconds, the growth of resident memory, and the bit sum that the passes take.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from measuring import process_status
from workloads import WORKLOADS, Workload, bit_sum

BATCH_SIZE = 1024
# A dataset that is ready to load, and a function that yields every array of one pass.
Reader = tuple[Any, Callable[[], Iterator[np.ndarray]]]


def fleetfeed_reader(workload: Workload, **settings: Any) -> Reader:
    import fleetfeed as ff

    dataset = ff.InMemoryDataset()
    slots = [ff.Slot(*slot) for slot in workload.slots]
    dataset.init(batch_size=BATCH_SIZE, use_var=slots, **settings)

    def arrays() -> Iterator[np.ndarray]:
        for batch in dataset:
            for slot in batch.values():
                yield slot.values if isinstance(slot, ff.Ragged) else slot

    return dataset, arrays


def paddle_reader(workload: Workload, command: str = "") -> Reader:
    os.environ["FLAGS_enable_pir_api"] = "0"  # noqa: SIM112 - with PIR on, no slot can be ragged.
    import paddle
    from paddle.base import core

    paddle.enable_static()
    variables = [
        paddle.static.data(name, [-1, *(shape or [1])], dtype, lod_level=int(shape is None))
        for name, dtype, shape in workload.slots
    ]
    dataset = paddle.distributed.InMemoryDataset()
    # No command is Paddle's fastest setting; its default pipes each file through `cat`.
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

    return dataset, arrays


def load_and_pass(reader: Reader, path: str) -> dict[str, float]:
    dataset, arrays = reader
    dataset.set_filelist([path])
    resident, started = process_status("VmRSS"), time.perf_counter()
    dataset.load_into_memory()
    result = {"seconds": time.perf_counter() - started, "bytes": process_status("VmRSS") - resident}
    dataset.local_shuffle()
    started = time.perf_counter()
    result["bit_sum"] = sum(map(bit_sum, arrays())) % 2**64
    result["pass_seconds"] = time.perf_counter() - started
    dataset.release_memory()
    return result


def main(reader: str, workload: str, path: str, threads: str = "1") -> None:
    if reader == "fleetfeed without isal":
        sys.modules["isal"] = None
    make = (
        paddle_reader if reader == "paddle" else partial(fleetfeed_reader, thread_num=int(threads))
    )
    # The second load gets pages that were just in use, which a virtual machine's host still backs.
    first, second = (load_and_pass(make(WORKLOADS[workload]), path) for _ in range(2))
    if first["bit_sum"] != second["bit_sum"]:
        sys.exit("the two loads differ")
    print(json.dumps({**first, "second_seconds": second["seconds"]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
