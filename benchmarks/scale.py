"""Slow links, which need root, and a model of Criteo 1TB."""

import os
import secrets
import sys

import model
from links import LINK_BITS_PER_SECOND, two_hosts
from measuring import Command, script
from report import Report, figure, run_parts

# Runs the rest of its arguments as both ranks, in the namespaces that its first two name.
_ON_BOTH = """
first=$1 second=$2; shift 2
export FLEETFEED_WORLD_SIZE=2 FLEETFEED_COORDINATOR=192.0.2.1:7000
FLEETFEED_RANK=1 ip netns exec "$second" "$@" &
FLEETFEED_RANK=0 ip netns exec "$first" "$@" && wait $!
"""


def measure_links(report: Report) -> None:
    def on(hosts: list[str], command: Command) -> Command:
        return ["sh", "-c", _ON_BOTH, "-", *hosts, *command]

    os.environ["FLEETFEED_TOKEN"] = secrets.token_hex(32)
    trainers = {"shuffle": script("shuffle.py", "--repeats=3"), "loader": script("loader.py")}
    rows = []
    for delay_ms in 0, 10:
        with two_hosts(delay_ms / 1000) as hosts:
            commands = {name: on(hosts, command) for name, command in trainers.items()}
            results = report.measure(commands, report.data.log(8), 1)
        least_seconds = results["shuffle"].median("bytes_sent") / 2 * 8 / LINK_BITS_PER_SECOND
        shares = (100 * least_seconds / runs.median("seconds") for runs in results.values())
        rows.append([f"{delay_ms} ms", *(figure(share, "%") for share in shares)])
    report.table(["Delay each way", "Link use of `global_shuffle`", "Of a loader's epoch"], rows)


if __name__ == "__main__":
    sys.exit(run_parts(__doc__, {"links": measure_links, "model": model.measure}).has_failures)
