"""Rank 0's record of calls, under orders of arrival that real processes rarely produce."""

import asyncio
from itertools import permutations

from fleetfeed.proto.common_pb2 import Envelope, Fault
from fleetfeed.proto.coordinator_pb2 import AbortRequest, Contribution, Vote
from fleetfeed.server.control.ledger import Ledger


def vote(ledger, rank, call=1):
    envelope = Envelope(sender=rank, call=call)
    return ledger.contribute(Contribution(envelope=envelope, vote=Vote(), is_last=True))


def withdraw(ledger, rank):
    request = AbortRequest(envelope=Envelope(sender=rank, call=1), fault=Fault(message="no"))
    return ledger.abort(request)


async def leave(ledger, rank):
    ledger.break_up(Fault(message="gone", ranks=[rank]))
    return await ledger.await_ending(Envelope(call=1))


async def test_every_order_of_votes_repeats_and_withdrawals_has_one_decision():
    events = [(vote, 0), (vote, 1), (vote, 1), (vote, 2), (withdraw, 1), (leave, 2)]
    for order in permutations(events):
        ledger = Ledger(3)
        answers = await asyncio.gather(*(event(ledger, rank) for event, rank in order))
        first_no = min(order.index((withdraw, 1)), order.index((leave, 2)))
        committed = len(set(order[:first_no])) == 3
        assert {answer.HasField("fault") for answer in answers} == {not committed}


async def test_a_late_repeat_cannot_reopen_a_forgotten_call():
    ledger = Ledger(2)
    for call in 1, 2:
        await asyncio.gather(vote(ledger, 0, call), vote(ledger, 1, call))
    assert (await vote(ledger, 1, call=1)).fault.message == "call 1 is long over"
    assert not (await vote(ledger, 1, call=2)).HasField("fault")
