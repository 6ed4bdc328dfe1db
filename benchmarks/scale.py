"""More rows, more trainers and slower links. It needs 16 GB of memory, and root for the links."""

import argparse
import os
import secrets
import subprocess
from pathlib import Path
from typing import Any

import model
from links import LINK_BITS_PER_SECOND, two_hosts
from measuring import Command, Results, launched, measure_in_turn, script, show
from workloads import generate

from fleetfeed._native import INDEX_BYTES_PER_ROW


def measure(command: Command, path: Path, expected_sum: int) -> dict[str, Any]:
    return measure_in_turn({"": command}, [path], expected_sum % 2**64, 1)[""][0]


def measure_fleet(folder: Path, trainers: int, copies: int, transport: str) -> dict[str, Any]:
    """A file that is listed ten times stands for ten times the rows."""
    path, expected = generate("criteo", folder)
    command = script(
        "shuffle.py", "criteo", *[path] * copies, "--repeats=3", f"--transport={transport}"
    )
    return measure(launched(trainers, command), path, expected * copies)


def more_rows(folder: Path) -> None:
    cases = {f"{n}M rows, {way}": (n, way) for way in ("auto", "grpc") for n in (1, 10)}
    results: Results = {name: [] for name in cases}
    for _ in range(3):
        for name, case in cases.items():
            r = measure_fleet(folder, 2, *case)
            results[name].append({key: value / r["rows"] for key, value in r.items()})
    print("\nTwo trainers")
    show("load, ns a row", results, "load_seconds", 1e-9)
    show("shuffle, ns a row", results, "seconds", 1e-9)
    show("pass, ns a row", results, "pass_seconds", 1e-9)


def more_trainers(folder: Path) -> None:
    print("\nBy gRPC: trainers, rows; a shuffle's seconds, and its CPU in ns a row; barrier ms;")
    print("on the busiest trainer: threads, sockets, MB of buffers; rows a message")
    results = {}
    for trainers, copies in (2, 10), (8, 10), (32, 10), (64, 10), (64, 1):
        r = results[trainers, copies] = measure_fleet(folder, trainers, copies, "grpc")
        buffers = r["peak"] - 2 * r["held"] - INDEX_BYTES_PER_ROW * r["rows"] / trainers
        print(
            f"{trainers:4} {r['rows']:12,} {r['seconds']:6.2f}",
            f"{r['cpu_seconds'] / r['rows'] * 1e9:6.0f} {r['barrier_seconds'] * 1e3:6.1f}",
            f"{r['threads']:4} {r['sockets']:4} {buffers / 1e6:6.0f}",
            f"{r['rows_per_message']:6.0f}",
            flush=True,
        )
    for trainers in 2, 8, 32, 64:
        r = measure_fleet(folder, trainers, 10, "auto")
        cpu = r["cpu_seconds"] / r["rows"] * 1e9
        print(
            f"{trainers:4} sharing memory: {r['seconds']:6.2f} s, {cpu:4.0f} ns a row", flush=True
        )
    model.show(model.fit(64, results[64, 1], results[64, 10], generate("criteo", folder)[0]))


def more_than_4_gib(folder: Path) -> None:
    path, expected = generate("ragged", folder)
    command = script("shuffle.py", "ragged", *[path] * 36, "--on-rank-0", "--repeats=0")
    r = measure(launched(2, command), path, expected * 36)
    print(f"\nrank 0 held {r['held'] / 2**30:.2f} GiB; the shuffle took {r['first_seconds']:.1f} s")


def slow_links(folder: Path) -> None:
    path, expected = generate("criteo", folder)
    fleet = ["FLEETFEED_WORLD_SIZE=2", "FLEETFEED_COORDINATOR=192.0.2.1:7000"]
    os.environ["FLEETFEED_TOKEN"] = secrets.token_hex(32)
    trainer = list(map(str, script("shuffle.py", "criteo", *[path] * 4, "--repeats=3")))
    for delay_ms in 0, 10:
        with two_hosts(delay_ms / 1000) as hosts:
            first, second = (
                ["ip", "netns", "exec", host, "env", *fleet, f"FLEETFEED_RANK={rank}", *trainer]
                for rank, host in enumerate(hosts)
            )
            shares = []
            for _ in range(3):
                with subprocess.Popen(second):
                    r = measure(first, path, expected * 4)
                shares.append(r["bytes_sent"] / 2 * 8 / r["seconds"] / LINK_BITS_PER_SECOND)
        shown = ", ".join(f"{share:.0%}" for share in sorted(shares))
        print(f"500 Mbit/s, {delay_ms:2} ms each way: the whole call fills {shown} of it")


if __name__ == "__main__":
    parts = {
        "rows": more_rows,
        "fleets": more_trainers,
        "large": more_than_4_gib,
        "links": slow_links,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    for name, part in parts.items():
        if options.only in (None, name):
            part(options.data)
