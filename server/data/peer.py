"""The Peer service, which every trainer runs."""

from typing import Any

import grpc

from fleetfeed.proto.common_pb2 import Envelope, Fault
from fleetfeed.proto.peer_pb2 import DESCRIPTOR, Receipt
from fleetfeed.server.data import chunks
from fleetfeed.server.data.attempts import Attempts
from fleetfeed.server.data.delivery import Delivery
from fleetfeed.server.wire.condition import Condition
from fleetfeed.server.wire.identity import Context, Identity
from fleetfeed.server.wire.lanes import Attempt

SERVICE = DESCRIPTOR.services_by_name["Peer"].full_name


class PeerService:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._farewell: Fault | None = None
        self._farewell_heard = False
        self._deliveries = Attempts[Delivery]()
        self._changed = Condition()

    def say_farewell(self, cause: Fault) -> None:
        self._farewell = self._farewell or cause
        self._deliveries.expect_no_more()
        self._changed.notify()

    async def wait_until_watched(self, timeout: float) -> None:
        """A trainer that leaves as soon as it has joined would otherwise seem to have died."""
        await self._changed.until(lambda: self._farewell_heard, timeout)

    def expect(self, attempt: Attempt, delivery: Delivery | None) -> None:
        """Opens an attempt to chunks or, with no delivery, closes it."""
        if earlier := self._deliveries.advance(attempt, delivery):
            earlier.discard()

    def handler(self) -> grpc.GenericRpcHandler:
        """Not the generated one, which has no place for `chunks.decode`."""
        unary, stream = grpc.unary_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Watch": unary(self.Watch, Envelope.FromString, Fault.SerializeToString),
            "Deliver": stream(self.Deliver, chunks.decode, Receipt.SerializeToString),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def Watch(self, envelope: Envelope, context: Context) -> Fault | None:
        await self._identity.admit(envelope, context)
        await self._changed.until(lambda: self._farewell)
        self._farewell_heard = True
        self._changed.notify()
        return self._farewell

    async def Deliver(self, requests: object, context: Context) -> None:
        while await self._serve_chunk(context):
            pass

    async def _serve_chunk(self, context: Context) -> bool:
        """False at the end. A loop over the requests would hold its last chunk between shuffles."""
        if not isinstance(chunk := await context.read(), chunks.Arrival):
            return False
        delivery, sender = await self._delivery_for(chunk.envelope, context), chunk.envelope.sender
        if not chunk.rows:
            await delivery.await_turn(sender)
        elif not chunk.is_intact:
            await context.abort(grpc.StatusCode.DATA_LOSS, "a chunk was damaged on the way")
        elif refusal := delivery.accept(chunk):
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, refusal)
        if not chunk.rows or chunk.offset + len(chunk.rows) == delivery.expected_bytes[sender]:
            await context.write(Receipt(bytes=delivery.received_bytes[sender]))
        return True

    async def _delivery_for(self, envelope: Envelope, context: Context) -> Delivery:
        await self._identity.admit(envelope, context)
        if delivery := await self._deliveries.find(Attempt(envelope.call, envelope.round)):
            return delivery
        return await context.abort(grpc.StatusCode.ABORTED, "the attempt is over")
