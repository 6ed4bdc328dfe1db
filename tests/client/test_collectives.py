import numpy as np
import pytest
from cluster import outcome_of

import fleetfeed as ff


def assorted(rank):
    return {
        "text": f"é\udcff{rank}",
        (1, None): [b"\0", True, -(2**70) - rank, 0.5],
        "array": np.arange(6, dtype=">u2").reshape(2, 3).T.astype("u2") + rank,
        "scalar": np.float32(rank),
    }


def use_every_collective():
    with ff.init() as fleet:
        rank, size, util = fleet.worker_index(), fleet.worker_num(), fleet.util
        assert ff.init() is fleet
        assert fleet.is_first_worker() == (rank == 0)
        fleet.barrier_worker()
        util.barrier()
        total = size * (size + 1) // 2
        for x, mode, expected in [
            (rank + 1, "sum", total),
            (2**53 + 1 + rank, "max", 2**53 + size),
            (rank + 0.5, "min", 0.5),
            (0.25 if rank == 0 else 0, "sum", 0.25),
            (rank == 0, "sum", 1),
            (np.float32(rank + 1), "sum", np.float32(total)),
            (np.full((2, 1), 200, np.uint8), "sum", np.full((2, 1), 200 * size, np.uint64)),
            ([rank, -rank], "max", np.array([size - 1, 0])),
            (np.zeros((0, 3)), "sum", np.zeros((0, 3))),
        ]:
            assert repr(util.all_reduce(x, mode)) == repr(expected)
        large = util.all_reduce(np.arange(1_000_000) * (rank + 1))
        np.testing.assert_array_equal(large, np.arange(1_000_000) * total)
        assert large.flags.writeable
        assert repr(util.all_gather(assorted(rank))) == repr([assorted(r) for r in range(size)])
        return util.get_file_shard(list("abcde"))


@pytest.mark.parametrize(
    ("world_size", "shards"),
    [
        (1, ["abcde"]),
        (3, ["ab", "cd", "e"]),
        pytest.param(6, [*"abcde", ""], marks=pytest.mark.slow),
    ],
)
def test_collectives(cluster, world_size, shards):
    assert ["".join(shard) for shard in cluster.run(use_every_collective, world_size)] == shards


def overflow_then_go_on():
    util = ff.init().util
    return outcome_of(lambda: util.all_reduce(2**62))["message"], util.all_reduce(1)


def test_an_integer_sum_never_wraps(cluster):
    expected = ["all_reduce failed: the sum does not fit in int64", 2]
    assert cluster.run(overflow_then_go_on, 2) == [expected] * 2


def join_again_and_again():
    totals = []
    for _ in range(4):
        with ff.init() as fleet:
            totals.append(fleet.util.all_reduce(1))
    ff.init().close()
    return totals


def test_a_closed_fleet_can_be_formed_again(cluster):
    assert cluster.run(join_again_and_again, 3) == [[3] * 4] * 3


def test_a_fleet_of_one_checks_what_a_larger_one_would():
    with ff.init() as fleet:
        assert (fleet.worker_index(), fleet.worker_num()) == (0, 1)
        for action, words in [
            (lambda: fleet.util.all_reduce(1, "mean"), "'sum' or 'min' or 'max'"),
            (lambda: fleet.util.all_reduce("1"), "only bools"),
            (lambda: fleet.util.all_reduce([[1], [1, 2]]), "rectangular"),
            (lambda: fleet.util.all_reduce([2**63 + 1, 1]), "rounded to floats"),
            (lambda: fleet.util.all_gather(np.ma.array([1])), "lose its mask"),
            (lambda: fleet.util.all_gather(object()), "cannot be sent"),
            (lambda: fleet.util.get_file_shard({"a", "b"}), "must be a list"),
            (lambda: ff.init(timeout=1), "other settings"),
        ]:
            with pytest.raises(ff.ConfigError, match=words):
                action()
    fleet.close()
    with pytest.raises(ff.FleetError, match="closed"):
        fleet.barrier_worker()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"FLEETFEED_RANK": "1"}, "FLEETFEED_WORLD_SIZE.*FLEETFEED_COORDINATOR"),
        ({"FLEETFEED_RANK": "one"}, "FLEETFEED_RANK='one'"),
        ({"FLEETFEED_RANK": "1", "FLEETFEED_WORLD_SIZE": "1"}, "rank must be from 0 to 0"),
        ({"FLEETFEED_WORLD_SIZE": "1", "FLEETFEED_COORDINATOR": "host"}, "host:port"),
        ({"FLEETFEED_TIMEOUT": "-1"}, "timeout must be"),
        ({"WORLD_SIZE": "4"}, "one of several trainers"),
    ],
)
def test_a_partial_or_wrong_environment_is_never_a_quiet_fleet_of_one(
    monkeypatch, variables, words
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ff.ConfigError, match=words):
        ff.init()


def refuse_and_leave():
    with ff.init() as fleet:
        outcome_of(lambda: fleet.util.all_reduce(1, "mean" if fleet.worker_index() else "sum"))
        return None if fleet.worker_index() else outcome_of(fleet.barrier_worker)


def test_a_rank_that_leaves_after_a_refusal_gives_its_cause(cluster):
    failure, _ = cluster.run(refuse_and_leave, 2)
    assert "rank 1 has left the fleet after all_reduce" in failure["message"]
    assert "'mean'" in failure["message"]
