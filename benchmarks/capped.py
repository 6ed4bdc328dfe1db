"""A whole job on 20 times the memory limit, in a cgroup, beside the same job in memory."""

import json
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import memory_cap
from measuring import process_status, reset_peak_memory, script
from report import Report, figure, ratio, spread
from workloads import CATEGORIES, MIN_COUNT, bit_sum

import fleetfeed as ff

FILES = 20
TIMES_THE_LIMIT = 20
ALLOWANCE = 100 * 10**6  # For the interpreter, the buffers and the vocabularies.
ROWS_PER_INDEX = 100  # It gives `max_size`, so that the vocabularies keep to the allowance.
BATCH_SIZE = 4096
STAGES = {
    "load": "Load",
    "vocabularies": "Vocabularies",
    "statistics": "Statistics",
    "split": "Split",
    "epoch": "Epoch",
    "job": "The whole job",
}


def measure(report: Report) -> None:
    if not memory_cap.is_possible():
        print("The part capped is left out, since this user cannot make a cgroup.")
        return
    data = report.data.log(FILES, repeats=False)
    max_size = max(2, data.rows // ROWS_PER_INDEX)
    index_sum, distinct = report.data.index_sum(FILES, max_size)
    data = data._replace(bit_sum=index_sum)
    free = report.measure({"In memory": script("capped.py", 0, max_size)}, data, 3)["In memory"]
    limit = int(free.median("held")) // TIMES_THE_LIMIT
    command = script("memory_cap.py", limit + ALLOWANCE, *script("capped.py", limit, max_size))
    capped = report.measure({"Under the cap": command}, data, 3)["Under the cap"]
    if len({*free.values("digest"), *capped.values("digest")}) > 1:
        print("The job under the cap had other results than in memory", file=sys.stderr)
        capped.rounds.clear()
        report.has_failures = True
    print(f"{data.rows:,} rows, {distinct:,} distinct ids, a limit of {limit / 1e6:.1f} MB.\n")
    rows = [
        [
            name,
            *(spread(runs, stage) for runs in (free, capped)),
            figure(ratio(capped, free, stage), " times"),
            *(figure(runs.median(f"{stage}_peak") / 1e6, " MB") for runs in (free, capped)),
        ]
        for stage, name in STAGES.items()
    ]
    header = "In memory", "Under the cap", "Over memory's", "Peak in memory", "Under the cap"
    report.table([f"{TIMES_THE_LIMIT} times the limit", *header], rows)
    what = f"A whole job at {TIMES_THE_LIMIT} times the limit, under a cap"
    report.at_most(f"{what}: its time over that in memory", ratio(capped, free, "job"), 2.5)
    beyond = (capped.median("job_peak") - limit) / 1e6
    report.at_most(f"{what}: peak memory beyond the limit", beyond, ALLOWANCE / 1e6, " MB")


def train(limit: int, max_size: int, files: list[str]) -> dict[str, Any]:
    """A limit of 0 is none."""
    result: dict[str, Any] = {"job": 0, "job_peak": 0}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        reset_peak_memory()
        started = time.perf_counter()
        yield
        result[name] = time.perf_counter() - started
        result[f"{name}_peak"] = process_status("VmHWM")
        result["job"] += result[name]
        result["job_peak"] = max(result["job_peak"], result[f"{name}_peak"])

    settings = {"data_format": "criteo", "batch_size": BATCH_SIZE, "thread_num": 2}
    if limit:
        settings |= {"spill_dir": Path(files[0]).parent, "memory_limit": limit}
    with stage("load"):
        log = ff.read(files, ff.criteo_slots(), **settings)
    if not limit:
        from trainer import held_bytes  # Its imports would count under the cap.

        result["held"] = held_bytes()
    with stage("vocabularies"):
        vocabularies = log.build_vocabulary(CATEGORIES, min_count=MIN_COUNT, max_size=max_size)
    with stage("statistics"):
        dense = log.describe("dense")["dense"]
    with stage("split"):
        training, validation = log.split([0.9, 0.1], seed=1)
    with stage("epoch"):
        indices = {name: ff.col(name).lookup(vocabularies[name]).pad(1) for name in CATEGORIES}
        features = ff.Features(dense=ff.col("dense").standardize(dense.mean, dense.std), **indices)
        training.set_features(features)
        total, digest = consume(ff.Loader(training, seed=1))

    del training
    validation.set_features(features)
    others = [dense.count, dense.mean, dense.std, dense.quantiles([0.01, 0.5, 0.99])]
    for array in *others, *(a for each in vocabularies.values() for a in (each.ids, each.counts)):
        digest = zlib.crc32(array.tobytes(), digest)
    return result | {"bit_sum": total + consume(validation)[0], "digest": digest}


def consume(batches: Iterable[ff.Batch]) -> tuple[int, int]:
    """Reads every value. Returns the sum of the labels and indices, and a digest of their order."""
    total = digest = 0
    for batch in batches:
        sums = {name: bit_sum(values) for name, values in batch.items()}
        digest = zlib.crc32(batch["C3"], zlib.crc32(repr(sums).encode(), digest))
        total += sum(sums.values()) - sums["dense"]
    return total, digest


if __name__ == "__main__":
    print(json.dumps(train(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])))
