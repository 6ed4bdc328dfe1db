"""Trainers that are late, misconfigured or out of step. The rows are those of docs/faults.md."""

import multiprocessing
import threading

import pytest
import switch
from cluster import await_mark, mark, outcome_of, own_rank
from injection import inject, wrap
from samples import SLOTS, dataset_of, loaded, rows_of, shards, write_parts
from trial import COMMITTED

import fleetfeed as ff
from fleetfeed.client.control import joining
from fleetfeed.client.exchange.fleet_exchange import FleetExchange
from fleetfeed.server.control import membership
from fleetfeed.server.wire import limits


def try_to_join(protocol_version=None):
    limits.PROTOCOL_VERSION = protocol_version or limits.PROTOCOL_VERSION
    wrap(joining, "join")(lambda original, *a: (mark(f"asking-{own_rank()}"), original(*a))[1])
    wrap(membership.Membership, "_admit")(
        lambda original, self, request, address: (
            original(self, request, address),
            mark(f"admitted-{request.rank}"),
        )
    )
    return outcome_of(lambda: ff.init().util.all_gather(own_rank()))


@pytest.mark.parametrize("order", [(2, 1, 0), (0, 2, 1), (1, 0, 2)])
def test_row_11_any_start_order(cluster, order):
    trainers = []
    for rank in order:
        trainers.append(cluster.start(try_to_join, rank, 3))
        await_mark(f"asking-{rank}")
    assert [trainer.result()["value"] for trainer in trainers] == [[0, 1, 2]] * 3


@pytest.mark.parametrize(
    ("present", "missing", "words"),
    [
        ([0, 1, 3], [2, 4, 5, 6], "ranks 2, 4-6"),
        ([1, 2, 3], [0], f"rank 0 at {switch.address_of(0)}"),
    ],
)
def test_row_11_the_missing_are_listed(cluster, present, missing, words):
    settings = {"join_timeout": 4}
    for trainer in [cluster.start(try_to_join, rank, 7, settings=settings) for rank in present]:
        outcome = trainer.result()
        assert (outcome["error"], outcome["ranks"]) == ("FleetError", missing)
        assert words in outcome["message"]


def test_row_13_two_claimants_while_joining(cluster):
    first = [cluster.start(try_to_join, rank, 3) for rank in (0, 1)]
    await_mark("admitted-1")
    second = cluster.start(try_to_join, 1, 3)
    for outcome in (trainer.result() for trainer in [*first, second]):
        assert outcome["ranks"] == [1]
        assert f"rank 1 is claimed by process {first[1].process.pid} " in outcome["message"]
        assert f"and by process {second.process.pid} " in outcome["message"]


def test_row_13_a_newcomer_is_refused_and_the_job_goes_on(trial):
    trial.start({1: {"point": "transfer"}})
    trial.reached("transfer", 1)
    newcomers = [trial.cluster.start(try_to_join, *place) for place in [(2, 3), (0, 3), (3, 4)]]
    words = ["takes no new trainer", "the port is taken", "differ in world size"]
    for newcomer, expected in zip(newcomers, words, strict=True):
        assert expected in newcomer.result()["message"]
    trial.release("transfer", 1)
    assert trial.states() == [COMMITTED] * 3


def join_and_leave():
    ff.init().close()


def outlive_the_fleet():
    with ff.init() as fleet:
        mark("broken", outcome_of(fleet.barrier_worker)["ranks"])
        await_mark("turned-away")


def replace_a_trainer():
    @wrap(joining.RemoteMembership, "ask")
    async def ask(original, self, request):
        if (answer := await original(self, request)) == "its last fleet is closing":
            mark("turned-away")
        return answer

    return ff.init().util.all_gather(own_rank())


def test_row_13_a_replacement_waits_for_the_fleet_after_a_broken_one(cluster):
    old = cluster.start(outlive_the_fleet, 0, 2)
    cluster.start(join_and_leave, 1, 2).result()
    assert await_mark("broken") == [1]
    replacement = cluster.start(replace_a_trainer, 1, 2)
    old.result()
    assert cluster.start(try_to_join, 0, 2).result()["value"] == replacement.result() == [0, 1]


@pytest.mark.parametrize(
    ("world_size", "version", "words"),
    [
        (4, None, "world size: 3 on rank 0; 4 on rank 2"),
        (3, 99, f"protocol version: {limits.PROTOCOL_VERSION} on rank 0; 99 on rank 2"),
    ],
)
def test_row_14_a_difference_at_joining(cluster, world_size, version, words):
    trainers = [cluster.start(try_to_join, rank, 3) for rank in (0, 1)]
    await_mark("admitted-1")
    trainers.append(cluster.start(try_to_join, 2, world_size, protocol_version=version))
    for outcome in (trainer.result() for trainer in trainers):
        assert (outcome["ranks"], words in outcome["message"]) == ([2], True)


def disagree_in_every_way(paths):
    transfers = []
    wrap(FleetExchange, "transfer")(lambda original, *args: transfers.append(1) or original(*args))
    fleet, odd = ff.init(), own_rank() == 1
    renamed = [*SLOTS[:3], ff.Slot("other", "float32")]
    swapped = [SLOTS[0], SLOTS[3], SLOTS[2], SLOTS[1]]
    outcomes = {}
    for name, settings, arguments in [
        ("seed", {}, {"seed": 8}),
        ("no seed", {}, {"seed": None}),
        ("epoch", {}, {"epoch": 3}),
        ("slot name", {"use_var": renamed}, {}),
        ("slot order", {"use_var": swapped}, {}),
        ("fields", {"parse_content": False}, {}),
        ("batch_size", {"batch_size": 2}, {}),
    ]:
        dataset = loaded([], **settings) if odd else loaded([paths[own_rank()]])
        before = rows_of(dataset)
        arguments = {"seed": 7, **(arguments if odd else {})}
        outcomes[name] = outcome_of(lambda: dataset.global_shuffle(fleet, **arguments))  # noqa: B023
        assert (rows_of(dataset), transfers) == (before, [])
    dataset = loaded([paths[own_rank()]])
    dataset.global_shuffle(fleet)
    assert len(transfers) == 1
    if odd:
        dataset.load_into_memory()
    outcomes["reloaded"] = outcome_of(lambda: dataset.global_shuffle(fleet))
    return outcomes


def test_row_14_a_difference_in_the_shuffle(cluster, tmp_path):
    expected = {
        "seed": "seed: 7 on ranks 0, 2; 8 on rank 1",
        "no seed": "having a seed: True on ranks 0, 2; False on rank 1",
        "epoch": "epoch: 0 on ranks 0, 2; 3 on rank 1",
        "slot name": "'weights' float32 ragged on ranks 0, 2; 'other' float32 ragged on rank 1",
        "slot order": "'tags' int64 ragged on ranks 0, 2; 'weights' float32 ragged on rank 1",
        "fields": "number of fields: 6 on ranks 0, 2; 5 on rank 1",
        "batch_size": "batch_size: 16 on ranks 0, 2; 2 on rank 1",
        "reloaded": "on ranks 0, 2; not yet shuffled on rank 1",
    }
    for outcomes in cluster.run(disagree_in_every_way, 3, paths=write_parts(tmp_path, [9] * 3)[0]):
        for name, words in expected.items():
            assert words in outcomes[name]["message"]
            assert outcomes[name]["ranks"] == [1]


def call_out_of_step():
    fleet, odd = ff.init(), own_rank() == 2
    util, train, test = fleet.util, dataset_of([]), dataset_of([])
    outcomes = [
        outcome_of(util.barrier if odd else lambda: util.all_reduce(1)),
        outcome_of(lambda: util.all_reduce([1, 2, 3] if odd else [1, 2])),
        outcome_of(lambda: util.all_reduce(1, "max" if odd else "sum")),
        outcome_of(lambda: (test if odd else train).global_shuffle(fleet)),
    ]
    return outcomes if odd else [*outcomes, outcome_of(util.barrier)]


def test_row_15_calls_out_of_step(cluster):
    expected = [
        "the collective call: all_reduce on ranks 0, 1; barrier on rank 2",
        "shape: (2,) on ranks 0, 1; (3,) on rank 2",
        "mode: sum on ranks 0, 1; max on rank 2",
        "the dataset's number (of 2 created): 1 on ranks 0, 1; 2 on rank 2",
        "rank 2 has left the fleet",
    ]
    results = cluster.run(call_out_of_step, 3)
    assert list(map(len, results)) == [5, 5, 4]
    for outcomes in results:
        for outcome, words in zip(outcomes, expected, strict=False):
            assert words in outcome["message"]
            assert outcome["ranks"] == [2]


def die_of_an_exception(victim, style):
    fleet = ff.init()
    if own_rank() != victim:
        return outcome_of(fleet.barrier_worker)
    if style == "thread":
        threading.Thread(target=await_mark, args=["finish"]).start()
    if style == "with":
        with fleet:
            raise KeyError("the cause")
    try:
        raise KeyError("the cause")
    finally:
        if style == "finally":
            fleet.close()


@pytest.mark.parametrize(
    ("victim", "style"), [(0, "bare"), (1, "bare"), (1, "with"), (2, "finally"), (1, "thread")]
)
def test_row_15_a_script_that_dies_tells_why(cluster, victim, style):
    trainers = cluster.start_all(die_of_an_exception, 3, victim=victim, style=style)
    dying = trainers.pop(victim)
    for outcome in (trainer.result() for trainer in trainers):
        assert (
            f"rank {victim} has left the fleet because of KeyError: 'the cause'"
            in outcome["message"]
        )
        assert outcome["ranks"] == [victim]
    mark("finish")
    assert dying.wait() == 1


def train_in_a_child_process():
    def train():
        fleet = ff.init()
        if own_rank() != 1:
            mark(f"outcome-{own_rank()}", outcome_of(fleet.barrier_worker))

    child = multiprocessing.get_context("fork").Process(target=train)
    child.start()
    child.join()


def test_row_15_a_multiprocessing_trainer_leaves_rather_than_dies(cluster):
    cluster.run(train_in_a_child_process, 3)
    assert "rank 1 has left the fleet" in await_mark("outcome-2")["message"]


def test_row_14_only_rank_0_lacks_the_token(cluster):
    trainers = [cluster.start(try_to_join, 0, 2, settings={"token": "", "insecure": True})]
    trainers.append(cluster.start(try_to_join, 1, 2, settings={"insecure": True}))
    for trainer in trainers:
        assert "having a token: False on rank 0; True on rank 1" in trainer.result()["message"]


def shuffle_twice_at_once(paths):
    inject("transfer")
    fleet = ff.init()
    first, second = (
        loaded([paths[own_rank()]], transport="grpc", fleet_send_batch_size=2) for _ in range(2)
    )
    before = rows_of(first)
    thread = threading.Thread(target=first.global_shuffle, args=(fleet,), kwargs={"seed": 7})
    thread.start()
    await_mark(f"transfer-{own_rank()}")
    refused = [
        outcome_of(action)["message"]
        for action in (
            lambda: second.global_shuffle(fleet),
            lambda: first.global_shuffle(fleet),
            first.load_into_memory,
            first.local_shuffle,
            first.release_memory,
        )
    ]
    assert rows_of(first) == before
    mark(f"go-transfer-{own_rank()}")
    thread.join()
    second.global_shuffle(fleet, seed=8)
    return refused, rows_of(first), rows_of(second)


def test_row_16_two_shuffles_at_once(cluster, tmp_path):
    paths, rows = write_parts(tmp_path, [60] * 3)
    refusals, first, second = zip(*cluster.run(shuffle_twice_at_once, 3, paths=paths), strict=True)
    assert (list(first), list(second)) == (shards(rows, 7, 0, 3), shards(rows, 8, 0, 3))
    for other_dataset, *same_dataset in refusals:
        assert "another thread is in global_shuffle" in other_dataset
        assert all("this dataset is in global_shuffle" in message for message in same_dataset)


def survive_a_failed_load(paths, bad, leaves):
    fleet = ff.init()
    dataset = loaded([paths[own_rank()]])
    if own_rank() == 1:
        dataset.set_filelist([paths[1], bad])
        assert outcome_of(dataset.load_into_memory)["error"] == "DataError"
        if leaves:
            return None
    outcomes = [
        outcome_of(lambda: dataset.get_memory_data_size(fleet)),
        outcome_of(lambda: dataset.global_shuffle(fleet)),
    ]
    if not leaves:
        dataset.set_filelist([paths[own_rank()]])
        dataset.load_into_memory()
        assert dataset.get_memory_data_size(fleet) == 15
    return outcomes


@pytest.mark.parametrize("leaves", [False, True])
def test_row_17_a_failed_load_reaches_the_peers(cluster, tmp_path, leaves):
    paths, _ = write_parts(tmp_path, [5] * 3)
    bad = tmp_path / "bad"
    bad.write_text("\n1 a 1 b 1 NULL\n")
    results = cluster.run(survive_a_failed_load, 3, paths=paths, bad=str(bad), leaves=leaves)
    for outcome in [*results[0], *results[2], *(results[1] or [])]:
        assert f"{bad}, line 2, slot 'id'" in outcome["message"]
    assert [outcome["ranks"] for outcome in [*results[0], *results[2]]] == [[1]] * 4


def test_row_20_a_rank_without_the_memory_refuses(trial, transport):
    trial.start({2: {"dataset_settings": {"memory_limit": 40_000}}})
    trial.assert_aborted([0, 1, 2], [2], "more bytes of memory")
    assert "global_shuffle (agree) failed: rank 2 would need " in trial.outcome(0)["message"]
    assert "memory_limit=40000 leaves" in trial.outcome(0)["message"]


def pass_a_wrong_argument_once():
    fleet, odd = ff.init(), own_rank() == 1
    outcomes = [
        outcome_of(lambda: fleet.util.all_reduce(None if odd else 1)),
        outcome_of(lambda: fleet.util.all_gather({1} if odd else 1)),
        outcome_of(lambda: dataset_of([]).global_shuffle(fleet, seed=-1 if odd else 1)),
    ]
    return [outcome["error"] for outcome in outcomes], fleet.util.all_reduce(10)


def test_row_15_a_call_that_one_rank_cannot_make_fails_on_all(cluster):
    errors = ["FleetError", "ConfigError", "FleetError"]
    assert cluster.run(pass_a_wrong_argument_once, 3) == [[[error] * 3, 30] for error in errors]
