"""Loads both workloads with fleetfeed and with Paddle, in turn, and checks every result."""

import argparse
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from statistics import median

from workloads import WORKLOADS, generate

READERS = ("fleetfeed", "paddle")


def warm(path: Path) -> None:
    """Before every load, since a system may evict cached pages that lie idle."""
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass


def measure(reader: str, workload: str, path: Path, expected_sum: int) -> dict[str, float]:
    warm(path)
    command = [sys.executable, Path(__file__).with_name("load.py"), reader, workload, path]
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode:
        sys.exit(f"{reader} failed on {workload}:\n{run.stderr}")
    result = json.loads(run.stdout.splitlines()[-1])
    if result["bit_sum"] != expected_sum:
        sys.exit(f"{reader} read other values than {path} holds")
    return result


def compare(workload: str, folder: Path, repeats: int) -> None:
    path, expected_sum = generate(workload, folder)
    print(f"\n{workload}: {WORKLOADS[workload].rows:,} rows, {path.stat().st_size / 1e6:.0f} MB")
    rounds = [
        {reader: measure(reader, workload, path, expected_sum) for reader in READERS}
        for _ in range(repeats)
    ]
    seconds, held = {}, {}
    for reader in READERS:
        times = [each[reader]["seconds"] for each in rounds]
        seconds[reader] = median(times)
        held[reader] = median(each[reader]["bytes"] for each in rounds)
        print(
            f"  {reader:10} {seconds[reader]:6.2f} s ({min(times):.2f} to {max(times):.2f})"
            f"  {held[reader] / 1e6:4.0f} MB held"
        )
    print(
        f"  {seconds['paddle'] / seconds['fleetfeed']:.1f} times Paddle's speed, "
        f"{held['fleetfeed'] / held['paddle']:.2f} of its memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    print(f"One-thread load beside Paddle {version('paddlepaddle')}, median of {options.repeats}")
    for workload in WORKLOADS:
        compare(workload, options.data, options.repeats)


if __name__ == "__main__":
    main()
