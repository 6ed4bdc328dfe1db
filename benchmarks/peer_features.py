"""The job of features.py in other engines: python peer_features.py PEER FILE

Each has two cores, and keeps its indices in 32 bits where fleetfeed's batches have 64.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from features import BATCH_SIZE, CATEGORIES, COUNTS, MIN_COUNT, consume
from measuring import process_status


def with_polars(path: str, variant: str) -> dict[str, float]:
    """Ids are read as integers or as categories. Streaming reads the file twice to save memory."""
    import polars as pl

    started = time.perf_counter()
    text = pl.Categorical if variant == "categories" else pl.String
    schema = {
        "label": pl.Int8,
        **dict.fromkeys(COUNTS, pl.Float32),
        **dict.fromkeys(CATEGORIES, text),
    }
    rows = pl.scan_csv(path, separator="\t", has_header=False, schema=schema, quote_char=None)
    rows = rows.with_columns(pl.col(COUNTS).fill_null(0).clip(0).log1p())
    if text is pl.String:
        rows = rows.with_columns(pl.col(CATEGORIES).str.to_integer(base=16, dtype=pl.UInt32))

    def vocabulary(source: Any, name: str) -> Any:
        counts = source.group_by(name).len().drop_nulls().filter(pl.col("len") >= MIN_COUNT)
        return counts.sort(["len", name], descending=[True, False]).select(name)

    def indices(name: str, ids: Any) -> Any:
        places = pl.int_range(1, len(ids) + 1, dtype=pl.Int32, eager=True)
        return pl.col(name).replace_strict(ids[name], places, default=0)

    if variant == "streaming":
        known = pl.collect_all([vocabulary(rows, name) for name in CATEGORIES], engine="streaming")
        for name, ids in zip(CATEGORIES, known, strict=True):
            places = ids.lazy().with_row_index("place", offset=1)
            rows = rows.join(places, on=name, how="left")
            rows = rows.with_columns(pl.col("place").fill_null(0).alias(name)).drop("place")
        table = rows.collect(engine="streaming")
    else:
        table = rows.collect(engine="streaming")
        for pair in zip(CATEGORIES[::2], CATEGORIES[1::2], strict=True):  # One for each core.
            known = pl.collect_all([vocabulary(table.lazy(), name) for name in pair])
            table = table.with_columns(map(indices, pair, known))

    # Column by column, so that the table never exists twice.
    order = pl.int_range(len(table), dtype=pl.UInt32, eager=True).shuffle(seed=1)
    for first in range(0, table.width, 2):
        table = table.with_columns(pl.col(table.columns[first : first + 2]).gather(order))
    columns = {name: table[name].to_numpy() for name in table.columns}

    def batches() -> Iterator[list[np.ndarray]]:
        for first in range(0, len(table), BATCH_SIZE):
            batch = {name: column[first : first + BATCH_SIZE] for name, column in columns.items()}
            yield [np.stack([batch.pop(name) for name in COUNTS], axis=1), *batch.values()]

    result = consume(batches())
    return result | {"seconds": time.perf_counter() - started, "peak": process_status("VmHWM")}


def parsed(block: Any) -> dict[str, np.ndarray]:
    """An id is its eight letters as one number, or 0."""
    import pyarrow as pa

    def ids_of(name: str) -> np.ndarray:
        letters = block[name].fill_null(bytes(8)).combine_chunks().cast(pa.binary(8))
        return np.frombuffer(letters.buffers()[1], ">u8", len(block), 8 * letters.offset).astype(
            "u8"
        )

    dense = np.stack([block[name].fill_null(0).to_numpy() for name in COUNTS], axis=1)
    columns = {"label": block["label"].to_numpy(), "dense": np.log1p(dense.clip(0))}
    return columns | {name: ids_of(name) for name in CATEGORIES}


def counted(block: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    ids, counts = zip(
        *(np.unique(block[name], return_counts=True) for name in CATEGORIES), strict=True
    )
    slots = np.repeat(np.arange(len(ids), dtype=np.int8), list(map(len, ids)))
    return {"slot": slots, "id": np.concatenate(ids), "count": np.concatenate(counts)}


@cache
def tables_in(reference: Any) -> list[Any]:
    import pandas as pd
    import ray

    return list(map(pd.Index, ray.get(reference)))


def indexed(block: dict[str, np.ndarray], reference: Any) -> dict[str, np.ndarray]:
    """Ray moves two wide columns faster than forty plain ones."""
    from peer_features import tables_in  # By name, so that each worker keeps its tables.

    tables = zip(CATEGORIES, tables_in(reference[0]), strict=True)
    ids = [block["label"], *(table.get_indexer(block[name]) + 1 for name, table in tables)]
    return {"ids": np.stack(ids, axis=1, dtype=np.int32), "dense": block["dense"]}


def with_ray(path: str) -> dict[str, float]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["PYTHONPATH"] = os.path.dirname(os.path.abspath(__file__))
    import pandas as pd
    import pyarrow as pa
    import ray
    from pyarrow import csv

    types = {
        "label": pa.int8(),
        **dict.fromkeys(COUNTS, pa.float32()),
        **dict.fromkeys(CATEGORIES, pa.binary()),
    }
    options = {
        "read_options": csv.ReadOptions(column_names=list(types), block_size=64 << 20),
        "parse_options": csv.ParseOptions(delimiter="\t", quote_char=False),
        "convert_options": csv.ConvertOptions(column_types=types, strings_can_be_null=True),
    }
    with tempfile.TemporaryDirectory() as own:
        ray.init(num_cpus=2, include_dashboard=False, object_store_memory=6 << 30, _temp_dir=own)
        ray.data.DataContext.get_current().enable_progress_bars = False
        ray.data.range(8).random_shuffle().materialize()  # Starts its workers.
        started = time.perf_counter()
        rows = ray.data.read_csv(path, **options)
        rows = rows.map_batches(parsed, batch_size=None, batch_format="pyarrow").materialize()
        parts = rows.map_batches(counted, batch_size=None).iter_batches(batch_size=None)
        counts, known = pd.concat(map(pd.DataFrame, parts)), []
        for _, of_slot in counts[counts["id"] != 0].groupby("slot"):
            totals = of_slot.groupby("id")["count"].sum()
            totals = totals[totals >= MIN_COUNT].sort_values(ascending=False, kind="stable")
            known.append(totals.index.to_numpy())
        rows = rows.map_batches(indexed, batch_size=None, fn_args=[[ray.put(known)]])
        batches = rows.random_shuffle(seed=1).iter_batches(batch_size=BATCH_SIZE)
        result = consume(batch.values() for batch in batches)
        result["seconds"] = time.perf_counter() - started
        ray.shutdown()
    return result


if __name__ == "__main__":
    peer, path = sys.argv[1:]
    engine, _, variant = peer.partition("_")
    print(json.dumps(with_ray(path) if engine == "ray" else with_polars(path, variant)))
