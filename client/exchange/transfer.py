"""The part of a shuffle in which rows move by gRPC."""

import asyncio
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from fleetfeed import _native
from fleetfeed.client.control.call import Call
from fleetfeed.client.control.loop import is_done, result_of
from fleetfeed.client.exchange.sender import Sender
from fleetfeed.client.waiting import Wait
from fleetfeed.common.messages import name_ranks
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.exchange import SendPace
from fleetfeed.dataset.shuffle.plan import Tallies
from fleetfeed.server.data.delivery import Delivery
from fleetfeed.server.wire.lanes import Attempt

_OWN_BYTES_AT_ONCE = 16 << 20


class Transfer:
    def __init__(
        self,
        call: Call,
        attempt: Attempt,
        pace: SendPace,
        dispatch: Dispatch,
        inbox: _native.Inbox,
        incoming: Tallies,
    ) -> None:
        self._call, self._attempt, self._streams = call, attempt, pace.peers_at_once
        self._outbox, self._inbox = dispatch.outbox, inbox
        self._rank, world_size = call.rank, call.world_size
        on_this_host = {self._rank, *dispatch.neighbours}
        sizes, incoming_sizes = (
            [0 if rank in on_this_host else size for rank, (_, size) in enumerate(tallies)]
            for tallies in (dispatch.outgoing, incoming)
        )
        self._delivery = Delivery(inbox, self._rank, incoming_sizes)
        # Each rank starts with the one after it, so that no rank is everybody's first.
        recipients = [(self._rank + distance) % world_size for distance in range(1, world_size)]
        self.senders = [
            Sender(call.node, attempt, rank, dispatch, pace) for rank in recipients if sizes[rank]
        ]
        self._total_bytes = sum(sizes) + sum(incoming_sizes)

    def run(self) -> None:
        """Returns once all rows have come and all that were sent are confirmed."""
        exchange = self._call.loop.submit(self._exchange())
        try:
            with progress_bar("shuffle", self._total_bytes) as show:
                for _ in self._keep_own_rows(exchange):
                    show(self._moved_bytes())
                for moved in self._watch(exchange):
                    show(moved)
            result_of(exchange)
        finally:
            exchange.cancel()

    def _keep_own_rows(self, exchange: Future[None]) -> Iterator[None]:
        """On the calling thread, beside the exchange; these rows never enter gRPC."""
        packer = _native.Packer(self._outbox, self._rank, 0)
        while self._inbox.keep(packer, _OWN_BYTES_AT_ONCE):
            if exchange.done():
                result_of(exchange)
            yield

    def _watch(self, exchange: Future[None]) -> Iterator[int]:
        """The timeout applies to a standstill of this rank's own rows, in and out."""
        config = self._call.node.config
        wait, moved = Wait(self._rank, self._call.activity, config.timeout), 0
        while not is_done(exchange):
            if (now := self._moved_bytes()) > moved:
                moved = now
                wait.restart()
            elif wait.expired and (awaited := self._awaited()):
                raise wait.standstill(awaited, self._note_on_turns())
            elif wait.report_due:
                wait.report(name_ranks(self._awaited()))
            yield moved

    def _moved_bytes(self) -> int:
        return sum(self._delivery.received_bytes) + sum(s.bytes_sent for s in self.senders)

    def _awaited(self) -> set[int]:
        # A rank that has not started sending to this one may only be held up by another.
        return {s.recipient for s in self.senders if s.in_progress} or set(self._delivery.awaited)

    def _note_on_turns(self) -> str:
        queued = {s.recipient for s in self.senders if s.in_progress and not s.has_turn}
        note = "; it had no turn to send to {}, which may be late or busy with other senders"
        return note.format(name_ranks(queued)) if queued else ""

    async def _exchange(self) -> None:
        self._call.node.peer.expect(self._attempt, self._delivery)
        unstarted = iter(self.senders)
        work = [self._send_in_turn(unstarted) for _ in self.senders[: self._streams]]
        await _finish_all([*work, self._delivery.wait_until_complete()], self._call.await_failure())

    async def _send_in_turn(self, unstarted: Iterator[Sender]) -> None:
        for sender in unstarted:
            await sender.send()


async def _finish_all(
    work: Sequence[Coroutine[Any, Any, None]], unless: Coroutine[Any, Any, None]
) -> None:
    """Runs the work to its end, or to the first error of any of it or of `unless`."""
    alarm = asyncio.create_task(unless)
    tasks = [asyncio.create_task(each) for each in work]
    try:
        pending = set(tasks)
        while pending:
            done, _ = await asyncio.wait([alarm, *pending], return_when=asyncio.FIRST_COMPLETED)
            for task in [alarm] if alarm in done else done:
                task.result()
            pending -= done
    finally:
        for task in alarm, *tasks:
            task.cancel()
        await asyncio.gather(alarm, *tasks, return_exceptions=True)
