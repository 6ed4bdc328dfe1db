"""The Coordinator service, which rank 0 runs."""

import ipaddress
from collections.abc import Callable
from urllib.parse import unquote

from fleetfeed.proto import coordinator_pb2 as pb
from fleetfeed.proto.common_pb2 import Envelope, Fault
from fleetfeed.server.control.ledger import Ledger
from fleetfeed.server.control.membership import Membership
from fleetfeed.server.wire.identity import Context, Identity


class CoordinatorService:
    def __init__(
        self, identity: Identity, has_token: bool, on_join: Callable[[int, pb.Address], None]
    ) -> None:
        self._identity = identity
        self.membership = Membership(identity.world_size, has_token, on_join)
        self.ledger = Ledger(identity.world_size)
        identity.assume(self.membership.job)

    def leave(self, rank: int, cause: Fault) -> None:
        self.membership.leave(rank, cause)
        self.ledger.break_up(cause)

    async def Join(self, request: pb.JoinRequest, context: Context) -> pb.Roster:
        return await self.membership.join(request, _remote_host(context.peer()))

    async def Contribute(self, request: pb.Contribution, context: Context) -> pb.SyncResult:
        await self._identity.admit(request.envelope, context)
        return await self.ledger.contribute(request)

    async def Abort(self, request: pb.AbortRequest, context: Context) -> pb.Ending:
        await self._identity.admit(request.envelope, context)
        return await self.ledger.abort(request)

    async def AwaitEnding(self, envelope: Envelope, context: Context) -> pb.Ending:
        await self._identity.admit(envelope, context)
        return await self.ledger.await_ending(envelope)

    async def ListAbsent(self, envelope: Envelope, context: Context) -> pb.Ranks:
        await self._identity.admit(envelope, context)
        return await self.ledger.list_absent(envelope)


def _remote_host(peer: str) -> str:
    """From "ipv4:HOST:PORT" or "ipv6:[HOST]:PORT". Loopback would mislead other machines."""
    host = unquote(peer).partition(":")[2].rpartition(":")[0].strip("[]")
    return "" if ipaddress.ip_address(host).is_loopback else host
