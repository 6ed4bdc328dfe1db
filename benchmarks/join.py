"""A left join of a log to a fifth as many rows, beside Polars: join.py WHO CASE ROWS MEMORY"""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from measuring import OURS, script
from report import Report, millions, ratio, spread, times
from workloads import FILES, Input, bit_sum

Table = Mapping[str, np.ndarray]
Costs = dict[str, float]
THREADS = 2
CASES = {
    "request": "Late labels, which a fifth of the rows have",
    "item": "A table of items, in which every row finds its own",
}
DEFAULTS = {"converted": 0, "revenue": 0.0}
# A virtual machine may lend its free memory to its host, and getting it back is slow. So a process
# writes and frees this many bytes just before the join.
MEMORIES = {"cold": 0, "warm": 1 << 30}
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # It is odd, so different numbers give different ids.


def measure(report: Report) -> None:
    rows, lines = FILES * report.data.rows_per_file, []
    for key, case in CASES.items():
        data = Input([], rows, digest(by_numpy(*tables(key, rows), key)))
        what = f"Joining {millions(rows)} rows to {millions(rows // 5)} by {key}"
        for memory in MEMORIES:
            commands = {name: script("join.py", name, key, rows, memory) for name in CONTESTANTS}
            results = report.measure(commands, data, 5)
            own = results[OURS]
            for name, runs in results.items():
                lines.append([case, memory, name, spread(runs, "seconds"), times(runs, own)])
            lead = min(ratio(runs, own) for runs in results.values() if runs is not own)
            report.at_least(f"{what}, {memory} memory: faster than Polars", lead, 1)
    report.table(["Join", "Memory", "By", "Time", "Over fleetfeed's"], lines)


def tables(key: str, rows: int) -> tuple[Table, Table]:
    """Keys have 64 bits, as hashed ids do, and neither side is sorted."""
    random, count = np.random.default_rng(0), rows // 5

    def ids(numbers: np.ndarray) -> np.ndarray:
        return (numbers.astype(np.uint64) * _SCATTER).view(np.int64)

    log = {
        "request": ids(random.permutation(rows)),
        "user": ids(random.integers(0, count, rows)),
        "item": ids(random.integers(0, count, rows)),
        "price": random.random(rows, np.float32),
    }
    other = {
        key: ids(random.permutation(count)),
        "converted": random.integers(1, 100, count),
        "revenue": random.random(count, np.float32),
    }
    return log, other


def digest(table: Table) -> int:
    """Each value counts by its place, so that one in another row shows."""
    places = np.arange(len(table["request"]), dtype=np.uint64) * 2 + 1
    return sum(bit_sum(each.view(f"u{each.itemsize}") * places) for each in table.values()) % 2**64


def by_numpy(log: Table, other: Table, key: str) -> Table:
    order = np.argsort(other[key])
    found = order[np.searchsorted(other[key][order], log[key]).clip(max=len(order) - 1)]
    matches = other[key][found] == log[key]
    return {**log, **{n: np.where(matches, other[n][found], each) for n, each in DEFAULTS.items()}}


def timed(work: Callable[[], Any], memory: str) -> tuple[Any, Costs]:
    np.ones(MEMORIES[memory], np.uint8)
    started, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, {"seconds": time.perf_counter() - started, "cpu": time.process_time() - cpu}


def by_fleetfeed(log: Table, other: Table, key: str, memory: str) -> tuple[Table, Costs]:
    import fleetfeed as ff

    def loaded(table: Table) -> ff.InMemoryDataset:
        slots = [ff.Slot(n, each.dtype, [], default=DEFAULTS.get(n)) for n, each in table.items()]
        dataset = ff.InMemoryDataset()
        dataset.init(use_var=slots, thread_num=THREADS, batch_size=len(table[key]))
        dataset.set_data(table)
        dataset.load_into_memory()
        return dataset

    with ff.init():
        left, right = loaded(log), loaded(other)
        (batch,), costs = timed(lambda: left.join(right, on=key), memory)
    return batch, costs


def by_polars(engine: str) -> Callable[[Table, Table, str, str], tuple[Table, Costs]]:
    """It keeps the log's order too, but is spared the check for keys that repeat."""

    def run(log: Table, other: Table, key: str, memory: str) -> tuple[Table, Costs]:
        os.environ["POLARS_MAX_THREADS"] = str(THREADS)
        import polars as pl

        left, right = pl.DataFrame(log).lazy(), pl.DataFrame(other).lazy()
        query = left.join(right, key, "left", maintain_order="left").with_columns(
            pl.col(name).fill_null(default) for name, default in DEFAULTS.items()
        )
        table, costs = timed(lambda: query.collect(engine=engine), memory)
        return {name: table[name].to_numpy() for name in table.columns}, costs

    return run


CONTESTANTS = {
    OURS: by_fleetfeed,
    "Polars": by_polars("in-memory"),
    "Polars, streaming": by_polars("streaming"),
}

if __name__ == "__main__":
    who, key, rows, memory = sys.argv[1:]
    joined, costs = CONTESTANTS[who](*tables(key, int(rows)), key, memory)
    print(json.dumps({"bit_sum": digest(joined), **costs}))
