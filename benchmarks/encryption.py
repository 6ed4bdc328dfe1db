"""What encryption costs: one shuffle by gRPC, encrypted by the token and in the clear, in turn."""

import argparse
from pathlib import Path

from measuring import ISOLATED, launched, measure_in_turn, script, show
from workloads import WORKLOADS, generate

# Listening on every interface makes trainers encrypt, though this network has only loopback.
EXPOSED = [*ISOLATED, "env", "FLEETFEED_LISTEN=0.0.0.0"]


def compare(workload: str, folder: Path, rounds: int, batch_size: str) -> None:
    path, expected = generate(workload, folder)
    options = "--transport=grpc", f"--fleet_send_batch_size={batch_size}"
    fleet = launched(2, script("shuffle.py", workload, path, *options))
    commands = {
        "in the clear": [*EXPOSED, "FLEETFEED_INSECURE=1", *fleet],
        "encrypted": [*EXPOSED, *fleet],
    }
    results = measure_in_turn(commands, [path], expected, rounds)
    for result in (each for runs in results.values() for each in runs):
        result["cpu_per_byte"] = result["cpu_seconds"] / result["bytes_sent"]
    print(f"\n{WORKLOADS[workload].title}, fleet_send_batch_size={batch_size}")
    show("warm shuffle on two trainers, seconds", results, "seconds")
    show("its CPU at both ends, ns a byte sent", results, "cpu_per_byte", 1e-9)
    show("barrier, ms", results, "barrier_seconds", 1e-3)
    show("init, seconds", results, "init_seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--data", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    for workload, batch_size in ("criteo", "1024"), ("criteo", "auto"), ("ragged", "1024"):
        compare(workload, options.data, options.rounds, batch_size)
