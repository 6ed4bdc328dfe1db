"""The Peer service, which every trainer runs."""

from collections.abc import AsyncIterator

import grpc

from fleetfeed.dataset import _native
from fleetfeed.proto.common_pb2 import Envelope, Fault
from fleetfeed.proto.peer_pb2 import Chunk, Receipt
from fleetfeed.server.condition import Condition
from fleetfeed.server.delivery import Delivery
from fleetfeed.server.identity import Context, Identity
from fleetfeed.server.lanes import LANES, lane_of


class PeerService:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._farewell: Fault | None = None
        self._farewell_heard = False
        self._attempts = dict.fromkeys(LANES, 0)  # The latest; over unless it has a delivery.
        self._deliveries: dict[int, Delivery] = {}
        self._changed = Condition()

    def say_farewell(self, cause: Fault) -> None:
        self._farewell = self._farewell or cause
        self._changed.notify()

    async def wait_until_watched(self, timeout: float) -> None:
        """A trainer that leaves as soon as it has joined would otherwise seem to have died."""
        await self._changed.until(lambda: self._farewell_heard, timeout)

    def expect(self, attempt: int, delivery: Delivery | None) -> None:
        """Opens an attempt to chunks or, with no delivery, closes it."""
        lane = lane_of(attempt)
        if earlier := self._deliveries.pop(self._attempts[lane], None):
            earlier.discard()
        self._attempts[lane] = attempt
        if delivery:
            self._deliveries[attempt] = delivery
        self._changed.notify()

    async def Watch(self, envelope: Envelope, context: Context) -> Fault | None:
        await self._identity.admit(envelope, context)
        await self._changed.until(lambda: self._farewell)
        self._farewell_heard = True
        self._changed.notify()
        return self._farewell

    async def GetReceipt(self, envelope: Envelope, context: Context) -> Receipt:
        delivery = await self._delivery_for(envelope, context)
        return Receipt(bytes=delivery.received_bytes[envelope.sender])

    async def Deliver(self, chunks: AsyncIterator[Chunk], context: Context) -> Receipt:
        receipt = Receipt()
        async for chunk in chunks:
            delivery = await self._delivery_for(chunk.envelope, context)
            rows = chunk.rows  # Each read of the field makes a copy.
            if _native.xxh64(rows, chunk.offset) != chunk.checksum:
                await context.abort(grpc.StatusCode.DATA_LOSS, "a chunk was damaged on the way")
            if refusal := delivery.accept(chunk, rows):
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, refusal)
            receipt.bytes = delivery.received_bytes[chunk.envelope.sender]
        return receipt

    async def _delivery_for(self, envelope: Envelope, context: Context) -> Delivery:
        await self._identity.admit(envelope, context)
        lane = lane_of(envelope.call)
        await self._changed.until(lambda: self._attempts[lane] >= envelope.call or self._farewell)
        if envelope.call not in self._deliveries:
            await context.abort(grpc.StatusCode.ABORTED, "the attempt is over")
        return self._deliveries[envelope.call]
