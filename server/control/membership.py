"""Rank 0's record of who has joined and who has left."""

import secrets
from collections.abc import Callable

from fleetfeed.proto.common_pb2 import Fault
from fleetfeed.proto.coordinator_pb2 import Address, JoinRequest, Roster
from fleetfeed.server.wire.condition import Condition
from fleetfeed.server.wire.faults import fault
from fleetfeed.server.wire.limits import PROTOCOL_VERSION

_JOIN_POLL_SECONDS = 0.5


class Membership:
    def __init__(
        self, world_size: int, has_token: bool, on_join: Callable[[int, Address], None]
    ) -> None:
        self.job = secrets.token_hex(16)
        self.world_size = world_size
        # Why the fleet can do no more: the first refusal or departure.
        self.broken: Fault | None = None
        self._has_token, self._on_join = has_token, on_join
        self._members: dict[int, JoinRequest] = {}
        self._addresses: dict[int, Address] = {}
        self._gone: set[int] = set()
        self._changed = Condition()

    async def join(self, request: JoinRequest, host: str = "") -> Roster:
        """`host` is where the request came from; empty for rank 0's own machine."""
        holder = self._members.get(request.rank)
        if holder and holder.nonce == request.nonce:
            await self._changed.until(lambda: self._complete() or self.broken, _JOIN_POLL_SECONDS)
        elif holder and request.rank and self._is_early_for_next_fleet(request, holder):
            return Roster()
        elif refusal := self._refusal(request, holder):
            if not self._complete():
                self.broken = self.broken or refusal
                self._changed.notify()
            if not holder:
                self.leave(request.rank, refusal)
            return Roster(fault=refusal)
        elif self.broken:
            self.leave(request.rank, self.broken)
        else:
            address = Address(host=request.host or host, port=request.port)
            address.handover_socket = request.handover_socket
            self._admit(request, address)
        return self._roster()

    def leave(self, rank: int, cause: Fault) -> None:
        if rank < self.world_size:
            self._gone.add(rank)
            self.broken = self.broken or cause
            self._changed.notify()

    async def wait_until_all_left(self) -> None:
        """A rank that has yet to join counts as present, so that it can learn what went wrong."""
        await self._changed.until(lambda: len(self._gone) == self.world_size)

    def _is_early_for_next_fleet(self, request: JoinRequest, holder: JoinRequest) -> bool:
        """The holder has closed this fleet, or a launcher replaces the trainers of a broken one."""
        return holder.process == request.process or bool(self._complete() and self.broken)

    def _complete(self) -> bool:
        return len(self._members) == self.world_size

    def _admit(self, request: JoinRequest, address: Address) -> None:
        self._members[request.rank] = request
        self._addresses[request.rank] = address
        self._on_join(request.rank, address)
        if self._complete():
            self._changed.notify()

    def _roster(self) -> Roster:
        ranks = range(self.world_size)
        if self._complete():
            return Roster(job=self.job, addresses=[self._addresses[rank] for rank in ranks])
        if self.broken:
            return Roster(fault=self.broken)
        return Roster(job=self.job, missing=[rank for rank in ranks if rank not in self._members])

    def _refusal(self, request: JoinRequest, holder: JoinRequest | None) -> Fault | None:
        for name, theirs, ours in [
            ("protocol version", request.protocol_version, PROTOCOL_VERSION),
            ("world size", request.world_size, self.world_size),
            ("having a token", request.has_token, self._has_token),
        ]:
            if theirs != ours:
                message = (
                    f"the ranks differ in {name}: {ours} on rank 0; {theirs} on rank "
                    f"{request.rank} ({request.process})"
                )
                return fault(message, [request.rank])
        if request.rank >= self.world_size:
            return fault(f"rank {request.rank} is outside the fleet", [request.rank])
        if holder:
            message = f"rank {request.rank} is claimed by {holder.process} and by {request.process}"
            if self._complete():
                message += "; a running fleet takes no new trainer, so restart them all"
            return fault(message, [request.rank])
        return None
