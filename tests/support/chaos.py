"""Shuffles, and loaders' passes across hosts, among three trainers under seeded random faults.

A hang, a lost or repeated row, or a commit beside an abort ends the run with an error.
"""

import argparse
import itertools
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from multiprocessing import get_context
from pathlib import Path

import switch
from cluster import is_marked
from pass_trial import FINISHED, HOSTS, STOPPED, PassTrial
from proxy import Proxy
from standing_cluster import StandingCluster
from trial import ABORTED, COMMITTED, IN_DOUBT, Trial

FAULTS = ["kill", "short pause", "long pause", "reset"]
POINTS = ["start", "count", "inbox", "transfer", "vote"]
PASS_POINTS = ["start", "transfer", "step"]
ENDINGS = [COMMITTED, ABORTED, IN_DOUBT, FINISHED, STOPPED]
LIVENESS = 3
SHARED, GRPC = {"transport": "auto"}, {"transport": "grpc", "fleet_send_batch_size": 20}
SPILLING = {"spill_dir": tempfile.gettempdir(), "memory_limit": 30_000}
# The point "transfer" comes after two messages to a peer, and a round has few rows.
SMALL_MESSAGES = GRPC | {"fleet_send_batch_size": 4}
# By rank, the dataset's settings and the host. On loopback, only the settings tell hosts apart.
TRANSPORTS = {
    "grpc": ([GRPC] * 3, [0, 1, 2]),
    "shared": ([SHARED] * 3, [0, 0, 0]),
    "mixed": ([SHARED, SHARED, GRPC], [0, 0, 1]),
    "spilled": ([SHARED | SPILLING, SHARED, SMALL_MESSAGES | SPILLING], [0, 0, 1]),
}
KINDS = [(Trial, name) for name in TRANSPORTS] + [(PassTrial, name) for name in HOSTS]


def run_one(cluster, folder, draw, kind, transport):
    """The fault, and the state of each trainer that lived; None if the fault did not strike."""
    is_pass = kind is PassTrial
    fault, victim = draw.choice(FAULTS), draw.randrange(3)
    point = draw.choice(PASS_POINTS if is_pass else POINTS)
    # The rank that is held may be another, so the victim can be anywhere, even past its vote.
    held = draw.randrange(3)
    delay = draw.choice([None, draw.uniform(0, 0.01), draw.uniform(0, 0.04)])
    other = draw.choice([rank for rank in range(3) if rank != victim])
    with closing(Proxy()) as link, cluster.turn():
        trial = kind(cluster, folder, [draw.randrange(300, 1200) for _ in range(3)])
        hosts = (HOSTS if is_pass else TRANSPORTS)[transport]
        by_rank = {
            rank: {"dataset_settings": settings, "host": host}
            for rank, (settings, host) in enumerate(zip(*hosts, strict=True))
        }
        # In a pass, a rank also goes its own way at some step.
        for arguments in by_rank.values() if is_pass else ():
            arguments["step"] = draw.randrange(2, 18)
            arguments["there"] = draw.choice([None, None, "reload", "leave"])
        by_rank[held]["point"] = point
        by_rank[victim]["routes"] = {other: link.address}
        trial.start(by_rank, then="stay", settings={"liveness_timeout": LIVENESS})
        trial.reached("ready", 0, 1, 2)
        trial.reached(point, held)
        if delay is not None:
            trial.release(point, held)
            time.sleep(delay)
        if all(is_marked(f"outcome-{rank}") for rank in range(3)):
            trial.finish()
            return None
        living = strike(trial, fault, victim, link, lambda: trial.release(point, held), draw)
        states = trial.states(*living)
        if fault in ("short pause", "reset"):
            errors = [trial.outcome(rank).get("message") for rank in living]
            assert errors == [None] * 3, errors
        trial.finish()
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


def run(count, seed, share, is_encrypted):
    """Counts shuffles by fault, and by the worst ending that a trainer had."""
    os.environ["FLEETFEED_TRANSPORT"] = "auto"  # Each trainer is given its settings.
    if is_encrypted:
        switch.start()
    tally = Counter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with closing(StandingCluster(folder / "cluster")) as cluster:
            for number in itertools.count():
                if tally.total() == count:
                    return tally, len(cluster.trainers)
                kind, transport = KINDS[number % len(KINDS)]
                with named(f"{kind.__name__} {number}, {transport}, share {share} of seed {seed}"):
                    draw = random.Random(f"{seed}/{share}/{number}")
                    ending = run_one(cluster, folder, draw, kind, transport)
                if ending:
                    fault, states = ending
                    tally[fault, max(states, key=ENDINGS.index)] += 1


@contextmanager
def named(shuffle):
    try:
        yield
    except BaseException:
        print(f"{shuffle} failed", file=sys.stderr)
        raise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("seed", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="fleets that run side by side")
    parser.add_argument("--encrypted", action="store_true", help="between network namespaces")
    options, began = parser.parse_args(), time.monotonic()
    shares = [
        (len(range(share, options.count, options.jobs)), options.seed, share, options.encrypted)
        for share in range(options.jobs)
    ]
    with get_context("fork").Pool(options.jobs, maxtasksperchild=1) as pool:
        tallies, processes = zip(*pool.starmap(run, shares, chunksize=1), strict=True)
    tally = sum(tallies, Counter())
    print(f"{'fault':12}" + "".join(f"{ending:>11}" for ending in ENDINGS))
    for fault in FAULTS:
        print(f"{fault:12}" + "".join(f"{tally[fault, ending]:11}" for ending in ENDINGS))
    print(
        f"{tally.total()} shuffles by {sum(processes)} processes in {time.monotonic() - began:.0f} "
        "s: no hang, no lost or repeated row, no commit beside an abort"
    )


if __name__ == "__main__":
    main()
