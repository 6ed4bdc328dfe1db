"""More rows, more trainers and slower links. It needs 16 GB of memory, and root for the links."""

import argparse
import subprocess
from pathlib import Path
from typing import Any

from links import LINK_BITS_PER_SECOND, two_hosts
from measuring import Command, launched, measure_in_turn, script
from workloads import generate


def measure(command: Command, path: Path, expected_sum: int) -> dict[str, Any]:
    return measure_in_turn({"": command}, [path], expected_sum % 2**64, 1)[""][0]


def more_rows_and_trainers(folder: Path) -> None:
    """A file that is listed ten times stands for ten times the rows."""
    path, expected = generate("criteo", folder)
    print(
        "trainers, rows; ns a row: load, shuffle, pass, a shuffle's CPU; bytes a row; barrier ms;"
    )
    print("on the busiest trainer: threads, sockets, MB beside two shares; rows a message")
    for trainers, copies in (2, 1), (2, 10), (8, 10), (32, 10), (64, 1):
        files = [path] * copies
        r = measure(
            launched(trainers, script("shuffle.py", "criteo", *files, "--repeats=3")),
            path,
            expected * copies,
        )
        times = [
            r[key] / r["rows"] * 1e9
            for key in ("load_seconds", "seconds", "pass_seconds", "cpu_seconds")
        ]
        print(
            f"{trainers:4} {r['rows']:12,} {' '.join(f'{time:6.0f}' for time in times)}",
            f"{r['held'] * trainers / r['rows']:6.0f} {r['barrier_seconds'] * 1e3:6.1f}",
            f"{r['threads']:4} {r['sockets']:4} {(r['peak'] - 2 * r['held']) / 1e6:6.0f}",
            f"{r['rows_per_message']:6.0f}",
            flush=True,
        )


def more_than_4_gib(folder: Path) -> None:
    path, expected = generate("ragged", folder)
    command = script("shuffle.py", "ragged", *[path] * 36, "--on-rank-0", "--repeats=0")
    r = measure(launched(2, command), path, expected * 36)
    print(f"\nrank 0 held {r['held'] / 2**30:.2f} GiB; the shuffle took {r['first_seconds']:.1f} s")


def slow_links(folder: Path) -> None:
    path, expected = generate("criteo", folder)
    fleet = [
        "FLEETFEED_WORLD_SIZE=2",
        "FLEETFEED_COORDINATOR=192.0.2.1:7000",
        "FLEETFEED_INSECURE=1",
    ]
    trainer = list(map(str, script("shuffle.py", "criteo", *[path] * 4, "--repeats=1")))
    for delay_ms in 0, 10:
        with two_hosts(delay_ms / 1000) as hosts:
            first, second = (
                ["ip", "netns", "exec", host, "env", *fleet, f"FLEETFEED_RANK={rank}", *trainer]
                for rank, host in enumerate(hosts)
            )
            with subprocess.Popen(second):
                r = measure(first, path, expected * 4)
        share = r["bytes_sent"] / 2 * 8 / r["seconds"] / LINK_BITS_PER_SECOND
        print(f"500 Mbit/s, {delay_ms:2} ms each way: the whole call fills {share:.0%} of it")


if __name__ == "__main__":
    parts = {"fleets": more_rows_and_trainers, "large": more_than_4_gib, "links": slow_links}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    for name, part in parts.items():
        if options.only in (None, name):
            part(options.data)
