"""Loads, shuffles and reads both workloads beside the peers, in turn, and checks every result."""

import argparse
import gzip
import shutil
from pathlib import Path

import chart
from measuring import ISOLATED, launched, measure_in_turn, script, show
from workloads import WORKLOADS, generate, generate_halves

OURS = "fleetfeed"


def compare_loads(workload: str, folder: Path, rounds: int) -> dict[str, float]:
    path, expected = generate(workload, folder)
    commands = {
        OURS: script("load.py", OURS, workload, path),
        "Paddle": script("load.py", "paddle", workload, path),
        "fleetfeed, two threads": script("load.py", OURS, workload, path, 2),
    }
    results = measure_in_turn(commands, [path], expected, rounds)
    loads = show("load, seconds", results, "seconds")
    show("a second load, seconds", results, "second_seconds")
    del results["fleetfeed, two threads"]
    show("memory held, MB", results, "bytes", 1e6)
    passes = show("one shuffled pass, seconds", results, "pass_seconds")
    return {
        "Load, beside Paddle": loads["Paddle"] / loads[OURS],
        "Shuffled pass, beside Paddle": passes["Paddle"] / passes[OURS],
    }


def compare_shuffles(workload: str, folder: Path, rounds: int) -> dict[str, float]:
    path, expected = generate(workload, folder)

    def peer(name: str) -> list[object]:
        return list(script("peer_shuffles.py", name, workload, path))

    commands = {
        OURS: launched(2, script("shuffle.py", workload, path)),
        "Ray Data": ISOLATED + peer("ray"),
    }
    if workload == "criteo":
        commands["take + gloo"] = [
            *ISOLATED,
            "env",
            "GLOO_SOCKET_IFNAME=lo",
            *launched(2, peer("gloo")),
        ]
        commands["Dask P2P"] = ISOLATED + peer("dask")
        commands["fleetfeed, 8192 a message"] = [*commands[OURS], "--fleet_send_batch_size=8192"]
    results = measure_in_turn(commands, [path], expected, rounds)
    shuffles = show("warm shuffle on two trainers, seconds", results, "seconds")
    show("first shuffle, seconds", results, "first_seconds")
    show("load, shuffle and one pass, seconds", results, "whole_seconds")
    show("held by a trainer, MB", results, "held", 1e6)
    show("its peak in a shuffle, MB", results, "peak", 1e6)
    rates = {OURS: [{"bytes_per_second": r["bytes_sent"] / r["seconds"]} for r in results[OURS]]}
    bare = {
        f"bare gRPC, {size / 1e3:.0f} kB": launched(2, script("raw_grpc.py", size))
        for size in (results[OURS][0]["bytes_per_message"], 1 << 20)
    }
    show(
        "over the wire, MB/s",
        rates | measure_in_turn(bare, [], None, rounds),
        "bytes_per_second",
        1e6,
    )
    return {"Shuffle, beside Ray Data": shuffles["Ray Data"] / shuffles[OURS]}


def measure_others(folder: Path, rounds: int) -> None:
    path, expected = generate("criteo", folder)
    if not (zipped := path.with_suffix(".gz")).exists():
        with (
            path.open("rb") as source,
            gzip.open(draft := path.with_suffix(".draft"), "wb", 4) as out,
        ):
            shutil.copyfileobj(source, out)
        draft.rename(zipped)
    commands = {
        "ISA-L": script("load.py", OURS, "criteo", zipped),
        "zlib": script("load.py", "fleetfeed without isal", "criteo", zipped),
    }
    show("load of gzip, seconds", measure_in_turn(commands, [zipped], expected, rounds), "seconds")
    halves = generate_halves(path)
    merging = {
        OURS: launched(2, script("shuffle.py", "criteo", halves, "--merge_size=2", "--repeats=0"))
    }
    results = measure_in_turn(merging, [halves], expected, rounds)
    show("shuffle that merges 2M halves of rows, seconds", results, "first_seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", type=int, default=9, help="rounds of loads and passes")
    parser.add_argument("--shuffles", type=int, default=5, help="rounds of shuffles")
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    speedups = {}
    for name, workload in WORKLOADS.items():
        print(f"\n{workload.title}, {workload.rows:,} rows")
        speedups[workload.title] = compare_loads(name, options.data, options.loads)
        speedups[workload.title] |= compare_shuffles(name, options.data, options.shuffles)
    print("\nCriteo-shaped, read in other ways")
    measure_others(options.data, options.shuffles)
    (options.data / "speed.svg").write_text(chart.as_svg(speedups))


if __name__ == "__main__":
    main()
