"""The Peer service, which every trainer runs."""

from collections.abc import AsyncIterator
from typing import Any

import grpc

from fleetfeed.proto.common_pb2 import Envelope, Fault
from fleetfeed.proto.peer_pb2 import DESCRIPTOR, Receipt
from fleetfeed.server.data import chunks
from fleetfeed.server.data.delivery import Delivery
from fleetfeed.server.wire.condition import Condition
from fleetfeed.server.wire.identity import Context, Identity
from fleetfeed.server.wire.lanes import LANES, lane_of

SERVICE = DESCRIPTOR.services_by_name["Peer"].full_name


class PeerService:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._farewell: Fault | None = None
        self._farewell_heard = False
        self._attempts = dict.fromkeys(LANES, 0)  # The newest. It is open if it has a delivery.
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

    def handler(self) -> grpc.GenericRpcHandler:
        """Not the generated one, which has no place for `chunks.decode`."""
        unary, stream = grpc.unary_unary_rpc_method_handler, grpc.stream_unary_rpc_method_handler
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Watch": unary(self.Watch, Envelope.FromString, Fault.SerializeToString),
            "GetReceipt": unary(self.GetReceipt, Envelope.FromString, Receipt.SerializeToString),
            "Deliver": stream(self.Deliver, chunks.decode, Receipt.SerializeToString),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def Watch(self, envelope: Envelope, context: Context) -> Fault | None:
        await self._identity.admit(envelope, context)
        await self._changed.until(lambda: self._farewell)
        self._farewell_heard = True
        self._changed.notify()
        return self._farewell

    async def GetReceipt(self, envelope: Envelope, context: Context) -> Receipt:
        delivery = await self._delivery_for(envelope, context)
        return Receipt(bytes=delivery.received_bytes[envelope.sender])

    async def Deliver(self, arrivals: AsyncIterator[chunks.Arrival], context: Context) -> Receipt:
        received = 0
        async for chunk in arrivals:
            delivery = await self._delivery_for(chunk.envelope, context)
            if not chunk.rows:  # A stream's first chunk, which asks for a turn.
                await delivery.await_turn(chunk.envelope.sender)
                await context.send_initial_metadata(())
                continue
            if not chunk.is_intact:
                await context.abort(grpc.StatusCode.DATA_LOSS, "a chunk was damaged on the way")
            if refusal := delivery.accept(chunk):
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, refusal)
            received = delivery.received_bytes[chunk.envelope.sender]
        return Receipt(bytes=received)

    async def _delivery_for(self, envelope: Envelope, context: Context) -> Delivery:
        await self._identity.admit(envelope, context)
        lane = lane_of(envelope.call)
        await self._changed.until(lambda: self._attempts[lane] >= envelope.call or self._farewell)
        if envelope.call not in self._deliveries:
            await context.abort(grpc.StatusCode.ABORTED, "the attempt is over")
        return self._deliveries[envelope.call]
