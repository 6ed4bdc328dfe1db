"""The Peer service, which every trainer runs."""

from contextlib import suppress
from typing import Any

import grpc

from fleetfeed.proto.common_pb2 import Envelope, Fault
from fleetfeed.proto.peer_pb2 import DESCRIPTOR, Ask
from fleetfeed.server.data.supplies import Supplies
from fleetfeed.server.wire.condition import Condition
from fleetfeed.server.wire.identity import Context, Identity
from fleetfeed.server.wire.lanes import Attempt

SERVICE = DESCRIPTOR.services_by_name["Peer"].full_name


class PeerService:
    def __init__(self, identity: Identity, supplies: Supplies) -> None:
        self._identity, self._supplies = identity, supplies
        self._farewell: Fault | None = None
        self._farewell_heard = False
        self._changed = Condition()

    def say_farewell(self, cause: Fault) -> None:
        self._farewell = self._farewell or cause
        self._supplies.expect_no_more()
        self._changed.notify()

    async def wait_until_watched(self, timeout: float) -> None:
        """A trainer that leaves as soon as it has joined would otherwise seem to have died."""
        await self._changed.until(lambda: self._farewell_heard, timeout)

    def handler(self) -> grpc.GenericRpcHandler:
        """Not the generated one, which takes no chunks that are already encoded."""
        unary, stream = grpc.unary_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Watch": unary(self.Watch, Envelope.FromString, Fault.SerializeToString),
            "Fetch": stream(self.Fetch, Ask.FromString),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def Watch(self, envelope: Envelope, context: Context) -> Fault | None:
        await self._identity.admit(envelope, context)
        await self._changed.until(lambda: self._farewell)
        self._farewell_heard = True
        self._changed.notify()
        return self._farewell

    async def Fetch(self, requests: object, context: Context) -> None:
        with suppress(grpc.aio.InternalError):  # A write found that the caller is gone.
            while isinstance(ask := await context.read(), Ask):
                await self._answer(ask, context)

    async def _answer(self, ask: Ask, context: Context) -> None:
        await self._identity.admit(ask.envelope, context)
        supply = await self._supplies.find(Attempt(ask.envelope.call, ask.envelope.round))
        try:
            if not (supply and await supply.answer(ask, context.write)):
                await context.abort(grpc.StatusCode.ABORTED, "the attempt is over")
        except IndexError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
