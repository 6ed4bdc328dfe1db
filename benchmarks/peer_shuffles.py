"""Other ways to shuffle on two workers: python peer_shuffles.py PEER FILE...

Each starts from data that is already in its own layout, and is timed once it is warm.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

import numpy as np
from workloads import CATEGORIES, bit_sum

REPEATS = 3
Result = tuple[float, int]  # Seconds, and the bit sum of the shuffled values.


def matrices(files: list[str], fleet: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The label with the ids, of which a missing one is 0, and the counts."""
    from trainer import dataset_for

    dataset = dataset_for(files, batch_size=1 << 16)
    dataset.set_filelist(files, share_among=fleet)
    dataset.load_into_memory()
    ids, counts = [], []
    for batch in dataset:
        ids.append(matrix := np.zeros((batch.size, 1 + len(CATEGORIES)), np.int64))
        matrix[:, :1] = batch["label"]
        for column, name in enumerate(CATEGORIES, 1):
            matrix[batch[name].lengths > 0, column] = batch[name].values
        counts.append(batch["dense"])
    return np.concatenate(ids), np.concatenate(counts)


def warm_median(shuffle: Callable[[int], Any]) -> tuple[float, Any]:
    times, result = [], None
    for seed in range(1 + REPEATS):
        result, started = None, time.perf_counter()
        result = shuffle(seed)
        times.append(time.perf_counter() - started)
    return median(times[1:]), result


def wide(matrix: np.ndarray) -> Any:
    """Arrow's engines move one wide column faster than many plain ones."""
    import pyarrow as pa

    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


@contextmanager
def running_ray() -> Iterator[Any]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["PYTHONPATH"] = os.path.dirname(os.path.abspath(__file__))  # For its workers.
    import ray

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        ray.init(num_cpus=2, include_dashboard=False, object_store_memory=6 << 30, _temp_dir=folder)
        try:
            ray.data.DataContext.get_current().enable_progress_bars = False
            ray.data.range(8).random_shuffle().materialize()  # Starts its workers.
            yield ray
        finally:
            ray.shutdown()


def with_ray(files: list[str]) -> Result:
    """With the better of two block sizes."""
    import pyarrow as pa

    table, results = pa.table(list(map(wide, matrices(files))), ["ids", "dense"]), []
    with running_ray() as ray:
        for blocks in 2, 8:
            parts = np.array_split(np.arange(len(table)), blocks)
            data = ray.data.from_arrow([table.take(part) for part in parts]).materialize()
            seconds, shuffled = warm_median(
                lambda s, d=data: d.random_shuffle(seed=s).materialize()
            )
            columns = (
                column.combine_chunks().flatten().to_numpy()
                for block in ray.get(shuffled.to_arrow_refs())
                for column in block.columns
            )
            results.append((seconds, sum(map(bit_sum, columns))))
    return min(results)


def with_gloo(files: list[str]) -> Result:
    """As one of two trainers. Rows have a fixed width, and nothing is checked."""
    import torch
    from torch import distributed

    import fleetfeed as ff

    torch.set_num_threads(1)
    fleet = ff.init()
    rows = np.hstack([matrix.view(np.uint8) for matrix in matrices(files, fleet)])
    rank, store = fleet.worker_index(), fleet.util.all_gather(tempfile.mktemp())[0]
    distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    sent = [len(rows) // 2, len(rows) - len(rows) // 2]
    received = [counts[rank] for counts in fleet.util.all_gather(sent)]

    def shuffle(seed: int) -> np.ndarray:
        mixed = rows.take(np.random.default_rng([seed, rank]).permutation(len(rows)), axis=0)
        out = np.empty((sum(received), rows.shape[1]), np.uint8)
        distributed.all_to_all_single(
            torch.from_numpy(out), torch.from_numpy(mixed), received, sent
        )
        distributed.barrier()
        return out

    seconds, out = warm_median(shuffle)
    ids, floats = np.hsplit(out, [8 * 27])
    own = bit_sum(ids.copy().view(np.int64)) + bit_sum(floats.copy().view(np.float32))
    total = sum(fleet.util.all_gather(own % 2**64))
    distributed.destroy_process_group()
    return seconds, total


if __name__ == "__main__":
    seconds, total = {"ray": with_ray, "gloo": with_gloo}[sys.argv[1]](sys.argv[2:])
    print(json.dumps({"seconds": seconds, "bit_sum": total % 2**64}))
