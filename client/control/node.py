"""One trainer's server, channels and watch on the others. It lives on the background loop."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import grpc

from fleetfeed.client.bootstrap.config import Config
from fleetfeed.client.bootstrap.endpoint import Endpoint
from fleetfeed.client.control import joining
from fleetfeed.client.control.connection import Connection, Unreachable
from fleetfeed.client.control.neighbourhood import Neighbourhood
from fleetfeed.client.control.remote_ledger import RemoteLedger, lost
from fleetfeed.proto.common_pb2 import Fault
from fleetfeed.proto.coordinator_pb2 import Address
from fleetfeed.server.control.coordinator import CoordinatorService
from fleetfeed.server.control.ledger import Ledger
from fleetfeed.server.data.handover import HandoverService
from fleetfeed.server.data.peer import PeerService
from fleetfeed.server.data.supplies import Supplies
from fleetfeed.server.listener import listen
from fleetfeed.server.wire.access import Access
from fleetfeed.server.wire.health import HealthService
from fleetfeed.server.wire.identity import Identity
from fleetfeed.server.wire.local import Claims

# For the answers already given to leave a stopping server.
_FLUSH_SECONDS = 0.3


class Node:
    ledger: Ledger | RemoteLedger

    def __init__(self, config: Config) -> None:
        self.config = config
        self.identity = Identity(config.rank, config.world_size)
        self.supplies = Supplies()
        self.peer = PeerService(self.identity, self.supplies)
        self.claims = Claims(self.identity, config.token)
        self.handover = HandoverService(self.claims, self.supplies)
        self.neighbourhood = Neighbourhood({})
        self._health = HealthService()
        self.access = Access(config.token, config.tls)
        if config.token and config.encrypts_by_token:
            self.access = Access.encrypted_by(config.token)
        self._coordinator: CoordinatorService | None = None
        self._server: grpc.aio.Server | None = None
        self._endpoints = {0: config.coordinator}
        self._connections: dict[int, Connection] = {}
        self._watches: list[asyncio.Task[None]] = []

    async def listen(self) -> int:
        """Returns the port."""
        config = self.config
        if config.rank == 0:
            has_token = bool(config.token)
            self._coordinator = CoordinatorService(self.identity, has_token, self._on_member)
            self.ledger = self._coordinator.ledger
        else:
            self.ledger = RemoteLedger(self.connection(0), config.reconnect_seconds)
        addresses, services = config.addresses_to_bind, (self.peer, self._coordinator, self._health)
        self._server, port = await listen(addresses, self.access, config.rank, *services)
        self.handover.start()
        return port

    async def join(self, port: int) -> None:
        if isinstance(self.ledger, RemoteLedger):
            membership = joining.RemoteMembership(self.connection(0), self.ledger, self.config)
            ask: joining.AskToJoin = membership.ask
        elif self._coordinator:
            ask = self._coordinator.membership.join
        roster = await joining.join(self.config, port, self.handover.socket_name, ask, self._on_job)
        for rank, announced in enumerate(roster.addresses):
            self._endpoints.setdefault(rank, self._endpoint_of(announced))
        if self.handover.socket_name:
            names = {rank: each.handover_socket for rank, each in enumerate(roster.addresses)}
            del names[self.config.rank]
            self.neighbourhood = Neighbourhood(names)
        self._health.note_joined()

    def connection(self, rank: int) -> Connection:
        if rank not in self._connections:
            self._connections[rank] = Connection(self._endpoints[rank], self.config, self.access)
        return self._connections[rank]

    async def leave(self, cause: Fault) -> None:
        """Says why. On rank 0, returns once the others have had their last answers."""
        self._health.note_broken()
        if self._coordinator and self._server:
            self._coordinator.leave(0, cause)
            # If another rank went first, that is what the rest need to hear.
            self.peer.say_farewell(self._coordinator.membership.broken or cause)
            await self._coordinator.membership.wait_until_all_left()
        elif self._watches:
            self.peer.say_farewell(cause)
            if not self._watches[0].done():
                await self.peer.wait_until_watched(self.config.reconnect_seconds)

    async def stop(self) -> None:
        for watch in self._watches:
            watch.cancel()
        self.supplies.withdraw_all()
        await self.handover.stop()
        if self._server:
            await self._server.stop(_FLUSH_SECONDS)
        for connection in self._connections.values():
            await connection.channel.close(None)

    def _endpoint_of(self, address: Address) -> Endpoint:
        return Endpoint(address.host or self.config.coordinator.host, address.port)

    def _on_job(self, job: str) -> None:
        self.identity.assume(job)
        if isinstance(self.ledger, RemoteLedger):
            self._start(self._watch_rank_0(self.ledger))

    def _on_member(self, rank: int, address: Address) -> None:
        if rank != 0 and self._coordinator:
            self._endpoints[rank] = self._endpoint_of(address)
            self._start(self._watch_member(rank, self._coordinator))

    def _start(self, watch: Coroutine[Any, Any, None]) -> None:
        self._watches.append(asyncio.create_task(watch))

    async def _watch_member(self, rank: int, coordinator: CoordinatorService) -> None:
        coordinator.leave(rank, await self._departure_of(rank))

    async def _watch_rank_0(self, ledger: RemoteLedger) -> None:
        cause = await self._departure_of(0)
        await ledger.wind_down(cause)
        self.peer.say_farewell(cause)  # A closing rank 0 waits for this.

    async def _departure_of(self, rank: int) -> Fault:
        connection = self.connection(rank)
        try:
            await connection.connect(self.config.liveness_timeout)
            farewell: Fault = await connection.ask(
                connection.peer.Watch, self.identity.envelope(rank), self.config.reconnect_seconds
            )
        except Unreachable as error:
            farewell = lost(rank, connection, error)
        self._health.note_broken()
        return farewell
