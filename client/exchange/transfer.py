"""Filling an inbox: with this rank's own rows, with its neighbours' files, and by gRPC."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from fleetfeed import _native
from fleetfeed.client.control.call import Call
from fleetfeed.client.control.loop import result_of
from fleetfeed.client.exchange.fetcher import Fetcher
from fleetfeed.client.exchange.handover import Handover
from fleetfeed.client.waiting import Wait
from fleetfeed.common import metrics
from fleetfeed.common.messages import name_ranks
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.server.data.supply import Parcel, Supply
from fleetfeed.server.wire.lanes import Attempt

Show = Callable[[int], object]
_OWN_BYTES_AT_ONCE = 16 << 20
_LOOK_SECONDS = 0.3  # Each look visits every peer's counters. Ctrl-C may wait for the next.


class Transfer:
    """Of a shuffle, of one round of it, or of the window that begins at `place`.

    It also lasts until the recipients have been sent the bytes that they are `owed` by gRPC.
    """

    def __init__(
        self,
        call: Call,
        attempt: Attempt,
        dispatch: Dispatch,
        supply: Supply,
        senders: Sequence[int],
        owed: Mapping[int, int],
        place: int = 0,
    ) -> None:
        self._call, self._supply, self._owed = call, supply, owed
        self._handover = Handover(call, attempt, place)
        self._packer = _native.Packer(dispatch.outbox, call.rank, 0, place)
        self.own_rows, _ = self._packer.tally
        # Each rank starts with the one after it, so that no rank is everybody's first.
        others = sorted({*senders} - {call.rank}, key=lambda r: (r - call.rank) % call.world_size)
        neighbours = set(dispatch.neighbours)
        self._neighbours = [rank for rank in others if rank in neighbours]
        self._fetchers = [
            Fetcher(call.node, attempt, rank, place) for rank in others if rank not in neighbours
        ]

    def fill(self, inbox: _native.Inbox, peers_at_once: int, show: Show) -> None:
        """Now and then `show` gets the bytes that gRPC has moved, in and out. It may raise."""

        def adopt(sender: int, parcel: Parcel) -> None:
            if len(parcel.files) != 1:
                raise _native.InvalidRows(f"{len(parcel.files)} files came in place of one")
            inbox.adopt(sender, parcel.files[0], parcel.rows)
            metrics.add(received_bytes=inbox.received(sender))

        by_grpc = self._call.loop.submit(self._exchange(inbox, peers_at_once))
        try:
            while inbox.keep(self._packer, _OWN_BYTES_AT_ONCE):
                self._call.require_unbroken()
                show(self._moved_bytes())
            self._handover.collect(self._neighbours, adopt)
            self._watch(by_grpc, show)
        finally:
            by_grpc.cancel()

    def _watch(self, by_grpc: Future[None], show: Show) -> None:
        """The timeout applies to a standstill of this rank's own rows, in and out."""
        call, moved = self._call, 0
        clock = Wait(call.rank, call.activity, call.node.config.timeout)
        while not by_grpc.done():
            call.require_unbroken()
            if (now := self._moved_bytes()) > moved:
                moved = now
                clock.restart()
            elif clock.expired and (awaited := self._awaited()):
                raise clock.standstill(awaited)
            elif clock.report_due:
                clock.report(name_ranks(self._awaited()))
            show(moved)
            futures: list[Future[Any]] = [by_grpc, call.verdict]
            wait(futures, _LOOK_SECONDS, FIRST_COMPLETED)
        result_of(by_grpc)

    def _moved_bytes(self) -> int:
        sent = sum(self._supply.bytes_sent[rank] for rank in self._owed)
        return sent + sum(fetcher.received for fetcher in self._fetchers)

    def _awaited(self) -> set[int]:
        # A rank that has not started fetching from this one may only be held up by another.
        senders = {fetcher.sender for fetcher in self._fetchers if fetcher.in_progress}
        sent = self._supply.bytes_sent
        return senders or {rank for rank, size in self._owed.items() if sent[rank] < size}

    async def _exchange(self, inbox: _native.Inbox, peers_at_once: int) -> None:
        unstarted = iter(self._fetchers)

        async def fetch_in_turn() -> None:
            for fetcher in unstarted:
                await fetcher.fetch_into(inbox)

        await _finish_all([fetch_in_turn() for _ in self._fetchers[:peers_at_once]])
        await self._supply.wait_until_sent(self._owed)


async def _finish_all(work: Sequence[Coroutine[Any, Any, None]]) -> None:
    """Runs the work to its end, or to its first error."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
