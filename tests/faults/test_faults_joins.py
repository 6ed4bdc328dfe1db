"""A trainer that dies in the middle of a join."""

import signal

from click_log import rows_in
from cluster import await_mark, outcome_of, own_rank
from injection import hold, wrap
from join_tables import Table

import fleetfeed as ff
from fleetfeed.client.exchange.fleet_exchange import FleetExchange

KEY, VALUE = ff.Slot("key", "int64", shape=[]), ff.Slot("value", "int64", shape=[])


def join_until_the_answers_travel():
    rank, transfers = own_rank(), []

    @wrap(FleetExchange, "transfer")
    def transfer(original, *arguments):
        transfers.append(arguments)
        if rank == 1 and len(transfers) == 3:  # The entries and the questions have arrived.
            hold("answers")
        return original(*arguments)

    with ff.init() as fleet:
        left = Table([KEY], [{"key": n} for n in range(90)])
        right = Table([KEY, VALUE], [{"key": n, "value": -n} for n in range(rank, 90, 3)])
        datasets = left.dataset(), right.dataset()
        outcome = outcome_of(lambda: datasets[0].join(datasets[1], "key", fleet))
    return outcome, list(map(rows_in, datasets)) == [left.rows, right.rows]


def test_the_others_name_it_and_keep_both_sides(cluster):
    trainers = cluster.start_all(join_until_the_answers_travel, 3)
    await_mark("answers-1")
    trainers[1].signal(signal.SIGKILL)
    for outcome, are_unchanged in trainers[0].result(), trainers[2].result():
        assert (outcome["error"], outcome["ranks"], are_unchanged) == ("FleetError", [1], True)
        assert "is dead, frozen or cut off" in outcome["message"]
