"""Runs the parts of a benchmark, and prints their tables as docs/performance.md has them."""

import argparse
import math
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from measuring import Command, Runs, measure_in_turn
from workloads import Input, Workloads

FAILED = "failed"


class Report:
    def __init__(self, data: Workloads, most_rounds: int) -> None:
        self.data, self._most_rounds = data, most_rounds
        self.targets: list[Sequence[str]] = []
        self.speedups: dict[str, float] = {}  # For the chart.
        self.parts: set[str] = set()  # Those that have run.
        self.has_failures = False

    def measure(self, commands: Mapping[str, Command], data: Input, rounds: int) -> dict[str, Runs]:
        results = measure_in_turn(commands, data, min(rounds, self._most_rounds))
        self.has_failures |= not all(runs.rounds for runs in results.values())
        return results

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
        print(lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n", flush=True)

    def at_least(self, what: str, measured: float, goal: float, unit: str = " times") -> None:
        self._target(what, f"At least {goal:g}{unit}", measured, unit, measured >= goal)

    def at_most(self, what: str, measured: float, goal: float, unit: str = " times") -> None:
        self._target(what, f"At most {goal:g}{unit}", measured, unit, measured <= goal)

    def _target(self, what: str, goal: str, measured: float, unit: str, is_met: bool) -> None:
        verdict = FAILED if math.isnan(measured) else "Met" if is_met else "Missed"
        self.targets.append([what, goal, figure(measured, unit), verdict])


def figure(value: float, unit: str = "") -> str:
    """With three digits."""
    if math.isnan(value):
        return FAILED
    decimals = max(0, 2 - math.floor(math.log10(abs(value) or 1)))
    return f"{value:,.{decimals}f}{unit}"


def spread(runs: Runs, key: str, unit: str = " s", scale: float = 1) -> str:
    """The median and, of several rounds, the range."""
    values, middle = runs.values(key), figure(runs.median(key) * scale, unit)
    if len(values) < 2:
        return middle
    return f"{middle} ({figure(min(values) * scale)} to {figure(max(values) * scale)})"


def ratio(runs: Runs, other: Runs, key: str = "seconds") -> float:
    return runs.median(key) / other.median(key)


def times(runs: Runs, other: Runs, key: str = "seconds") -> str:
    return "" if runs is other else figure(ratio(runs, other, key), " times")


def millions(rows: int) -> str:
    return f"{rows / 1e6:g}M"


def run_parts(description: str, parts: Mapping[str, Callable[[Report], None]]) -> Report:
    """Those that the command line names. One that fails does not stop the rest."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--rows-per-file", type=int, default=500_000, help="scales every size")
    parser.add_argument("--most-rounds", type=int, default=sys.maxsize)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    report = Report(Workloads(options.data.resolve(), options.rows_per_file), options.most_rounds)
    for name in options.parts or parts:
        started, earlier = time.perf_counter(), len(report.targets)
        try:
            parts[name](report)
            report.parts.add(name)
        except Exception:
            traceback.print_exc()
            report.has_failures = True
        for what, goal, measured, verdict in report.targets[earlier:]:
            print(f"{verdict}: {what}: {measured}. {goal} is the target.")
        print(f"The part {name} took {time.perf_counter() - started:.0f} s.\n", flush=True)
    return report
