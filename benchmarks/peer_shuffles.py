"""Other ways to shuffle on two workers: python peer_shuffles.py PEER WORKLOAD FILE

Each starts from data that is already in its own layout, and is timed once it is warm.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
from load import fleetfeed_reader
from workloads import WORKLOADS, bit_sum

import fleetfeed as ff

REPEATS = 3
Result = tuple[float, int]  # Seconds, and the bit sum of the shuffled values.


def whole_batch(workload: str, path: str, fleet: ff.Fleet | None = None) -> ff.Batch:
    dataset, _ = fleetfeed_reader(WORKLOADS[workload])
    dataset.update_settings(batch_size=WORKLOADS[workload].rows)
    dataset.set_filelist(path, share_among=fleet)
    dataset.load_into_memory()
    return next(iter(dataset))


def id_matrix(batch: ff.Batch) -> np.ndarray:
    """Of the Criteo-shaped rows, with the label."""
    ragged = [slot.values for slot in batch.values() if isinstance(slot, ff.Ragged)]
    return np.column_stack([batch["label"], *ragged])


def warm_median(shuffle: Callable[[int], Any]) -> tuple[float, Any]:
    times, result = [], None
    for seed in range(1 + REPEATS):
        result, started = None, time.perf_counter()
        result = shuffle(seed)
        times.append(time.perf_counter() - started)
    return median(times[1:]), result


def arrow_table(batch: ff.Batch) -> Any:
    """Two wide columns, which Ray moves faster than one for each slot."""
    import pyarrow as pa

    def wide(matrix: np.ndarray) -> Any:
        return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])

    if "dense" in batch:
        return pa.table({"ids": wide(id_matrix(batch)), "dense": wide(batch["dense"])})
    slots = [ff.Ragged(batch["label"][:, 0], np.arange(batch.size + 1)), *list(batch.values())[1:]]
    lengths = np.column_stack([slot.lengths for slot in slots])
    rows = np.concatenate([np.repeat(np.arange(batch.size), slot.lengths) for slot in slots])
    ids = np.concatenate([slot.values for slot in slots])[np.argsort(rows, kind="stable")]
    lists = pa.LargeListArray.from_arrays(np.append(0, lengths.sum(axis=1).cumsum()), ids)
    return pa.table({"ids": lists, "lengths": wide(lengths.astype(np.uint8))})


def with_ray(workload: str, path: str) -> Result:
    """With the better of two block sizes."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    table, results = arrow_table(whole_batch(workload, path)), []
    with tempfile.TemporaryDirectory() as folder:
        ray.init(num_cpus=2, include_dashboard=False, object_store_memory=4 << 30, _temp_dir=folder)
        ray.data.DataContext.get_current().enable_progress_bars = False
        for blocks in 2, 8:
            parts = np.array_split(np.arange(len(table)), blocks)
            data = ray.data.from_arrow([table.take(part) for part in parts]).materialize()
            seconds, shuffled = warm_median(
                lambda s, d=data: d.random_shuffle(seed=s).materialize()
            )
            columns = (
                block[name].combine_chunks().flatten().to_numpy()
                for block in ray.get(shuffled.to_arrow_refs())
                for name in {"ids", "dense"} & set(block.column_names)
            )
            results.append((seconds, sum(map(bit_sum, columns))))
        ray.shutdown()
    return min(results)


def with_dask(workload: str, path: str) -> Result:
    """With its buffers in memory, which is faster than its default of the disk."""
    import dask
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client, wait

    batch = whole_batch(workload, path)
    columns = [*id_matrix(batch).T, *batch["dense"].T]
    frame = pd.DataFrame({str(place): column for place, column in enumerate(columns)})
    frame["key"] = np.random.default_rng(0).integers(2**31, size=len(frame), dtype=np.int32)
    dask.config.set({"distributed.p2p.storage.disk": False})
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"):
        wait(data := dd.from_pandas(frame, npartitions=2).persist())

        def shuffle(seed: int) -> Any:
            keyed = data.assign(key=data["key"] ^ seed)
            wait(result := keyed.shuffle("key", shuffle_method="p2p", ignore_index=True).persist())
            return result

        seconds, shuffled = warm_median(shuffle)
        result = shuffled.drop(columns="key").compute()
    return seconds, sum(bit_sum(np.ascontiguousarray(result[name])) for name in result)


def with_gloo(workload: str, path: str) -> Result:
    """As one of two trainers. Rows have a fixed width, and nothing is checked."""
    import torch
    from torch import distributed

    torch.set_num_threads(1)
    fleet = ff.init()
    batch, rank = whole_batch(workload, path, fleet), fleet.worker_index()
    rows = np.hstack([id_matrix(batch).view(np.uint8), batch["dense"].view(np.uint8)])
    store = fleet.util.all_gather(tempfile.mktemp())[0]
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
    peer = {"ray": with_ray, "dask": with_dask, "gloo": with_gloo}[sys.argv[1]]
    seconds, total = peer(*sys.argv[2:])
    print(json.dumps({"seconds": seconds, "bit_sum": total % 2**64}))
