"""One shuffle among three trainers, with faults injected, and a check of how it ended on each."""

import os
import signal
import time

from cluster import await_mark, mark, outcome_of, own_rank
from injection import hold, inject
from samples import in_messages_of, loaded, rows_of, shards, write_parts

import fleetfeed as ff

SEED = 7
COMMITTED, ABORTED, IN_DOUBT = "committed", "aborted", "in doubt"


def take_part(path, point=None, then=None, fork=False, dataset_settings=None, **injections):
    inject(point, **injections)
    fleet = ff.init()
    node = fleet._grpc._node
    assert fleet._grpc.is_encrypted == bool(os.environ["CLUSTER_NAMESPACE"])
    addresses = {
        "address": str(node._endpoints[own_rank()]),
        "handover_socket": node.handover.socket_name,
    }
    mark(f"node-{own_rank()}", {"job": node.identity.job, **addresses})
    if fork and os.fork() == 0:
        outcome_of(lambda: await_mark("finish"))
        os._exit(0)
    dataset = loaded([path], **{**in_messages_of(20), **(dataset_settings or {})})
    fleet.barrier_worker()

    def attempt(**arguments):
        outcome = outcome_of(lambda: dataset.global_shuffle(fleet, **arguments).epoch)
        return {**outcome, "held": outcome_of(lambda: rows_of(dataset))}

    mark(f"ready-{own_rank()}")
    if point == "start":
        hold(point)
    mark(f"outcome-{own_rank()}", attempt(seed=SEED))
    if then == "again":
        mark(f"second-{own_rank()}", attempt(seed=SEED))
    elif then == "recover":
        dataset.load_into_memory()
        mark(f"second-{own_rank()}", attempt())
    elif then == "barrier":
        mark(f"second-{own_rank()}", outcome_of(fleet.barrier_worker))
    elif then == "stay":
        await_mark("finish")
    elif then == "reload":
        refusals = [outcome_of(action)["error"] for action in _uses_of(dataset)]
        dataset.load_into_memory()
        mark(f"second-{own_rank()}", {"refusals": refusals, "rows": rows_of(dataset)})


def _uses_of(dataset):
    return [
        dataset.__len__,
        dataset.get_memory_data_size,
        dataset.local_shuffle,
        lambda: dataset.global_shuffle(ff.init()),
    ]


def others(rank):
    return [other for other in range(3) if other != rank]


class Trial:
    def __init__(self, cluster, folder, counts=(900, 600, 300)):
        self.cluster = cluster
        self.paths, rows = write_parts(folder, counts)
        self.rows = rows
        self.old = [rows[sum(counts[:rank]) : sum(counts[: rank + 1])] for rank in range(3)]
        self.new = shards(rows, SEED, 0, 3)
        self.trainers = []

    def start(self, by_rank=None, **for_all):
        """`by_rank` maps a rank to its own arguments of `take_part`."""
        for rank, path in enumerate(self.paths):
            arguments = {"path": path, **for_all, **(by_rank or {}).get(rank, {})}
            self.trainers.append(self.cluster.start(take_part, rank, 3, **arguments))

    def reached(self, point, *ranks):
        for rank in ranks:
            await_mark(f"{point}-{rank}")

    def release(self, point, *ranks):
        for rank in ranks:
            mark(f"go-{point}-{rank}")

    def finish(self):
        mark("finish")

    def kill(self, rank):
        """Returns when its sockets closed."""
        self.trainers[rank].signal(signal.SIGKILL)
        assert self.trainers[rank].wait() == -signal.SIGKILL
        return time.monotonic()

    def freeze(self, rank):
        self.trainers[rank].freeze()
        return time.monotonic()

    def thaw(self, rank):
        self.trainers[rank].signal(signal.SIGCONT)

    def outcome(self, rank, attempt="outcome"):
        return await_mark(f"{attempt}-{rank}")

    def state(self, rank, attempt="outcome"):
        """Judged by the whole of the data, which must also agree with what was raised."""
        outcome = self.outcome(rank, attempt)
        error, held = outcome["error"], outcome["held"]
        if held["error"] == "ShuffleInDoubt":
            assert error in ("ShuffleInDoubt", "KeyboardInterrupt"), outcome
            return IN_DOUBT
        if held["value"] == self.new[rank]:
            assert error in (None, "KeyboardInterrupt"), outcome["message"]
            return COMMITTED
        assert held["value"] == self.old[rank], "rows were lost, repeated or altered"
        assert error in ("FleetError", "KeyboardInterrupt"), error
        return ABORTED

    def states(self, *ranks, attempt="outcome"):
        states = [self.state(rank, attempt) for rank in ranks or range(3)]
        assert not {COMMITTED, ABORTED} <= set(states)
        return states

    def assert_aborted(self, ranks, blamed, words, since=None, within=None):
        assert self.states(*ranks) == [ABORTED] * len(ranks)
        self.assert_errors(ranks, blamed, "global_shuffle (", words, since, within)
        for outcome in map(self.outcome, ranks):
            assert "data is as it was" in outcome["message"]

    def assert_errors(self, ranks, blamed, opening, words, since, within):
        for outcome in map(self.outcome, ranks):
            assert outcome["ranks"] == blamed, outcome["message"]
            assert outcome["message"].startswith(opening)
            assert words in outcome["message"]
            assert since is None or outcome["time"] - since < within

    def assert_quiet_exits(self, *ranks):
        for rank in ranks or range(3):
            assert (self.trainers[rank].wait(), self.trainers[rank].output) == (0, "")
