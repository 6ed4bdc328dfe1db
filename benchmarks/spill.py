"""A shuffle and a pass over more rows than the memory limit, beside memory and other engines."""

import argparse
import json
import sys
import time
from pathlib import Path

import memory_cap
from load import fleetfeed_reader
from measuring import (
    ISOLATED,
    Command,
    launched,
    measure_in_turn,
    process_status,
    script,
    show,
)
from workloads import WORKLOADS, bit_sum, generate

import fleetfeed as ff

COPIES = 8  # Of the Criteo-shaped file.
DATA_BYTES = COPIES * WORKLOADS["criteo"].rows * 154  # As they are held in memory.
IDLE_BYTES, ALLOWANCE = 60 * 10**6, 100 * 10**6  # For each trainer.


def train(path: str, limit: str) -> None:
    """`limit` is for all trainers together, or 0 for none."""
    fleet = ff.init()
    own_limit = int(limit) // fleet.worker_num()
    spilling = {"spill_dir": Path(path).parent, "memory_limit": own_limit} if own_limit else {}
    dataset, arrays = fleetfeed_reader(WORKLOADS["criteo"], **spilling)
    dataset.set_filelist(fleet.util.get_file_shard([path] * COPIES))
    idle = process_status("VmRSS")
    dataset.load_into_memory()
    fleet.barrier_worker()
    started = time.perf_counter()
    dataset.global_shuffle(fleet, seed=1)
    shuffled = time.perf_counter()
    total = sum(map(bit_sum, arrays())) % 2**64
    result = {
        "seconds": fleet.util.all_reduce(time.perf_counter() - started, "max"),
        "shuffle_seconds": shuffled - started,
        "bit_sum": sum(fleet.util.all_gather(total)) % 2**64,
    }
    if own_limit:
        over = process_status("VmHWM") - idle - own_limit
        result["over_limit"] = fleet.util.all_reduce(over, "max")
    if fleet.is_first_worker():
        print(json.dumps(result))
    fleet.close()


def contestants(path: Path, trainers: int) -> dict[str, Command]:
    def ours(limit: int) -> Command:
        return launched(trainers, script("spill.py", "train", path, limit))

    commands = {"in memory": ours(0), "10x, no cap": ours(DATA_BYTES // 10)}
    for times in (10, 40) if memory_cap.is_possible() else ():
        cap = (limit := DATA_BYTES // times) + trainers * (IDLE_BYTES + ALLOWANCE)
        commands[f"{times}x, capped"] = script("memory_cap.py", cap, *ours(limit))
    return commands


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--trainers", type=int, nargs="*", default=[1, 2])
    parser.add_argument("--peers", nargs="*", default=["duckdb", "ray", "dask"])
    options = parser.parse_args()
    path, expected = generate("criteo", options.data)
    expected = expected * COPIES % 2**64
    if not memory_cap.is_possible():
        print("No cgroup can be made here, so nothing runs under a cap")
    for trainers in options.trainers:
        results = measure_in_turn(contestants(path, trainers), [path], expected, options.rounds)
        print(f"{COPIES}M Criteo-shaped rows, trainers: {trainers}")
        show("shuffle and pass, seconds", results, "seconds")
        show("shuffle, seconds", results, "shuffle_seconds")
        show("a trainer's peak over its limit and an idle trainer, MB", results, "over_limit", 1e6)
    for peer in options.peers:
        command = [*ISOLATED, *script("peer_spills.py", peer, path, COPIES, DATA_BYTES // 10)]
        results = measure_in_turn({peer: command}, [path], expected, rounds=1)
        show("shuffle and pass at 10x with no cap, seconds", results, "seconds")


if __name__ == "__main__":
    if sys.argv[1:2] == ["train"]:
        train(*sys.argv[2:])
    else:
        main()
