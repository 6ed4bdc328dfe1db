"""The job of features.py in Polars: python features_polars.py once|twice FILE..."""

import json
import sys
import time
from collections.abc import Iterator

import numpy as np
import polars as pl
from features import BATCH_SIZE, consume
from measuring import process_status
from workloads import CATEGORIES, COUNTS, MIN_COUNT


def scan(files: list[str]) -> pl.LazyFrame:
    """Ids become integers, which is faster than making them categories."""
    schema = {
        "label": pl.Int8,
        **dict.fromkeys(COUNTS, pl.Float32),
        **dict.fromkeys(CATEGORIES, pl.String),
    }
    rows = pl.scan_csv(files, separator="\t", has_header=False, schema=schema, quote_char=None)
    return rows.with_columns(
        pl.col(COUNTS).fill_null(0).clip(0).log1p(),
        pl.col(CATEGORIES).str.to_integer(base=16, dtype=pl.UInt32),
    )


def vocabulary(rows: pl.LazyFrame, name: str) -> pl.LazyFrame:
    counts = rows.group_by(name).len().drop_nulls().filter(pl.col("len") >= MIN_COUNT)
    return counts.sort(["len", name], descending=[True, False]).select(name)


def read_once(files: list[str]) -> pl.DataFrame:
    def indices(name: str, ids: pl.DataFrame) -> pl.Expr:
        places = pl.int_range(1, len(ids) + 1, dtype=pl.Int32, eager=True)
        return pl.col(name).replace_strict(ids[name], places, default=0)

    table = scan(files).collect(engine="streaming")
    for pair in zip(CATEGORIES[::2], CATEGORIES[1::2], strict=True):  # One for each core.
        known = pl.collect_all([vocabulary(table.lazy(), name) for name in pair])
        table = table.with_columns(map(indices, pair, known))
    return table


def read_twice(files: list[str]) -> pl.DataFrame:
    rows = scan(files)
    known = pl.collect_all([vocabulary(rows, name) for name in CATEGORIES], engine="streaming")
    for name, ids in zip(CATEGORIES, known, strict=True):
        rows = rows.join(ids.lazy().with_row_index("place", offset=1), on=name, how="left")
        rows = rows.with_columns(pl.col("place").fill_null(0).alias(name)).drop("place")
    return rows.collect(engine="streaming")


def batches(way: str, files: list[str]) -> Iterator[list[np.ndarray]]:
    table = {"once": read_once, "twice": read_twice}[way](files)
    # Column by column, so that the table never exists twice.
    order = pl.int_range(len(table), dtype=pl.UInt32, eager=True).shuffle(seed=1)
    for first in range(0, table.width, 2):
        table = table.with_columns(pl.col(table.columns[first : first + 2]).gather(order))
    columns = {name: table[name].to_numpy() for name in table.columns}
    for first in range(0, len(table), BATCH_SIZE):
        batch = {name: column[first : first + BATCH_SIZE] for name, column in columns.items()}
        yield [np.stack([batch.pop(name) for name in COUNTS], axis=1), *batch.values()]


if __name__ == "__main__":
    result = consume(batches(sys.argv[1], sys.argv[2:]), time.perf_counter())
    print(json.dumps(result | {"peak": process_status("VmHWM")}))
