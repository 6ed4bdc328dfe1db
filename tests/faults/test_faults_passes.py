"""Faults during a loader's pass across hosts. The rows are those of docs/faults.md."""

import signal
import time

import pytest
from cluster import INTERRUPT_SECONDS, await_mark, is_marked, mark, own_rank
from injection import wrap
from pass_trial import (
    BATCH_SIZE,
    BY_GRPC,
    FINISHED,
    STOPPED,
    WINDOW_ROWS,
    PassTrial,
    on_all_hosts,
    use_small_windows,
)
from samples import loaded, rows_of, shards, write_parts
from trial import SEED, others

import fleetfeed as ff
from fleetfeed.client.exchange.serving import Serving
from fleetfeed.dataset.shuffle.windows import WINDOWS_HELD

LIVENESS = 3
DEAD = "is dead, frozen or cut off"


@pytest.fixture
def trial(cluster, tmp_path):
    return PassTrial(cluster, tmp_path)


@pytest.mark.parametrize(("victim", "hosts"), [(0, "grpc"), (1, "mixed")])
def test_row_24_a_peer_is_killed_in_a_pass(trial, victim, hosts):
    trial.start(hosts=hosts, point="step")
    trial.reached("step", 0, 1, 2)
    killed = trial.kill(victim)
    trial.release("step", *others(victim))
    trial.assert_stopped(others(victim), [victim], DEAD, since=killed, within=5)
    trial.assert_quiet_exits(*others(victim))


@pytest.mark.parametrize(("victim", "hosts"), [(0, "mixed"), (1, "grpc")])
def test_row_24_a_peer_freezes_in_a_pass(trial, victim, hosts):
    trial.start(hosts=hosts, point="step", settings={"liveness_timeout": LIVENESS})
    trial.reached("step", 0, 1, 2)
    frozen = trial.freeze(victim)
    trial.release("step", 0, 1, 2)
    trial.assert_stopped(others(victim), [victim], DEAD, since=frozen, within=LIVENESS + 1)
    trial.thaw(victim)
    assert trial.state(victim) == STOPPED
    trial.assert_quiet_exits()


def test_row_24_a_peer_that_fails_does_not_stay_to_serve(trial):
    trial.start({1: {"there": "leave", "then": "raise", "point": None}}, point="step")
    assert trial.trainers[1].wait() == 3
    trial.release("step", 0, 2)
    trial.assert_stopped([0, 2], [1], "rank 1 has left the fleet because of SystemExit")


def test_row_24_ctrl_c_while_a_window_is_awaited(trial):
    trial.start({1: {"point": "transfer"}})
    trial.reached("receiving-from-1", 2)
    trial.reached("transfer", 1)
    sent = time.monotonic()
    trial.trainers[2].signal(signal.SIGINT)
    assert (trial.state(2), trial.outcome(2)["error"]) == (STOPPED, "KeyboardInterrupt")
    assert trial.outcome(2)["time"] - sent < INTERRUPT_SECONDS
    trial.release("transfer", 1)
    assert trial.states(0, 1) == [FINISHED] * 2


@on_all_hosts
@pytest.mark.parametrize("there", [None, "leave", "reload"])
def test_row_25_a_rank_serves_until_its_peers_are_done(trial, hosts, there):
    quick = int(hosts == "mixed")
    trial.start({quick: {"there": there, "point": None}}, hosts=hosts, point="step")
    assert trial.state(quick) == (STOPPED if there == "leave" else FINISHED)
    trial.reached("step", *others(quick))
    assert not is_marked(f"closed-{quick}")
    trial.release("step", *others(quick))
    assert trial.states(*others(quick)) == [FINISHED] * 2
    trial.assert_quiet_exits()


def test_row_25_a_collective_call_does_not_wait_for_a_rank_that_only_serves(trial):
    trial.start({1: {"there": "leave"}}, there="barrier")
    assert trial.states() == [STOPPED] * 3
    for outcome in map(trial.outcome, [0, 2]):
        assert outcome["message"].startswith("barrier failed: rank 1 has left the fleet")
    trial.assert_quiet_exits()


def test_row_25_ctrl_c_while_serving_is_passed_on(trial):
    trial.start({1: {"point": None}, 2: {"point": None, "there": "barrier"}}, point="step")
    assert trial.outcome(2)["ranks"] == [1]  # So rank 1 is closing.
    trial.trainers[1].signal(signal.SIGINT)
    trial.trainers[1].wait()
    trial.release("step", 0)
    trial.assert_stopped([0], [1], "rank 1 has left the fleet because of KeyboardInterrupt")


@pytest.mark.parametrize("step", [3, 37])
def test_row_25_a_rank_that_left_the_pass_does_not_wait_for_stuck_peers(trial, step):
    leaver = {"there": "leave", "point": None, "step": step}
    trial.start({1: leaver}, point="step", settings={"liveness_timeout": 2})
    assert (trial.state(1), trial.trainers[1].wait(deadline=30)) == (STOPPED, 0)
    trial.release("step", 0, 2)
    trial.assert_stopped([0, 2], [1], "rank 1 has left the fleet")


def read_slowly_or_leave(paths):
    """Rank 0 takes longer over one window than rank 1 would wait for a peer that stands still."""
    with ff.init(liveness_timeout=2) as fleet:
        use_small_windows()
        rows = []
        for batch in ff.Loader(
            loaded([paths[own_rank()]], batch_size=1, **BY_GRPC), fleet, seed=SEED
        ):
            rows += rows_of([batch])
            if own_rank() == 1 and len(rows) == 2:
                break
            time.sleep(0.1 * (len(rows) <= WINDOW_ROWS))  # The fault itself.
        return rows


def test_row_25_a_rank_that_left_the_pass_waits_for_a_slow_peer(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [200, 200])
    assert cluster.run(read_slowly_or_leave, 2, paths=paths)[0] == shards(rows, SEED, 0, 2)[0]


def dawdle(paths):
    """Returns by how many rows the fetches were ever ahead of the batches."""
    fetched, rows, ahead = [0], [], 0

    @wrap(Serving, "fetch")
    def fetch(original, self, places):
        fetched[0] += len(places)
        return original(self, places)

    with ff.init() as fleet:
        use_small_windows()
        dataset = loaded([paths[own_rank()]], batch_size=BATCH_SIZE, prefetch_batches=1, **BY_GRPC)
        for batch in ff.Loader(dataset, fleet, seed=SEED):
            rows += rows_of([batch])
            if own_rank() == 0:
                await_mark("rank-1-is-done")
            ahead = max(ahead, fetched[0] - len(rows))
        mark(f"rank-{own_rank()}-is-done")
    return rows, ahead


def test_row_26_a_slow_reader_holds_few_windows_and_holds_nobody_up(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [900, 900])
    held, ahead = zip(*cluster.run(dawdle, 2, paths=paths), strict=True)
    assert list(held) == shards(rows, SEED, 0, 2)
    assert max(ahead) <= WINDOWS_HELD * WINDOW_ROWS


def test_row_27_resets_and_damage_in_a_pass_change_nothing(trial, proxy):
    links = [proxy(reset_every=6000), proxy(reset_every=6000), proxy(flip_at=7000)]
    routes = {1: {0: links[0].address, 2: links[1].address}, 2: {1: links[2].address}}
    trial.start({rank: {"routes": routes[rank]} for rank in routes})
    assert trial.states() == [FINISHED] * 3
    assert all(link.resets or link.flips for link in links)
    trial.assert_quiet_exits()


@pytest.mark.parametrize(
    ("tamper", "words"),
    [("lose", "a chunk is missing"), ("forge", "a row is larger than what was announced")],
)
def test_row_27_a_spoilt_window_ends_the_pass(trial, tamper, words):
    trial.start({1: {"tamper": tamper}, 2: {"point": None}}, point="step")
    trial.outcome(2)
    trial.release("step", 0, 1)
    trial.assert_stopped([2], [1, 2], f"rank 2 refused the rows of rank 1: {words}")
    trial.states(0, 1)
    trial.assert_quiet_exits()
