"""The job of features.py in Daft's local runner: python features_daft.py FILE..."""

import json
import os
import sys
import time
from collections.abc import Iterator

os.environ["DO_NOT_TRACK"] = "1"
os.environ["DAFT_PROGRESS_BAR"] = "0"

import daft
import numpy as np
import pandas as pd
import pyarrow as pa
from daft import DataType, col
from features import BATCH_SIZE, consume
from measuring import process_status
from peer_shuffles import wide
from workloads import CATEGORIES, COUNTS, MIN_COUNT


def read(files: list[str]) -> daft.DataFrame:
    """An id becomes its hash. Small chunks parse fastest."""
    schema = {
        "label": DataType.int8(),
        **dict.fromkeys(COUNTS, DataType.float32()),
        **dict.fromkeys(CATEGORIES, DataType.binary()),
    }
    rows = daft.read_csv(files, False, schema, has_headers=False, delimiter="\t", _chunk_size=4096)
    counts = (col(name).fill_null(0).clip(0).log1p().cast(DataType.float32()) for name in COUNTS)
    return rows.select("label", *counts, *(col(name).hash() for name in CATEGORIES)).collect()


def vocabulary(rows: daft.DataFrame, name: str) -> pd.Index:
    counts = rows.groupby(name).agg(col(name).count().alias("count"))
    is_known = (col("count") >= MIN_COUNT) & (col(name) != daft.lit(b"").hash())
    known = counts.where(is_known).sort("count", desc=True)
    return pd.Index(known.to_arrow()[name].to_numpy())


def batches(files: list[str]) -> Iterator[list[np.ndarray]]:
    """A function that looks ids up and makes two wide columns is faster than 26 joins."""
    rows = read(files)
    tables = [vocabulary(rows, name) for name in CATEGORIES]

    @daft.func.batch(return_dtype=DataType.fixed_size_list(DataType.int32(), 1 + len(CATEGORIES)))
    def indexed(*columns: daft.Series) -> pa.Array:
        labels, *ids = (column.to_arrow().to_numpy() for column in columns)
        indices = (table.get_indexer(each) + 1 for table, each in zip(tables, ids, strict=True))
        return wide(np.stack([labels, *indices], axis=1, dtype=np.int32))

    @daft.func.batch(return_dtype=DataType.fixed_size_list(DataType.float32(), len(COUNTS)))
    def stacked(*columns: daft.Series) -> pa.Array:
        return wide(np.stack([column.to_arrow().to_numpy() for column in columns], axis=1))

    rows = rows.into_batches(1 << 16).select(
        ids=indexed(*map(col, ["label", *CATEGORIES])), dense=stacked(*map(col, COUNTS))
    )
    for part in rows.shuffle(seed=1).to_arrow_iter():
        matrices = [column.flatten().to_numpy().reshape(len(part), -1) for column in part.columns]
        for first in range(0, len(part), BATCH_SIZE):
            yield [matrix[first : first + BATCH_SIZE] for matrix in matrices]


if __name__ == "__main__":
    result = consume(batches(sys.argv[1:]), time.perf_counter())
    print(json.dumps(result | {"peak": process_status("VmHWM")}))
