"""From Criteo's raw TSV to shuffled, model-ready batches, beside other engines."""

import json
import math
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from measuring import ISOLATED, OURS, Command, process_status, script
from report import Report, figure, ratio, spread, times
from workloads import CATEGORIES, FILES, MIN_COUNT

BATCH_SIZE = 4096
MEMORY_LIMIT = 200 * 10**6
DAFT_PYTHON = ".venv-daft/bin/python"  # `make bench` makes it.


def measure(report: Report) -> None:
    def peer(name: str, *arguments: str) -> Command:
        return [*ISOLATED, *script(f"features_{name}.py", *arguments)]

    (id_sum, _), log_sum = report.data.index_sum(FILES), report.data.log_sum()
    data = report.data.log(FILES)._replace(bit_sum=id_sum)
    close = {
        OURS: script("features.py", 0),
        f"{OURS}, spilling beyond {MEMORY_LIMIT // 10**6} MB": script("features.py", MEMORY_LIMIT),
        "Polars": peer("polars", "once"),
    }
    slower = {
        "Polars, reading twice to save memory": peer("polars", "twice"),
        "Daft": [*ISOLATED, DAFT_PYTHON, *script("features_daft.py")[1:]],
        "Ray Data": peer("ray"),
        "LanceDB": peer("lance"),
    }
    results = report.measure(close, data, 3) | report.measure(slower, data, 1)
    rows, own = [], results[OURS]
    for name, runs in results.items():
        # Libraries round a logarithm's last bit differently.
        if not all(math.isclose(each, log_sum, rel_tol=1e-5) for each in runs.values("log_sum")):
            print(f"{name} ended with other logarithms than the files have", file=sys.stderr)
            runs.rounds.clear()
            report.has_failures = True
        seconds = (spread(runs, key) for key in ("first_seconds", "seconds"))
        memory = figure(runs.median("peak") / 1e6, " MB") if runs.values("peak") else ""
        label = f"{name}, after its conversion" if name == "LanceDB" else name
        rows.append([label, *seconds, times(runs, own), memory])
    rows.append(["LanceDB's conversion", "", spread(results["LanceDB"], "conversion"), "", ""])
    header = "To the first batch", "To the last batch", "Over fleetfeed's", "Peak memory"
    report.table(["From the raw log", *header], rows)
    phases = {
        "load": "fleetfeed's load",
        "vocabularies": "Vocabularies",
        "epoch": "Shuffle and pass",
    }
    report.table(list(phases.values()), [[spread(own, key) for key in phases]])
    for name in "Polars", "Daft", "Ray Data", "LanceDB":
        report.speedups[f"Raw log to batches, beside {name}"] = ratio(results[name], own)
    report.at_least("Raw TSV to batches: faster than Polars", ratio(results["Polars"], own), 2)
    memory = ratio(own, results["Polars"], "peak")
    report.at_most("Raw TSV to batches: peak memory over Polars's", memory, 0.5)


def consume(batches: Iterable[Iterable[np.ndarray]], started: float) -> dict[str, float]:
    """Reads every value, as a model would. Times are since `started`."""
    id_sum, log_sum, first = 0, 0.0, None
    for arrays in batches:
        first = first or time.perf_counter() - started
        for array in arrays:
            if array.dtype.kind == "f":
                log_sum += float(array.sum())
            else:
                id_sum += int(array.sum())
    seconds = time.perf_counter() - started
    return {"bit_sum": id_sum, "log_sum": log_sum, "first_seconds": first, "seconds": seconds}


def with_fleetfeed(memory_limit: str, *files: str) -> dict[str, float]:
    """A limit of 0 is none."""
    from fleetfeed import Features, col, criteo_slots, read

    started = time.perf_counter()
    settings = {"data_format": "criteo", "batch_size": BATCH_SIZE, "thread_num": 2}
    if int(memory_limit):
        settings |= {"spill_dir": Path(files[0]).parent, "memory_limit": int(memory_limit)}
    dataset = read(files, criteo_slots(), **settings)
    loaded = time.perf_counter()
    vocabularies = dataset.build_vocabulary(CATEGORIES, min_count=MIN_COUNT)
    counted = time.perf_counter()
    indices = {name: col(name).lookup(vocabularies[name]).pad(1) for name in CATEGORIES}
    dataset.set_features(Features(dense=col("dense").clip(0, None).log1p(), **indices))
    dataset.global_shuffle(seed=1)
    return consume((batch.values() for batch in dataset), started) | {
        "load": loaded - started,
        "vocabularies": counted - loaded,
        "epoch": time.perf_counter() - counted,
        "peak": process_status("VmHWM"),
    }


if __name__ == "__main__":
    print(json.dumps(with_fleetfeed(*sys.argv[1:])))
