"""A loader by gRPC: its first batch, its memory, and how long a training step waits for it."""

import argparse
import time
from collections.abc import Generator, Iterator
from statistics import median

from measuring import BASELINE, BY_GRPC, ON_BASELINE, OURS, Command, Runs, launched, script
from report import Report, figure, millions, ratio, spread
from trainer import Trainer, sum_of

from fleetfeed import Batch, Loader  # Now, so that no import is timed.

FILES, MORE_FILES = 20, 80
STEP_SECONDS = 0.005
# Trainers, and the part of a step that runs Python. Eight cannot all be busy on two cores.
STEPS = (2, 1), (2, 1 / 2), (8, 1 / 8)
LATER_LOADERS = 3
LATER = "later_seconds", "again_seconds"


def measure_start(report: Report) -> None:
    few, many = report.data.log(FILES), report.data.log(MORE_FILES)
    rows = []
    for trainers in 2, 8:
        ours = _command(trainers, f"--later-loaders={LATER_LOADERS}")
        results = report.measure(
            {OURS: ours, BASELINE: [*ON_BASELINE, *_command(trainers)]}, few, 3
        )
        _require_one_order(results)
        old, new, large = (
            results[BASELINE],
            results[OURS],
            report.measure({OURS: ours}, many, 1)[OURS],
        )
        for name, data, runs in (BASELINE, few, old), (OURS, few, new), (OURS, many, large):
            later = ("" if runs is old else spread(runs, key) for key in LATER)
            cells = spread(runs, "first_seconds"), *later, spread(runs, "seconds")
            memory = figure(runs.median("peak_over_held"), " times")
            rows.append(
                [f"{name}, {trainers} trainers, {millions(data.rows)} rows", *cells, memory]
            )
        case = f"A loader by gRPC, {trainers} trainers"
        sooner, growth = ratio(old, new, "first_seconds"), ratio(large, new, "again_seconds")
        report.at_least(f"{case}: first batch, sooner than the baseline's", sooner, 8)
        report.at_most(f"{case}: its growth with 4 times the rows, but for the scan", growth, 1.5)
        report.at_most(f"{case}: peak memory over the rows", new.median("peak_over_held"), 1.2)
    header = "First batch", "That of a later epoch", "That without the scan", "The epoch"
    report.table(["A loader by gRPC", *header, "Peak memory over the rows held"], rows)


def measure_waiting(report: Report) -> None:
    rows = []
    for trainers, share in STEPS:
        ours = _command(trainers, f"--python-seconds={share * STEP_SECONDS}")
        commands = {BASELINE: [*ON_BASELINE, *ours], OURS: ours}
        results = report.measure(commands, report.data.log(FILES), 1)
        _require_one_order(results)
        case = f"{trainers} trainers, {share * STEP_SECONDS * 1e3:g} ms of Python a step"
        for name, runs in results.items():
            shares = (spread(runs, key, "%", 100) for key in ("waiting", "later_waiting"))
            seconds = (spread(runs, key) for key in ("seconds", "steps_seconds"))
            rows.append([f"{name}, {case}", *shares, *seconds])
        waiting = 100 * results[OURS].median("waiting")
        report.at_most(f"A loader by gRPC, {case}: waiting for data", waiting, 2, "%")
    header = (
        "Waiting for data",
        "The same after the first batch",
        "The epoch",
        "Its steps at 5 ms each",
    )
    report.table(["Beside a training step", *header], rows)


def _command(trainers: int, *options: str) -> Command:
    return [*BY_GRPC, *launched(trainers, script("loader.py", *options))]


def _require_one_order(results: dict[str, Runs]) -> None:
    if len({order for runs in results.values() for order in runs.values("order")}) > 1:
        raise ValueError("the batches are not those of the baseline")


class Epoch:
    """The first epoch of a new loader, in which every value is read."""

    def __init__(self, trainer: Trainer, python_seconds: float) -> None:
        self._trainer, self._python_seconds = trainer, python_seconds
        self.sums: list[int] = []
        self.waits: list[float] = []  # For each batch, and for the end.
        self.first_cpu = 0.0  # Seconds, up to the first batch.

    def run(self) -> None:
        asked, processor = time.perf_counter(), time.process_time()
        for batch in Loader(self._trainer.dataset, self._trainer.fleet, seed=7):
            self.waits.append(time.perf_counter() - asked)
            self.first_cpu = self.first_cpu or time.process_time() - processor
            self._step(batch)
            asked = time.perf_counter()
        self.waits.append(time.perf_counter() - asked)

    def _step(self, batch: Batch) -> None:
        """Runs Python for a fixed CPU time, and sleeps for the rest as if a GPU were at work."""
        end = time.thread_time() + self._python_seconds
        self.sums.append(sum_of([batch]))
        while time.thread_time() < end:
            for _ in range(500):
                pass
        if 0 < self._python_seconds < STEP_SECONDS:
            time.sleep(STEP_SECONDS - self._python_seconds)


def later_first_batches(trainer: Trainer, count: int) -> Iterator[tuple[float, float, float]]:
    """The seconds in a new order, whose scan sums no checksum. Then the seconds and the CPU's in
    the same order again, which needs no scan."""

    def begin(seed: int) -> Generator[Batch, None, None]:
        next(batches := iter(Loader(trainer.dataset, trainer.fleet, seed=seed)))
        return batches

    for seed in range(count):
        later, _, batches = trainer.timed(lambda seed=seed: begin(seed))
        batches.close()
        again, again_cpu, batches = trainer.timed(lambda seed=seed: begin(seed))
        batches.close()
        yield later, again, again_cpu


def train(options: argparse.Namespace) -> None:
    trainer = Trainer(options.files)
    reduce, epoch = trainer.reduce, Epoch(trainer, options.python_seconds)
    seconds, cpu_seconds, _ = trainer.timed(epoch.run)
    first, waited, peak = epoch.waits[0], sum(epoch.waits), reduce(trainer.own_peak())
    weight = 1 + trainer.fleet.worker_index()
    result = {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "steps_seconds": len(epoch.sums) * STEP_SECONDS,
        "first_seconds": reduce(first, "max"),
        "first_cpu": reduce(epoch.first_cpu),
        "waiting": reduce(waited / seconds, "max"),
        "later_waiting": reduce((waited - first) / (seconds - first), "max"),
        "peak": peak,
        "peak_over_held": peak / trainer.held,
        "bit_sum": trainer.total(sum(epoch.sums)),
        "order": trainer.total(sum(weight * step * each for step, each in enumerate(epoch.sums))),
    }
    if later := list(later_first_batches(trainer, options.later_loaders)):
        medians = map(median, zip(*later, strict=True))
        result.update(zip((*LATER, "again_cpu"), medians, strict=True))
    trainer.finish(result)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="One trainer. Rank 0 prints JSON.")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--python-seconds", type=float, default=0, help="0 for no training step")
    parser.add_argument("--later-loaders", type=int, default=0)
    train(parser.parse_args())
