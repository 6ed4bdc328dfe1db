"""Loading on one thread: Criteo's raw TSV, and Paddle's own text beside Paddle."""

import json
import sys
import tempfile
import time
from typing import Any

from measuring import BASELINE, ON_BASELINE, OURS, process_status, script
from report import Report, figure, ratio, spread, times
from trainer import dataset_for, held_bytes, sum_of

INDEX_BYTES_PER_ROW = 8


def measure_raw(report: Report) -> None:
    data, ours = report.data.log(1), script("load.py", "parse")
    commands = {
        OURS: ours,
        f"{OURS}, from its cache": script("load.py", "cached"),
        BASELINE: [*ON_BASELINE, *ours],
        "`pyarrow.csv`": script("peer_loads.py", "pyarrow"),
    }
    results = report.measure(commands, data, 7)
    results |= report.measure(
        {"Paddle, with a generator": script("peer_loads.py", "paddle")}, data, 1
    )
    own = results[OURS]
    sizes = {
        name: results[name].median("held") / data.rows - INDEX_BYTES_PER_ROW
        for name in (OURS, BASELINE)
    }
    rows = []
    for name, runs in results.items():
        size = figure(sizes[name], " bytes") if name in sizes else ""
        rows.append([name, spread(runs, "seconds"), times(runs, own), size])
    report.table(["Raw TSV", "A load", "Over fleetfeed's", "A row, without its index"], rows)
    report.at_most("A Criteo row in memory, without its index", sizes[OURS], 125, " bytes")
    faster = ratio(results[BASELINE], own)
    report.at_least("Loading raw TSV on one thread: faster than the baseline", faster, 2)


def measure_multislot(report: Report) -> None:
    commands = {OURS: script("load.py", "parse"), "Paddle": script("peer_loads.py", "paddle")}
    rows = []
    for workload, title in ("criteo", "Criteo rows"), ("ragged", "ragged rows"):
        results = report.measure(commands, report.data.multislot(workload), 3)
        own = results[OURS]
        for name, runs in results.items():
            load, one_pass = (
                [spread(runs, key), times(runs, own, key)] for key in ("seconds", "pass_seconds")
            )
            memory = figure(runs.median("growth") / 1e6, " MB")
            rows.append([f"{name}, {title}", *load, *one_pass, memory])
        report.speedups[f"Loading {title}, beside Paddle"] = ratio(results["Paddle"], own)
    over = "Over fleetfeed's"
    report.table(["MultiSlot text", "A load", over, "A shuffled pass", over, "Memory"], rows)


def load_and_pass(files: list[str], **settings: Any) -> dict[str, float]:
    dataset = dataset_for(files, thread_num=1, **settings)
    dataset.set_filelist(files)
    resident, started = process_status("VmRSS"), time.perf_counter()
    dataset.load_into_memory()
    result = {
        "seconds": time.perf_counter() - started,
        "growth": process_status("VmRSS") - resident,
    }
    result["held"] = held_bytes()
    dataset.local_shuffle()
    started = time.perf_counter()
    result["bit_sum"] = sum_of(dataset)
    result["pass_seconds"] = time.perf_counter() - started
    dataset.release_memory()
    return result


def main(way: str, *files: str) -> None:
    if way == "parse":
        result = load_and_pass(list(files))
    else:
        with tempfile.TemporaryDirectory() as folder:
            _, result = (load_and_pass(list(files), cache_dir=folder) for _ in range(2))
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
