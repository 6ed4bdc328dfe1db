"""The rows that the others may fetch from this trainer in one shuffle attempt."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.dataset.shuffle.exchange import SendPace
from fleetfeed.proto.peer_pb2 import Ask
from fleetfeed.server.data import chunks
from fleetfeed.server.wire import limits
from fleetfeed.server.wire.condition import Condition


class Parcel(NamedTuple):
    """What a neighbour gets in place of chunks."""

    files: Sequence[_native.MemoryFile]
    rows: int


class Supply:
    """A shuffle's. Each recipient has one stream, or a parcel that was made beforehand."""

    def __init__(self, outbox: _native.Outbox, pace: SendPace, parcels: Mapping[int, Parcel]):
        self._outbox, self._pace, self._parcels = outbox, pace, parcels
        # Repeats after a break count towards neither.
        self.bytes_sent, self.messages_sent = Counter[int](), 0
        self._answers: set[Generator[tuple[bytes, int], None, None]] = set()
        self._turns = asyncio.Semaphore(limits.MAX_CHUNKS_AT_ONCE)
        self._is_withdrawn = False
        self._changed = Condition()

    def parcel(self, recipient: int, place: int) -> Parcel | None:
        return self._parcels.get(recipient)

    async def answer(self, ask: Ask, write: Callable[[bytes], Awaitable[None]]) -> bool:
        """Writes the chunks of a stream. Returns whether the supply lasted to their end."""
        recipient, rows = ask.envelope.sender, self._pace.rows_per_message
        packer = self._packer(recipient, ask.offset, ask.place)
        answer = chunks.encode(packer, ask, rows, limits.MAX_CHUNK_BYTES)
        start, (_, size) = ask.offset, packer.tally
        del packer
        self._answers.add(answer)
        try:
            while True:
                async with self._turns:
                    if self._is_withdrawn:
                        return False
                    message, end = next(answer)
                    self._note_chunk(recipient, start, end)
                    await write(message)
                    del message
                if self._pace.pause_seconds:
                    await asyncio.sleep(self._pace.pause_seconds)
                if (start := end) == size:
                    return True
        finally:
            self._answers.discard(answer)

    async def wait_until_sent(self, sizes: Mapping[int, int]) -> None:
        total = sum(sizes.values())
        await self._changed.until(lambda: self.bytes_sent.total() >= total)

    def withdraw(self) -> None:
        """Lets go of the rows, even while a stalled call or a traceback holds this."""
        self._is_withdrawn, self._parcels = True, {}
        del self._outbox
        for answer in self._answers:
            answer.close()

    def _packer(self, recipient: int, offset: int, place: int) -> _native.Packer:
        return _native.Packer(self._outbox, recipient, offset, place)

    def _note_chunk(self, recipient: int, start: int, end: int) -> None:
        if end > self.bytes_sent[recipient]:
            metrics.add(sent_bytes=end - self.bytes_sent[recipient])
            self.bytes_sent[recipient], self.messages_sent = end, self.messages_sent + 1
            self._changed.notify()


class WindowSupply(Supply):
    """A loader's. Each recipient has a stream for each window, which is packed when it asks."""

    def __init__(
        self,
        outbox: _native.Outbox,
        pace: SendPace,
        on_refusal: Callable[[OSError | MemoryError], None],
    ) -> None:
        super().__init__(outbox, pace, {})
        self._on_refusal = on_refusal
        self.asks = 0

    def parcel(self, recipient: int, place: int) -> Parcel | None:
        packer = self._packer(recipient, 0, place)
        try:
            file = _native.pack_into_file(packer)
        except (OSError, MemoryError) as error:
            self._on_refusal(error)
            return None
        rows, size = packer.tally
        metrics.add(sent_bytes=size)
        return Parcel([file], rows)

    def _packer(self, recipient: int, offset: int, place: int) -> _native.Packer:
        packer = super()._packer(recipient, offset, place)
        self.asks += 1
        metrics.add(sent_rows=0 if offset else packer.tally[0])
        return packer

    def _note_chunk(self, recipient: int, start: int, end: int) -> None:
        metrics.add(sent_bytes=end - start)
