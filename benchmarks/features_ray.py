"""The job of features.py in Ray Data, whose start is not timed: python features_ray.py FILE..."""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from features import BATCH_SIZE, consume
from peer_shuffles import running_ray
from pyarrow import csv
from workloads import CATEGORIES, COUNTS, MIN_COUNT

Block = dict[str, np.ndarray]


def parsed(block: pa.Table) -> Block:
    """An id is its eight letters as one number, or 0."""

    def ids_of(name: str) -> np.ndarray:
        letters = block[name].fill_null(bytes(8)).combine_chunks().cast(pa.binary(8))
        return np.frombuffer(letters.buffers()[1], "u8", len(block), 8 * letters.offset)

    dense = np.stack([block[name].fill_null(0).to_numpy() for name in COUNTS], axis=1)
    columns = {"label": block["label"].to_numpy(), "dense": np.log1p(dense.clip(0))}
    return columns | {name: ids_of(name) for name in CATEGORIES}


def counted(block: Block) -> Block:
    ids, counts = zip(
        *(np.unique(block[name], return_counts=True) for name in CATEGORIES), strict=True
    )
    slots = np.repeat(np.arange(len(ids), dtype=np.int8), list(map(len, ids)))
    return {"slot": slots, "id": np.concatenate(ids), "count": np.concatenate(counts)}


@cache
def tables_in(reference: Any) -> list[pd.Index]:
    import ray

    return list(map(pd.Index, ray.get(reference)))


def indexed(block: Block, reference: Any) -> Block:
    """Ray moves two wide columns faster than forty plain ones."""
    from features_ray import tables_in  # By name, so that each worker keeps its tables.

    tables = zip(CATEGORIES, tables_in(reference[0]), strict=True)
    ids = [block["label"], *(table.get_indexer(block[name]) + 1 for name, table in tables)]
    return {"ids": np.stack(ids, axis=1, dtype=np.int32), "dense": block["dense"]}


def batches(ray: Any, files: list[str]) -> Iterator[Any]:
    types = {
        "label": pa.int8(),
        **dict.fromkeys(COUNTS, pa.float32()),
        **dict.fromkeys(CATEGORIES, pa.binary()),
    }
    rows = ray.data.read_csv(
        files,
        file_extensions=None,
        read_options=csv.ReadOptions(column_names=list(types), block_size=64 << 20),
        parse_options=csv.ParseOptions(delimiter="\t", quote_char=False),
        convert_options=csv.ConvertOptions(column_types=types, strings_can_be_null=True),
    )
    rows = rows.map_batches(parsed, batch_size=None, batch_format="pyarrow").materialize()
    parts = rows.map_batches(counted, batch_size=None).iter_batches(batch_size=None)
    counts, known = pd.concat(map(pd.DataFrame, parts)), []
    for _, of_slot in counts[counts["id"] != 0].groupby("slot"):
        totals = of_slot.groupby("id")["count"].sum()
        totals = totals[totals >= MIN_COUNT].sort_values(ascending=False, kind="stable")
        known.append(totals.index.to_numpy())
    rows = rows.map_batches(indexed, batch_size=None, fn_args=[[ray.put(known)]])
    for batch in rows.random_shuffle(seed=1).iter_batches(batch_size=BATCH_SIZE):
        yield batch.values()


def warm_up(ray: Any, path: str) -> None:
    """The same job on a few rows, so that the workers' imports are not timed."""
    with open(path, "rb") as source, tempfile.NamedTemporaryFile() as head:
        head.writelines(islice(source, 10_000))
        head.flush()
        consume(batches(ray, [head.name] * 2), time.perf_counter())


if __name__ == "__main__":
    with running_ray() as ray:
        warm_up(ray, sys.argv[1])
        result = consume(batches(ray, sys.argv[1:]), time.perf_counter())
    print(json.dumps(result))
