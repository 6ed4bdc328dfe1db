"""Shuffles among three trainers under seeded random faults: python chaos.py COUNT SEED

A hang, a lost or repeated row, or a commit beside an abort ends the run with an error.
"""

import itertools
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from cluster import Cluster, is_marked
from proxy import Proxy
from trial import ABORTED, COMMITTED, IN_DOUBT, Trial

FAULTS = ["kill", "short pause", "long pause", "reset"]
POINTS = ["start", "count", "inbox", "transfer", "vote"]
LIVENESS = 3
SHARED, GRPC = {"transport": "auto"}, {"transport": "grpc", "fleet_send_batch_size": 20}
SPILLING = {"spill_dir": tempfile.gettempdir(), "memory_limit": 30_000}
# The point "transfer" comes after two messages to a peer, and a round has few rows.
SMALL_MESSAGES = GRPC | {"fleet_send_batch_size": 4}
# By rank. The last two stand for a fleet of two hosts.
TRANSPORTS = {
    "grpc": [GRPC] * 3,
    "shared": [SHARED] * 3,
    "mixed": [SHARED, SHARED, GRPC],
    "spilled": [SHARED | SPILLING, SHARED, SMALL_MESSAGES | SPILLING],
}


def run_one(folder, draw, transport):
    """The fault, and the state of each trainer that lived; None if the fault did not strike."""
    fault, victim, point = draw.choice(FAULTS), draw.randrange(3), draw.choice(POINTS)
    # The rank that is held may be another, so the victim can be anywhere, even past its vote.
    held = draw.randrange(3)
    delay = draw.choice([None, draw.uniform(0, 0.01), draw.uniform(0, 0.04)])
    other = draw.choice([rank for rank in range(3) if rank != victim])
    with closing(Cluster(folder / "cluster")) as cluster, closing(Proxy()) as link:
        trial = Trial(cluster, folder, [draw.randrange(300, 1200) for _ in range(3)])
        by_rank = {rank: {"dataset_settings": TRANSPORTS[transport][rank]} for rank in range(3)}
        by_rank[held]["point"] = point
        by_rank[victim]["routes"] = {other: link.port}
        trial.start(by_rank, then="stay", settings={"liveness_timeout": LIVENESS})
        trial.reached("ready", 0, 1, 2)
        trial.reached(point, held)
        if delay is not None:
            trial.release(point, held)
            time.sleep(delay)
        if all(is_marked(f"outcome-{rank}") for rank in range(3)):
            return None
        living = strike(trial, fault, victim, link, lambda: trial.release(point, held), draw)
        states = trial.states(*living)
        if fault in ("short pause", "reset"):
            assert states == [COMMITTED] * 3, [
                trial.outcome(rank).get("message") for rank in living
            ]
        trial.finish()
        trial.assert_quiet_exits(*living)
    return None if fault == "reset" and not link.resets else (fault, states)


def strike(trial, fault, victim, link, release, draw):
    """Returns the ranks that live."""
    others = [rank for rank in range(3) if rank != victim]
    if fault == "kill":
        trial.kill(victim)
        release()
        return others
    if fault == "reset":
        link.reset()
        release()
        for _ in range(4):
            time.sleep(draw.uniform(0, 0.03))
            link.reset()
    else:
        trial.freeze(victim)
        release()
        if fault == "long pause":
            trial.states(*others)
        else:
            time.sleep(draw.uniform(0, LIVENESS / 6))
        trial.thaw(victim)
    return [0, 1, 2]


def run(count, seed):
    """Counts shuffles by fault and ending. One with any trainer in doubt counts as in doubt."""
    os.environ["FLEETFEED_TRANSPORT"] = "auto"  # Each trainer is given its settings.
    tally = Counter()
    for number in itertools.count():
        if tally.total() == count:
            break
        transport = list(TRANSPORTS)[number % len(TRANSPORTS)]
        with tempfile.TemporaryDirectory() as folder:
            try:
                ending = run_one(Path(folder), random.Random(f"{seed}/{number}"), transport)
            except BaseException:
                print(f"shuffle {number} of seed {seed} ({transport}) failed", file=sys.stderr)
                raise
        if ending:
            fault, states = ending
            tally[f"{transport}, {fault}", IN_DOUBT if IN_DOUBT in states else states[0]] += 1
    return tally


if __name__ == "__main__":
    count, seed = map(int, sys.argv[1:])
    tally = run(count, seed)
    endings = [COMMITTED, ABORTED, IN_DOUBT]
    print(f"{'fault':22}" + "".join(f"{ending:>11}" for ending in endings))
    for fault in sorted({fault for fault, _ in tally}):
        print(f"{fault:22}" + "".join(f"{tally[fault, ending]:11}" for ending in endings))
    print(f"{count} shuffles: no hang, no lost or repeated row, no commit beside an abort")
