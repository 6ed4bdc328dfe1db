"""The shuffle's protocol among threads, with a fault at each of its points."""

import pytest
from samples import loaded, rows_of, shards, write_parts
from thread_fleet import on_every_rank, thread_fleets

import fleetfeed as ff

BEFORE_THE_DECISION = [
    *("before agree", "after agree", "before count", "after count"),
    *("transfer", "before vote"),
]


class Ranks:
    def __init__(self, folder, counts=(40, 0, 13), **settings):
        paths, self.rows = write_parts(folder, counts)
        self.fleets = thread_fleets(len(counts))
        self.datasets = [loaded([path], fleet_send_batch_size=4, **settings) for path in paths]

    def call(self, method="global_shuffle", **arguments):
        """The name of each rank's error, or None."""
        self.outcomes = on_every_rank(
            lambda dataset, fleet: getattr(dataset, method)(fleet, **arguments),
            self.datasets,
            self.fleets,
        )
        return [outcome["error"] for outcome in self.outcomes]

    def held(self):
        return [rows_of(dataset) for dataset in self.datasets]


@pytest.mark.parametrize("counts", [(9, 0), (40, 0, 13), (1, 1, 0, 0, 1)])
def test_every_epoch_has_the_one_order(tmp_path, counts):
    ranks = Ranks(tmp_path, counts)
    for epoch in range(3):
        if epoch == 2:
            ranks.call("prepare_shuffle")
        assert ranks.call(seed=7) == [None] * len(counts)
        assert ranks.held() == shards(ranks.rows, 7, epoch, len(counts))


@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize("point", BEFORE_THE_DECISION)
def test_a_failure_before_the_decision_aborts_everywhere(tmp_path, point, victim):
    ranks = Ranks(tmp_path)
    before = ranks.held()
    ranks.fleets[victim].faults[point] = MemoryError()
    errors = ranks.call(seed=7)
    assert (errors.pop(victim), errors) == ("MemoryError", ["FleetError"] * 2)
    assert ranks.held() == before
    assert ranks.call(seed=7) == [None] * 3
    assert ranks.held() == shards(ranks.rows, 7, 0, 3)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ff.FleetError("the answer was lost")])
def test_a_rank_that_misses_the_decision_asks_for_it(tmp_path, error):
    ranks = Ranks(tmp_path)
    ranks.fleets[1].faults["after vote"] = error
    raised = "KeyboardInterrupt" if isinstance(error, KeyboardInterrupt) else None
    assert ranks.call(seed=7) == [None, raised, None]
    assert not ranks.fleets[1].faults
    assert ranks.held() == shards(ranks.rows, 7, 0, 3)


def test_a_rank_that_cannot_ask_is_in_doubt_until_it_loads_again(tmp_path):
    ranks = Ranks(tmp_path)
    ranks.fleets[1].faults["after vote"] = ff.FleetError("rank 0 is gone")
    ranks.fleets[1].is_cut_off = True
    assert ranks.call(seed=7) == [None, "ShuffleInDoubt", None]
    assert rows_of(ranks.datasets[2]) == shards(ranks.rows, 7, 0, 3)[2]
    with pytest.raises(ff.ShuffleInDoubt):
        rows_of(ranks.datasets[1])
    for dataset in ranks.datasets:
        dataset.load_into_memory()
    assert ranks.call() == [None] * 3
    assert ranks.held() == shards(ranks.rows, 7, 1, 3)


def test_rows_that_arrive_damaged_abort_everywhere(tmp_path):
    ranks = Ranks(tmp_path)
    before = ranks.held()
    ranks.fleets[1].tamper = lambda rows: b"\xff" * len(rows)
    assert ranks.call(seed=7) == ["FleetError", "InvalidRows", "FleetError"]
    assert ranks.held() == before


def test_a_failed_preparation_surfaces_at_the_shuffle(tmp_path):
    ranks = Ranks(tmp_path)
    before = ranks.held()
    ranks.fleets[0].faults["transfer"] = ff.FleetError("the link broke")
    assert ranks.call("prepare_shuffle", seed=7) == [None] * 3
    assert ranks.call() == ["FleetError"] * 3
    assert ranks.held() == before


def test_one_rank_without_room_stops_all_before_a_row_moves(tmp_path):
    ranks = Ranks(tmp_path)
    ranks.datasets[1].update_settings(memory_limit=100)
    for fleet in ranks.fleets:
        fleet.faults["transfer"] = AssertionError("a row moved")
    assert ranks.call(seed=7) == ["FleetError"] * 3
    assert all("rank 1 would need" in outcome["message"] for outcome in ranks.outcomes)
