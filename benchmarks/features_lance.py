"""The job of features.py with LanceDB's `StreamingDataset`: python features_lance.py FILE...

The conversion is timed apart. In it Polars makes the rows ready for the model, and LanceDB stores
each as one cell of bytes, since it fetches and yields a row at a time.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import lancedb
import numpy as np
import polars as pl
import pyarrow as pa
from features import BATCH_SIZE, consume
from features_polars import read_once
from lancedb.streaming import StreamingDataset
from torch.utils.data import DataLoader
from workloads import CATEGORIES, COUNTS

ROW = np.dtype([("ids", np.int32, 1 + len(CATEGORIES)), ("dense", np.float32, len(COUNTS))])
WORKERS = 2  # One for each core, since each row passes through Python.
READ_ROWS = 1 << 17  # Large reads cost much less a row.
SORT_BYTES = 4 << 30  # With its default of 100 MB, it cannot sort the permutation of 5M rows.


def convert(files: list[str], folder: str) -> lancedb.table.Table:
    def packed(part: pl.DataFrame) -> pa.RecordBatch:
        rows = np.empty(len(part), ROW)
        rows["ids"] = part.select("label", *CATEGORIES).to_numpy()
        rows["dense"] = part.select(COUNTS).to_numpy()
        cells = pa.Array.from_buffers(schema[0].type, len(rows), [None, pa.py_buffer(rows)])
        return pa.record_batch([cells], schema)

    schema = pa.schema([("row", pa.binary(ROW.itemsize))])
    parts = map(packed, read_once(files).iter_slices(1 << 16))
    return lancedb.connect(folder).create_table("log", parts, schema)


def cells_of(rows: pa.RecordBatch) -> list[bytes]:
    return rows[0].to_numpy(zero_copy_only=False).tolist()


def batches(table: lancedb.table.Table) -> Iterator[list[np.ndarray]]:
    dataset = StreamingDataset(
        table, num_splits=WORKERS, shuffle_seed=1, read_batch_size=READ_ROWS, transform=cells_of
    )
    options = {"num_workers": WORKERS, "multiprocessing_context": "forkserver"}
    for joined in DataLoader(dataset, BATCH_SIZE, collate_fn=b"".join, **options):
        rows = np.frombuffer(joined, ROW)
        yield [rows["ids"], rows["dense"]]


def import_for_workers() -> None:
    """No system's imports are timed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["lancedb.streaming", "pandas", "polars"])
    (process := context.Process(target=int)).start()
    process.join()


if __name__ == "__main__":
    os.environ["LANCEDB_PERM_BUILDER_MEMORY_LIMIT"] = str(SORT_BYTES)
    import_for_workers()
    with tempfile.TemporaryDirectory(dir=Path(sys.argv[1]).parent) as folder:
        started = time.perf_counter()
        table = convert(sys.argv[1:], folder)
        converted = time.perf_counter()
        result = consume(batches(table), converted)
    print(json.dumps(result | {"conversion": converted - started}))
