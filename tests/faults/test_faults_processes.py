"""Trainers that die, freeze, dawdle or are interrupted. The rows are those of docs/faults.md."""

import ctypes
import logging
import signal
import time

import pytest
import switch
from cluster import INTERRUPT_SECONDS, await_mark, mark, outcome_of, own_rank
from injection import wrap
from samples import NO_TEXT, dataset_of, rows_of, shards, write_parts
from trial import ABORTED, COMMITTED, IN_DOUBT, SEED, others

import fleetfeed as ff
from fleetfeed.client.exchange.transfer import Transfer

LIVENESS = 4
IMPATIENT = {"liveness_timeout": LIVENESS}
DEAD = "is dead, frozen or cut off"


def test_row_01_peer_killed_before_the_shuffle(trial, transport):
    trial.start({2: {"point": "start"}})
    trial.reached("start", 2)
    trial.assert_aborted(
        [0, 1], [2], f"rank 2 ({switch.address_of(2)}", since=trial.kill(2), within=5
    )
    trial.assert_quiet_exits(0, 1)


def test_row_01_a_killed_peers_child_holds_its_sockets(trial, transport):
    trial.start({2: {"point": "start", "fork": True}}, settings=IMPATIENT)
    try:
        trial.reached("start", 2)
        trial.assert_aborted([0, 1], [2], DEAD, since=trial.kill(2), within=LIVENESS + 1)
    finally:
        mark("finish")


@pytest.mark.parametrize("point", ["count", "transfer", "vote"])
def test_row_02_peer_killed_before_its_vote(trial, transport, point):
    trial.start({1: {"point": point}})
    trial.reached(point, 1)
    trial.assert_aborted([0, 2], [1], DEAD, since=trial.kill(1), within=5)
    trial.assert_quiet_exits(0, 2)


def test_row_03_peer_killed_after_its_vote_and_rank_0_commits(trial, transport):
    trial.start({0: {"point": "vote"}}, then="barrier")
    trial.reached("voted", 1, 2)
    trial.freeze(2)
    trial.release("vote", 0)
    assert trial.states(0, 1) == [COMMITTED] * 2
    trial.kill(2)
    assert [trial.outcome(rank, "second")["ranks"] for rank in (0, 1)] == [[2], [2]]


def test_row_03_peer_killed_after_its_vote_and_rank_0_aborts(trial, transport):
    trial.start({0: {"point": "vote"}}, settings=IMPATIENT)
    trial.reached("voted", 1, 2)
    trial.kill(2)
    trial.outcome(1)
    trial.release("vote", 0)
    trial.assert_aborted([0, 1], [2], DEAD)


def test_row_04_rank_0_killed_in_mid_transfer(trial, transport):
    trial.start({0: {"point": "transfer"}})
    trial.reached("transfer", 0)
    trial.assert_aborted([1, 2], [0], DEAD, since=trial.kill(0), within=5)
    trial.assert_quiet_exits(1, 2)


def test_row_04_rank_0_killed_before_deciding(trial, transport):
    trial.start({1: {"then": "reload"}, 2: {"point": "vote"}}, settings=IMPATIENT)
    trial.reached("voted", 0, 1)
    trial.kill(0)
    assert trial.state(1) == IN_DOUBT
    assert trial.outcome(1)["ranks"] == [0]
    assert "loaded again" in trial.outcome(1)["message"]
    assert trial.outcome(1, "second") == {"refusals": ["ShuffleInDoubt"] * 4, "rows": trial.old[1]}
    # Rank 2 votes only once it too has missed rank 0, so that its vote is never sent.
    trial.reached("missed-0", 2)
    trial.release("vote", 2)
    trial.assert_aborted([2], [0], DEAD)


@pytest.mark.parametrize("told", [0, 1, 2])
def test_row_05_rank_0_killed_after_telling_some(trial, transport, told):
    unanswered = [1, 2][told:]
    trial.start({0: {"unanswered": unanswered, "then": "stay"}}, settings=IMPATIENT)
    assert trial.states(*range(told + 1)) == [COMMITTED] * (told + 1)
    trial.kill(0)
    assert trial.states() == [COMMITTED] * (told + 1) + [IN_DOUBT] * (2 - told)
    trial.assert_quiet_exits(1, 2)


def test_row_05_after_doubt_all_load_again_and_go_on(trial, transport, proxy):
    link = proxy()
    trial.start({0: {"point": "vote"}, 1: {"routes": {0: link.address}}}, then="recover")
    trial.reached("voted", 1, 2)
    link.swallow_replies = True
    trial.release("vote", 0)
    assert trial.states(0, 2) == [COMMITTED] * 2
    trial.trainers[1].signal(signal.SIGINT)
    assert trial.state(1) == IN_DOUBT
    link.reset()
    link.swallow_replies = False
    # Given neither seed nor epoch, rank 1 follows the others to the next epoch.
    held = [trial.outcome(rank, "second")["held"]["value"] for rank in range(3)]
    assert held == shards(trial.rows, SEED, 1, 3)


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("point", ["count", "transfer", "vote"])
def test_row_07_a_short_pause_changes_nothing(trial, transport, victim, point):
    trial.start({victim: {"point": point}}, settings={"liveness_timeout": 6})
    trial.reached(point, victim)
    trial.freeze(victim)
    trial.release(point, victim)
    time.sleep(1)  # The fault itself: longer than the period of the pings.
    trial.thaw(victim)
    assert trial.states() == [COMMITTED] * 3


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("point", ["count", "transfer", "vote"])
def test_row_07_a_long_pause_is_a_death(trial, transport, victim, point):
    trial.start({victim: {"point": point}}, settings=IMPATIENT)
    trial.reached(point, victim)
    if point == "vote":
        trial.reached("voted", *others(victim))
    frozen = trial.freeze(victim)
    if (victim, point) == (0, "vote"):
        assert trial.states(1, 2) == [IN_DOUBT] * 2
    else:
        trial.assert_aborted(others(victim), [victim], DEAD, since=frozen, within=LIVENESS + 1)
    trial.release(point, victim)
    trial.thaw(victim)
    trial.states()
    trial.assert_quiet_exits()


def load_and_compute_slowly(paths, busy_rank):
    fleet = ff.init()
    dataset = dataset_of([paths[own_rank()]], pipe_command="sleep 3; cat" * (own_rank() == 2))
    dataset.load_into_memory()
    if own_rank() == busy_rank:
        ctypes.PyDLL(None).sleep(6)  # With the GIL held throughout.
    dataset.global_shuffle(fleet, seed=7)
    return rows_of(dataset)


@pytest.mark.parametrize("busy_rank", [0, 1])
def test_row_10_a_slow_peer_is_not_taken_for_dead(cluster, tmp_path, busy_rank):
    paths, rows = write_parts(tmp_path, [30, 20, 10])
    results = cluster.run(
        load_and_compute_slowly,
        3,
        paths=paths,
        busy_rank=busy_rank,
        settings={"liveness_timeout": 2},
    )
    assert results == shards(rows, 7, 0, 3)


def wait_for_a_stuck_rank():
    fleet, messages = ff.init(), []
    logger = logging.getLogger("fleetfeed")
    logger.setLevel(logging.INFO)
    logger.addFilter(lambda record: messages.append(record.getMessage()))
    if own_rank() == 2:
        await_mark("gave-up")
    outcome = outcome_of(fleet.barrier_worker)
    mark("gave-up")
    return {**outcome, "log": messages, "next": fleet.util.all_reduce(1)}


def test_row_10_a_stuck_peer_is_logged_and_then_named(cluster):
    results = cluster.run(wait_for_a_stuck_rank, 3, settings={"timeout": 2, "join_timeout": 60})
    for result in results:
        assert (
            result["message"] == "barrier failed: rank 2 did not arrive within the timeout of 2 s"
        )
        assert (result["ranks"], result["next"]) == ([2], 3)
    assert all(result["log"][0].endswith("in barrier for rank 2") for result in results[:2])


def send_to_a_stuck_rank(path):
    sent = {}

    @wrap(Transfer, "fill")
    def fill(original, transfer, *arguments):
        if own_rank() == 2:
            await_mark("gave-up")
        try:
            original(transfer, *arguments)
        finally:
            bytes_sent = transfer._supply.bytes_sent
            sent.update({rank: (bytes_sent[rank], size) for rank, size in transfer._owed.items()})

    fleet = ff.init()
    settings = {**NO_TEXT, "use_var": [ff.Slot("a", "float32")]}
    dataset = dataset_of([path] * 60 * (own_rank() == 0), **settings)
    dataset.load_into_memory()
    outcome = outcome_of(lambda: dataset.global_shuffle(fleet))
    mark("gave-up")
    return {**outcome, "sent": sent}


def test_row_10_a_stuck_recipient_holds_back_its_sender(cluster, tmp_path):
    (tmp_path / "wide").write_text(f"1000{' 1' * 1000}\n" * 500)
    results = cluster.run(
        send_to_a_stuck_rank,
        3,
        path=str(tmp_path / "wide"),
        settings={"timeout": 4, "join_timeout": 60, "transport": "grpc"},
    )
    assert all(2 in result["ranks"] for result in results)
    sent, size = results[0]["sent"]["2"]
    assert sent < size / 2


@pytest.mark.parametrize("victim", [0, 1])
def test_row_18_ctrl_c_before_the_vote(trial, transport, victim):
    trial.start({2: {"point": "transfer"}, victim: {"then": "stay"}})
    trial.reached("transfer", 2)
    sent = time.monotonic()
    trial.trainers[victim].signal(signal.SIGINT)
    trial.assert_aborted(
        others(victim), [victim], f"rank {victim} raised KeyboardInterrupt", sent, INTERRUPT_SECONDS
    )
    assert (trial.state(victim), trial.outcome(victim)["error"]) == (ABORTED, "KeyboardInterrupt")


@pytest.mark.parametrize(
    ("rank_0", "frozen", "expected"),
    [
        ({"point": "vote"}, False, ABORTED),
        ({"unanswered": [1], "then": "stay"}, False, COMMITTED),
        ({"point": "vote"}, True, IN_DOUBT),
    ],
)
def test_row_18_ctrl_c_after_the_vote(trial, transport, rank_0, frozen, expected):
    trial.start({0: rank_0})
    trial.reached("voted", 1, 2)
    trial.reached(rank_0.get("point", "reply"), 0)
    if frozen:
        trial.freeze(0)
    sent = time.monotonic()
    trial.trainers[1].signal(signal.SIGINT)
    assert (trial.state(1), trial.outcome(1)["error"]) == (expected, "KeyboardInterrupt")
    assert trial.outcome(1)["time"] - sent < INTERRUPT_SECONDS
    trial.thaw(0)
    trial.release("vote", 0)
    trial.states()


def test_row_18_ctrl_c_on_all(trial, transport):
    trial.start(point="transfer", then="stay")
    trial.reached("transfer", 0, 1, 2)
    for rank in range(3):
        trial.freeze(rank)
        trial.trainers[rank].signal(signal.SIGINT)
    for rank in range(3):
        trial.thaw(rank)
    assert trial.states() == [ABORTED] * 3
    assert "KeyboardInterrupt" in [trial.outcome(rank)["error"] for rank in range(3)]
    mark("finish")
    trial.assert_quiet_exits()
