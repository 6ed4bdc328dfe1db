"""Running contestants in turn, and checking what they report."""

import json
import math
import os
import random
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from workloads import Input

Command = Sequence[object]
OURS, BASELINE = "fleetfeed", "The baseline"
ON_BASELINE = ["env", "PYTHONPATH=build/baseline"]  # `make bench` installs it there.
BY_GRPC = ["env", "FLEETFEED_TRANSPORT=grpc"]
# Clusters such as Ray's look outward, so they get a network with only loopback.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "-"]
# Listening on every interface makes trainers encrypt, though this network has only loopback.
ENCRYPTED = [*ISOLATED, *BY_GRPC, "FLEETFEED_LISTEN=0.0.0.0"]
_TIMEOUT_SECONDS = 300


class RunError(Exception):
    pass


class Runs(NamedTuple):
    """What one contestant reported in each round. It has no rounds if one of them failed."""

    rounds: list[dict[str, Any]]

    def values(self, key: str) -> list[Any]:
        return [each[key] for each in self.rounds if key in each]

    def median(self, key: str) -> float:
        return median(self.values(key) or [math.nan])


def script(name: str, *arguments: object) -> Command:
    return [sys.executable, Path(__file__).with_name(name), *arguments]


def launched(trainers: int, command: Command) -> Command:
    return [sys.executable, "-m", "fleetfeed", "launch", "-n", trainers, *command[1:]]


def measure_in_turn(commands: Mapping[str, Command], data: Input, rounds: int) -> dict[str, Runs]:
    """Each command is given the files, and prints a line of JSON with its values' `bit_sum`."""
    results, failed = {name: Runs([]) for name in commands}, set()
    for seed in range(rounds):
        # In a new order each round, since a run gains from the memory that the last has just freed.
        for name in random.Random(seed).sample(list(commands), len(commands)):
            if name in failed:
                continue
            _warm(set(data.files))
            try:
                result = _result_of([*commands[name], *data.files])
                if result["bit_sum"] != data.bit_sum:
                    raise RunError("it ended with other values than the files hold")
                results[name].rounds.append(result)
            except RunError as error:
                print(f"{name} failed: {error}", file=sys.stderr, flush=True)
                results[name].rounds.clear()
                failed.add(name)
    return results


def process_status(field: str) -> int:
    """From /proc/self/status; sizes in bytes."""
    for line in Path("/proc/self/status").read_text().splitlines():
        name, _, value = line.partition(":")
        if name == field:
            return int(value.split()[0]) * (1024 if value.endswith("kB") else 1)
    raise KeyError(field)


def reset_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def _result_of(command: Command) -> dict[str, Any]:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise RunError(f"it took more than {_TIMEOUT_SECONDS} s") from None
        finally:
            _end_group(process)
    lines = [line[line.index('{"') :] for line in output.splitlines() if '{"' in line]
    if process.returncode or not lines:
        raise RunError(f"exit status {process.returncode}\n{output[-2000:]}{errors[-4000:]}")
    return json.loads(lines[-1])


def _end_group(process: subprocess.Popen[str]) -> None:
    """Gently at first, so that a launcher ends its trainers."""
    for number in signal.SIGTERM, signal.SIGKILL:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(20)


def _warm(files: Iterable[Path]) -> None:
    """Before every run, since a system may evict cached pages that lie idle."""
    for path in files:
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
