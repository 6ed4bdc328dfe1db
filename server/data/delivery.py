"""The rows that one shuffle attempt brings to this trainer."""

import asyncio
from collections.abc import Sequence
from itertools import islice

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.errors import FleetError
from fleetfeed.server.data.chunks import Arrival
from fleetfeed.server.wire import limits
from fleetfeed.server.wire.condition import Condition


class Delivery:
    def __init__(self, inbox: _native.Inbox, rank: int, expected_bytes: Sequence[int]) -> None:
        self._inbox, self._rank, self.expected_bytes = inbox, rank, expected_bytes
        self.received_bytes = [0] * len(expected_bytes)
        self.awaited = {peer for peer, size in enumerate(expected_bytes) if size}
        self._refusal: str | None = None
        self._refused_rank = rank
        self._turns: dict[int, asyncio.Event] = {}  # By unfinished sender, in order of asking.
        self._changed = Condition()

    async def await_turn(self, sender: int) -> None:
        """A sender keeps its turn through broken streams, until all of its rows have come."""
        if sender in self.awaited:
            turn = self._turns.setdefault(sender, asyncio.Event())
            self._grant_turns()
            await turn.wait()

    def accept(self, chunk: Arrival) -> str | None:
        """Stages the rows, or says why they spoil the attempt."""
        sender = chunk.envelope.sender
        try:
            self._inbox.accept(sender, chunk.offset, chunk.rows)
        except _native.InvalidRows as error:
            self._refused_rank = sender
            self._refusal = f"rank {self._rank} refused the rows of rank {sender}: {error}"
            self._changed.notify()
            return self._refusal
        received = self._inbox.received(sender)
        metrics.add(received_bytes=received - self.received_bytes[sender])
        self.received_bytes[sender] = received
        if received == self.expected_bytes[sender]:
            self.awaited.discard(sender)
            self._turns.pop(sender, None)
            self._grant_turns()
            self._changed.notify()
        return None

    async def wait_until_complete(self) -> None:
        await self._changed.until(lambda: self._refusal or not self.awaited)
        if self._refusal:
            raise FleetError(self._refusal, ranks=[self._refused_rank, self._rank])

    def discard(self) -> None:
        """Lets go of the staged rows, even while a stalled stream or a traceback holds this."""
        del self._inbox
        for turn in self._turns.values():
            turn.set()

    def _grant_turns(self) -> None:
        for turn in islice(self._turns.values(), limits.MAX_SENDERS_AT_ONCE):
            turn.set()
