"""Running contestants in turn, checking what they report, and printing medians."""

import json
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

Results = dict[str, list[dict[str, Any]]]  # By contestant, then round.


def measure_in_turn(
    commands: Mapping[str, Sequence[Any]], files: Iterable[Path], expected_sum: int, rounds: int
) -> Results:
    """Each command is Python's arguments, and prints a line of JSON with a `bit_sum`."""
    results: Results = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            for path in files:
                _warm(path)
            run = subprocess.run(
                [sys.executable, *map(str, command)], capture_output=True, text=True
            )
            lines = [line[line.index('{"') :] for line in run.stdout.splitlines() if '{"' in line]
            if run.returncode or not lines:
                sys.exit(f"{name} failed:\n{run.stdout}{run.stderr}")
            results[name].append(json.loads(lines[-1]))
            if results[name][-1]["bit_sum"] != expected_sum:
                sys.exit(f"{name} ended with other values than the files hold")
    return results


def show(results: Results, key: str, unit: str = "s", scale: float = 1) -> dict[str, float]:
    """Prints and returns each one's median. Ratios are to the first contestant's."""
    medians = {}
    for name, rounds in results.items():
        values = [each[key] / scale for each in rounds]
        medians[name] = median(values)
        ratio = medians[name] / next(iter(medians.values()))
        spread = f"({min(values):.3g} to {max(values):.3g})"
        print(f"  {name:24} {medians[name]:7.3g} {unit:3} {spread:20} {ratio:6.2f} x", flush=True)
    return medians


def _warm(path: Path) -> None:
    """Before every run, since a system may evict cached pages that lie idle."""
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass
