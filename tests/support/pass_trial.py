"""A loader's pass across hosts among three trainers, with faults, and a check of how it ended."""

import gc

import pytest
from cluster import await_mark, mark, outcome_of, own_rank
from injection import hold, inject, wrap
from samples import global_order, loaded, rows_of
from trial import SEED, Trial

import fleetfeed as ff
from fleetfeed.dataset.shuffle import dealing

FINISHED, STOPPED = "finished", "stopped"
BATCH_SIZE, WINDOW_ROWS = 16, 32
BY_GRPC = {"transport": "grpc", "fleet_send_batch_size": 4}
# By rank, the dataset's settings and the host. On loopback, only the settings tell hosts apart.
HOSTS = {
    "grpc": ([BY_GRPC] * 3, [0, 1, 2]),
    "mixed": ([{"transport": "auto"}] * 2 + [BY_GRPC], [0, 0, 1]),
}
on_all_hosts = pytest.mark.parametrize("hosts", HOSTS)


def use_small_windows():
    wrap(dealing, "_window_rows")(lambda original, plan, batch_size: WINDOW_ROWS)


def read_a_pass(path, dataset_settings, point=None, step=3, there=None, then=None, **injections):
    """At the point "step" it waits after that batch. `there` is what it does at that batch."""
    inject(point, **injections)
    use_small_windows()
    with ff.init() as fleet:
        dataset = loaded([path], batch_size=BATCH_SIZE, **dataset_settings)
        loader, rows = ff.Loader(dataset, fleet, seed=SEED), []

        def read():
            for number, batch in enumerate(loader, 1):
                rows.extend(rows_of([batch]))
                if number == step and point == "step":
                    hold(point)
                if number == step and there and _act(there, fleet, dataset):
                    break

        mark(f"ready-{own_rank()}")
        if point == "start":
            hold(point)
        outcome = outcome_of(read)
        mark(f"outcome-{own_rank()}", {**outcome, "rows": rows, "state": loader.state_dict()})
        if then == "raise":
            raise SystemExit(3)
        if then == "stay":
            await_mark("finish")
    mark(f"closed-{own_rank()}")


def _act(action, fleet, dataset):
    """Returns whether to leave the pass."""
    if action == "reload":
        dataset.release_memory()
        dataset.set_filelist([])
        dataset.load_into_memory()
        gc.collect()
    elif action == "barrier":
        fleet.barrier_worker()
    return action == "leave"


class PassTrial(Trial):
    def start(self, by_rank=None, hosts="grpc", **for_all):
        for rank, (settings, host) in enumerate(zip(*HOSTS[hosts], strict=True)):
            own = {"path": self.paths[rank], "dataset_settings": settings, "host": host}
            arguments = {**own, **for_all, **(by_rank or {}).get(rank, {})}
            self.trainers.append(self.cluster.start(read_a_pass, rank, 3, **arguments))

    def state(self, rank, attempt="outcome"):
        """The rows that it got must be the first of its shard, and its state must give the rest."""
        outcome = self.outcome(rank)
        rows = outcome["rows"]
        assert rows == self.new[rank][: len(rows)], "rows were lost, repeated or altered"
        if outcome["error"] is None and outcome["state"]["epoch"] == 1:
            assert rows == self.new[rank]
            return FINISHED
        assert outcome["error"] in (None, "FleetError", "KeyboardInterrupt"), outcome["message"]
        loader = ff.Loader(loaded(self.paths), ff.ALONE)
        loader.load_state_dict(outcome["state"])
        assert rows_of(loader) == global_order(self.rows, SEED, 0)[3 * len(rows) :]
        return STOPPED

    def assert_stopped(self, ranks, blamed, words, since=None, within=None):
        assert self.states(*ranks) == [STOPPED] * len(ranks)
        self.assert_errors(ranks, blamed, "Loader (transfer) failed: ", words, since, within)
