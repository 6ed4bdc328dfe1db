"""`global_shuffle`: by gRPC beside the baseline, and on one host beside Ray Data and gloo."""

import argparse
import os
from pathlib import Path
from statistics import median

from measuring import (
    BASELINE,
    BY_GRPC,
    ENCRYPTED,
    ISOLATED,
    ON_BASELINE,
    OURS,
    Command,
    launched,
    script,
)
from report import Report, ratio, spread, times
from trainer import Trainer, sum_of

BARRIERS = 10


def shuffles(trainers: int, repeats: int) -> Command:
    return launched(trainers, script("shuffle.py", f"--repeats={repeats}"))


def measure_grpc(report: Report) -> None:
    rows, encrypted = [], f"{OURS}, encrypted"
    for trainers, repeats, rounds in (8, 3, 2), (64, 2, 1):
        fleet = shuffles(trainers, repeats)
        commands = {
            BASELINE: [*ISOLATED, *BY_GRPC, *ON_BASELINE, *fleet],
            OURS: [*ISOLATED, *BY_GRPC, *fleet],
            encrypted: [*ENCRYPTED, *fleet],
        }
        results = report.measure(commands, report.data.log(20), rounds)
        for name, runs in results.items():
            cpu = spread(runs, "cpu_per_row", " ns", 1e9)
            seconds = (spread(runs, key) for key in ("first_seconds", "seconds"))
            sizes = (f"{runs.median(key):,.0f}" for key in ("rows_per_message", "sockets"))
            rows.append([f"{name}, {trainers} trainers", cpu, *seconds, *sizes])
        for name, way, goal in (OURS, "in the clear", 2), (encrypted, "encrypted", 1.5):
            what = (
                f"`global_shuffle` by gRPC {way}, {trainers} trainers: less CPU than the baseline"
            )
            report.at_least(what, ratio(results[BASELINE], results[name], "cpu_per_row"), goal)
    header = "CPU a row", "The first shuffle", "A later one", "Rows a message", "Sockets a trainer"
    report.table(["`global_shuffle` by gRPC", *header], rows)


def measure_one_host(report: Report) -> None:
    ray, gloo = "Ray Data's `random_shuffle`", "numpy's `take` and gloo"
    commands = {
        OURS: shuffles(2, 5),
        f"{OURS} by gRPC": [*BY_GRPC, *shuffles(2, 5)],
        ray: [*ISOLATED, *script("peer_shuffles.py", "ray")],
        gloo: [
            *ISOLATED,
            *["env", "GLOO_SOCKET_IFNAME=lo"],
            *launched(2, script("peer_shuffles.py", "gloo")),
        ],
    }
    results = report.measure(commands, report.data.log(2), 3)
    ours = results[OURS]
    report.table(
        ["Two trainers on one host", "A shuffle", "Over fleetfeed's", "The pass after it"],
        (
            [name, spread(runs, "seconds"), times(runs, ours), spread(runs, "pass_seconds")]
            if name.startswith(OURS)
            else [name, spread(runs, "seconds"), times(runs, ours), ""]
            for name, runs in results.items()
        ),
    )
    report.at_least("A shuffle on one host: faster than Ray Data", ratio(results[ray], ours), 12)
    report.at_least("A shuffle on one host: faster than gloo", ratio(results[gloo], ours), 3)


def open_sockets() -> int:
    folder = Path("/proc/self/fd")
    return sum((folder / name).is_socket() for name in os.listdir(folder))


def train(options: argparse.Namespace) -> None:
    trainer = Trainer(options.files)
    dataset, fleet, reduce = trainer.dataset, trainer.fleet, trainer.reduce
    first, *later = (
        trainer.timed(lambda: dataset.global_shuffle(fleet)) for _ in range(1 + options.repeats)
    )
    seconds, cpu_seconds, reports = zip(*later, strict=True)
    pass_seconds, _, total = trainer.timed(lambda: sum_of(dataset))
    barriers, _, _ = trainer.timed(lambda: [fleet.barrier_worker() for _ in range(BARRIERS)])
    last = reports[-1]
    trainer.finish(
        {
            "first_seconds": first[0],
            "seconds": median(seconds),
            "cpu_seconds": median(cpu_seconds),
            "cpu_per_row": median(cpu_seconds) / trainer.rows,
            "pass_seconds": pass_seconds,
            "rows_sent": reduce(last.instances_sent),
            "bytes_sent": reduce(last.bytes_sent),
            "rows_per_message": reduce(last.instances_sent) / max(1, reduce(last.messages_sent)),
            "barrier_seconds": barriers / BARRIERS,
            "sockets": reduce(open_sockets(), "max"),
            "bit_sum": trainer.total(total),
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="One trainer. Rank 0 prints JSON.")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--repeats", type=int, default=5, help="shuffles after the first")
    train(parser.parse_args())
