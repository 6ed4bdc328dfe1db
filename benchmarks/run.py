"""Loads, shuffles and reads both workloads beside the peers, in turn, and checks every result."""

import argparse
import gzip
import shutil
from pathlib import Path

import chart
from measuring import ISOLATED, launched, measure_in_turn, script, show
from workloads import WORKLOADS, generate, generate_halves

OURS, GRPC, FULL_MESSAGES = "fleetfeed", "by gRPC", 'by gRPC, "auto"'
BASELINE = "the baseline commit"
ON_BASELINE = ["env", "PYTHONPATH=build/baseline"]  # `make bench` installs it there.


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

    ours = launched(2, script("shuffle.py", workload, path))
    commands = {
        OURS: ours,
        GRPC: [*ours, "--transport=grpc"],
        FULL_MESSAGES: [*ours, "--transport=grpc", "--fleet_send_batch_size=auto"],
        BASELINE: [*ON_BASELINE, *ours],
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
    results = measure_in_turn(commands, [path], expected, rounds)
    shuffles = show("warm shuffle on two trainers, seconds", results, "seconds")
    show("first shuffle, seconds", results, "first_seconds")
    show("load, seconds", results, "load_seconds")
    show("first shuffle and one pass, seconds", results, "first_epoch_seconds")
    show("warm shuffle and one pass, seconds", results, "epoch_seconds")
    memory = {
        name: launched(2, script("host_memory.py", workload, path, transport))
        for name, transport in [(OURS, "auto"), (GRPC, "grpc")]
    }
    peaks = measure_in_turn(memory, [path], expected, rounds)
    show("peak memory of both trainers, over the rows held", peaks, "peak_over_held")
    rates = {GRPC: [{"bytes_per_second": r["bytes_sent"] / r["seconds"]} for r in results[GRPC]]}
    bare = {
        f"bare gRPC, {size / 1e3:.0f} kB": launched(2, script("raw_grpc.py", size))
        for size in (results[GRPC][0]["bytes_per_message"], 1 << 20)
    }
    show(
        "over the wire, MB/s",
        rates | measure_in_turn(bare, [], None, rounds),
        "bytes_per_second",
        1e6,
    )
    return {"Shuffle, beside Ray Data": shuffles["Ray Data"] / shuffles[OURS]}


def compare_workers(workload: str, folder: Path, rounds: int) -> None:
    path, expected = generate(workload, folder)
    commands = {f"{n} workers": script("data_loader.py", workload, path, n) for n in (0, 2)}
    commands[BASELINE] = [*ON_BASELINE, *commands["2 workers"]]
    empty = {"2 workers, empty items": [*commands["2 workers"], "empty"]}
    results = measure_in_turn(commands, [path], expected, rounds)
    results |= measure_in_turn(empty, [path], None, rounds)
    show("a pass through a DataLoader, seconds", results, "seconds")


def measure_many_trainers(folder: Path) -> None:
    path, expected = generate("criteo", folder)
    ours = launched(64, script("shuffle.py", "criteo", path, "--repeats=3"))
    commands = {GRPC: [*ours, "--transport=grpc"], BASELINE: [*ON_BASELINE, *ours], OURS: ours}
    results = measure_in_turn(commands, [path], expected, 1)
    show("warm shuffle on 64 trainers, seconds", results, "seconds")
    show("first shuffle, seconds", results, "first_seconds")


def measure_background(folder: Path, rounds: int) -> None:
    path, expected = generate("criteo", folder)
    commands = {
        "preload": script("background.py", "preload", "criteo", path),
        "preload through cat": script("background.py", "cat -", "criteo", path),
        "prepare_shuffle": launched(2, script("background.py", "auto", "criteo", path)),
        "prepare_shuffle by gRPC": launched(2, script("background.py", "grpc", "criteo", path)),
    }
    results = measure_in_turn(commands, [path], expected, rounds)
    show("in the background, seconds", results, "idle")
    show("beside a busy Python loop, over that", results, "over_idle")
    show("the same, over the time beside a busy process", results, "over_process")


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
    parser.add_argument("--others", type=int, default=3, help="rounds of the rest")
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    speedups = {}
    for name, workload in WORKLOADS.items():
        print(f"\n{workload.title}, {workload.rows:,} rows")
        speedups[workload.title] = compare_loads(name, options.data, options.loads)
        speedups[workload.title] |= compare_shuffles(name, options.data, options.shuffles)
        compare_workers(name, options.data, options.others)
    print("\nCriteo-shaped, in other ways")
    measure_many_trainers(options.data)
    measure_background(options.data, options.others)
    measure_others(options.data, options.others)
    (options.data / "speed.svg").write_text(chart.as_svg(speedups))


if __name__ == "__main__":
    main()
