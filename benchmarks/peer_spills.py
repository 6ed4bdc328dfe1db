"""Other ways to shuffle and read more than memory: python peer_spills.py PEER FILE COPIES LIMIT

Each has two cores, and starts from uncompressed Parquet of the narrowest types. The limit is that
of its own setting, and nothing stops it from using more.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from peer_shuffles import Result, id_matrix, whole_batch
from workloads import bit_sum

ROWS_PER_FILE, BATCH_ROWS = 125_000, 16_384
DASK_IDLE_BYTES = 500 * 10**6  # A worker's limit is on its whole process. With 300 MB, they die.


def write_parquet(path: str, copies: int, folder: Path, is_wide: bool) -> None:
    """Ray moves two wide columns faster than forty plain ones."""
    batch = whole_batch("criteo", path)
    matrices = {"ids": id_matrix(batch).astype(np.int32), "dense": batch["dense"]}
    columns = {}
    for name, matrix in matrices.items():
        if is_wide:
            columns[name] = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
        else:
            columns |= {f"{name}{place}": column for place, column in enumerate(matrix.T)}
    for copy in range(copies):
        numbers = np.arange(batch.size, dtype=np.int32) + copy * batch.size
        table = pa.table({**columns, "number": numbers})
        for first in range(0, batch.size, ROWS_PER_FILE):
            file = folder / f"{copy}-{first}.parquet"
            part = table.slice(first, ROWS_PER_FILE)
            pq.write_table(part, file, compression="none", use_dictionary=False)


def sum_of(batches: Iterable[Any]) -> int:
    total = 0
    for batch in batches:
        for name in set(batch.column_names) - {"number"}:
            column = pa.chunked_array(batch[name]).combine_chunks()
            total += bit_sum((column.flatten() if column.type.num_fields else column).to_numpy())
    return total


def with_duckdb(folder: Path, limit: int) -> Result:
    """Through a relation, which streams its result. With `execute` it runs out of memory."""
    import duckdb

    settings = {"threads": 2, "memory_limit": f"{limit}B", "temp_directory": f"{folder}/spill"}
    connection = duckdb.connect(config={**settings, "preserve_insertion_order": False})
    started = time.perf_counter()
    query = "SELECT * EXCLUDE (number) FROM log ORDER BY hash(number, 1)"
    rows = connection.read_parquet(f"{folder}/*.parquet").query("log", query)
    total = sum_of(rows.to_arrow_reader(BATCH_ROWS))
    return time.perf_counter() - started, total


def with_ray(folder: Path, limit: int) -> Result:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    with tempfile.TemporaryDirectory() as own:
        ray.init(num_cpus=2, include_dashboard=False, object_store_memory=limit, _temp_dir=own)
        ray.data.DataContext.get_current().enable_progress_bars = False
        ray.data.range(8).random_shuffle().materialize()  # Starts its workers.
        data = ray.data.read_parquet(str(folder), columns=["ids", "dense"])
        started = time.perf_counter()
        shuffled = data.random_shuffle(seed=1)
        total = sum_of(shuffled.iter_batches(batch_size=None, batch_format="pyarrow"))
        seconds = time.perf_counter() - started
        ray.shutdown()
    return seconds, total


def with_dask(folder: Path, limit: int) -> Result:
    """Its workers read their own rows, which are left in no order within a partition."""
    import dask.dataframe as dd
    from distributed import Client

    def summed(frame: Any) -> Any:
        return np.array([sum_of([pa.Table.from_pandas(frame, preserve_index=False)]) % 2**64], "u8")

    workers = {"n_workers": 2, "threads_per_worker": 1, "local_directory": folder / "spill"}
    data = dd.read_parquet(f"{folder}/*.parquet")
    memory = limit // 2 + DASK_IDLE_BYTES
    with Client(**workers, memory_limit=memory, dashboard_address=None, host="127.0.0.1"):
        started = time.perf_counter()
        shuffled = data.shuffle("number", shuffle_method="p2p", ignore_index=True)
        total = sum(shuffled.map_partitions(summed).compute().tolist())
        return time.perf_counter() - started, total


if __name__ == "__main__":
    peer, path, copies, limit = sys.argv[1:]
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        write_parquet(path, int(copies), Path(folder), is_wide=peer == "ray")
        run = {"duckdb": with_duckdb, "ray": with_ray, "dask": with_dask}[peer]
        seconds, total = run(Path(folder).resolve(), int(limit))
    print(json.dumps({"seconds": seconds, "bit_sum": total % 2**64}))
