"""Running contestants in turn, checking what they report, and printing medians."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

Results = dict[str, list[dict[str, Any]]]  # By contestant, then round.
Command = Sequence[object]
# Clusters such as Ray's look outward, so they get a network with only loopback.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "-"]


def script(name: str, *arguments: object) -> Command:
    return [sys.executable, Path(__file__).with_name(name), *arguments]


def launched(trainers: int, command: Command) -> Command:
    return [sys.executable, "-m", "fleetfeed", "launch", "-n", trainers, *command[1:]]


def measure_in_turn(
    commands: Mapping[str, Command], files: Sequence[Path], expected_sum: int | None, rounds: int
) -> Results:
    """Each command prints a line of JSON, with the `bit_sum` of the values that it ended with."""
    results: Results = {name: [] for name in commands}
    for seed in range(rounds):
        # In a new order each round, since a run gains from the memory that the last has just freed.
        for name, command in random.Random(seed).sample(list(commands.items()), len(commands)):
            _warm(files)
            run = subprocess.run(
                list(map(str, command)), capture_output=True, text=True, timeout=600
            )
            lines = [line[line.index('{"') :] for line in run.stdout.splitlines() if '{"' in line]
            if run.returncode or not lines:
                sys.exit(f"{name} failed:\n{run.stdout}{run.stderr}")
            results[name].append(json.loads(lines[-1]))
            if results[name][-1].get("bit_sum") != expected_sum:
                sys.exit(f"{name} ended with other values than the files hold")
    return results


def show(title: str, results: Results, key: str, scale: float = 1) -> dict[str, float]:
    """Prints and returns the median of each that reports `key`, with its ratio to the first's."""
    print(f"  {title}")
    medians = {}
    for name, rounds in results.items():
        if values := [each[key] / scale for each in rounds if key in each]:
            medians[name] = median(values)
            ratio = medians[name] / next(iter(medians.values()))
            spread = f"({min(values):.4g} to {max(values):.4g})"
            print(f"    {name:26}{medians[name]:8.4g} {spread:20}{ratio:6.2f} x", flush=True)
    return medians


def process_status(field: str) -> int:
    """From /proc/self/status; sizes in bytes."""
    for line in Path("/proc/self/status").read_text().splitlines():
        name, _, value = line.partition(":")
        if name == field:
            return int(value.split()[0]) * (1024 if value.endswith("kB") else 1)
    raise KeyError(field)


def reset_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def open_sockets() -> int:
    folder = Path("/proc/self/fd")
    return sum((folder / name).is_socket() for name in os.listdir(folder))


def _warm(files: Iterable[Path]) -> None:
    """Before every run, since a system may evict cached pages that lie idle."""
    for path in files:
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
