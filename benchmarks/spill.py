"""A shuffle and a pass over 10 times the memory limit, beside memory and DuckDB."""

import sys
from pathlib import Path

import memory_cap
from measuring import Command, launched, script
from report import Report, figure, ratio, spread, times
from trainer import Trainer, sum_of

FILES = 20
ALLOWANCE = 160 * 10**6  # Under a cap: for the idle process, and the buffers beyond the limit.


def measure(report: Report) -> None:
    def ours(trainers: int, limit: int) -> Command:
        return launched(trainers, script("spill.py", limit // trainers))

    data, alone = report.data.log(FILES), "fleetfeed, one trainer"
    results = report.measure({"fleetfeed, with no limit": ours(1, 0)}, data, 1)
    limit = int(results["fleetfeed, with no limit"].median("held")) // 10
    spilling = {alone: ours(1, limit), "fleetfeed, two trainers": ours(2, limit)}
    results |= report.measure(spilling, data, 3)
    duckdb = {"DuckDB": script("peer_spill.py", limit)}
    results |= report.measure(duckdb, report.data.parquet(FILES), 3)
    if memory_cap.is_possible():
        capped = script("memory_cap.py", limit + ALLOWANCE, *ours(1, limit))
        results |= report.measure({f"{alone}, under a cap": capped}, data, 1)
    rows, own = [], results[alone]
    for name, runs in results.items():
        shuffle = "" if name in duckdb else spread(runs, "shuffle_seconds")
        memory = figure(runs.median("peak") / limit, " times")
        if allowances := runs.values("allowance"):
            name += f", with {max(allowances):g} times the limit"
        rows.append([name, spread(runs, "seconds"), times(runs, own), shuffle, memory])
    header = (
        "A shuffle and a pass",
        "Over one trainer's",
        "The shuffle",
        "Peak memory over the limit",
    )
    report.table(["10 times the limit", *header], rows)
    faster = report.speedups["Spilling, beside DuckDB"] = ratio(results["DuckDB"], own)
    report.at_least("A shuffle and a pass at 10 times the limit: faster than DuckDB", faster, 2.5)


def train(limit: str, *files: str) -> None:
    """A limit of 0 is none."""
    spilling = {"spill_dir": Path(files[0]).parent, "memory_limit": int(limit)}
    trainer = Trainer(files, **(spilling if int(limit) else {}))
    shuffle, _, _ = trainer.timed(lambda: trainer.dataset.global_shuffle(trainer.fleet, seed=1))
    one_pass, _, total = trainer.timed(lambda: sum_of(trainer.dataset))
    result = {"seconds": shuffle + one_pass, "shuffle_seconds": shuffle}
    result["peak"] = trainer.reduce(trainer.own_peak())
    trainer.finish(result | {"bit_sum": trainer.total(total)})


if __name__ == "__main__":
    train(*sys.argv[1:])
