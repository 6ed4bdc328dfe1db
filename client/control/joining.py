"""Registering with rank 0, and waiting until every rank has."""

import asyncio
import os
import secrets
import socket
from collections.abc import Awaitable, Callable

import grpc

from fleetfeed.client.bootstrap.config import Config
from fleetfeed.client.control.connection import RETRY_SECONDS, Connection
from fleetfeed.client.control.refusals import Refusals, described
from fleetfeed.client.control.remote_ledger import RemoteLedger
from fleetfeed.client.waiting import Wait
from fleetfeed.common.messages import name_ranks, printable
from fleetfeed.errors import FleetError
from fleetfeed.proto.coordinator_pb2 import JoinRequest, Roster
from fleetfeed.proto.coordinator_pb2_grpc import CoordinatorStub
from fleetfeed.server.wire import limits
from fleetfeed.server.wire.faults import error_of

# Asks once. A string says why there is no answer yet.
AskToJoin = Callable[[JoinRequest], Awaitable[Roster | str]]

_ASK_SECONDS = 5


async def join(
    config: Config, port: int, handover_socket: str, ask: AskToJoin, on_job: Callable[[str], None]
) -> Roster:
    """Returns the full roster. `on_job` is called once this trainer is registered."""
    request = JoinRequest(
        protocol_version=limits.PROTOCOL_VERSION,
        rank=config.rank,
        world_size=config.world_size,
        nonce=secrets.token_hex(16),
        process=printable(f"process {os.getpid()} on {socket.gethostname()}"),
        host=config.announced_host,
        port=config.announced_port(port),
        has_token=bool(config.token),
        handover_socket=handover_socket,
    )
    wait = Wait(config.rank, "init", config.join_timeout)
    job, missing = "", [0]
    while True:
        answer = await ask(request)
        if isinstance(answer, str):
            awaited = f"rank 0 at {config.coordinator} ({answer})"
            missing = [0]
            await asyncio.sleep(RETRY_SECONDS)
        elif answer.HasField("fault"):
            raise error_of(answer.fault)
        else:
            if not job:
                on_job(job := answer.job)
            if answer.job != job:
                raise FleetError("rank 0 was restarted while the fleet was forming", ranks=[0])
            if answer.addresses:
                return answer
            missing = list(answer.missing)
            awaited = name_ranks(missing) + (config.rendezvous.advice if config.rendezvous else "")
        wait.go_on_joining(awaited, missing)


class RemoteMembership:
    """Rank 0's `Membership`, as another rank reaches it."""

    def __init__(self, connection: Connection, ledger: RemoteLedger, config: Config) -> None:
        self._connection, self._ledger, self._config = connection, ledger, config
        self._stub = CoordinatorStub(connection.channel)
        self._refusals = Refusals(config)

    async def ask(self, request: JoinRequest) -> Roster | str:
        try:
            # Without wait_for_ready, which would hide every cause behind a timeout.
            roster: Roster = await self._stub.Join(
                request,
                metadata=self._connection.metadata,
                timeout=min(_ASK_SECONDS, self._config.join_timeout),
            )
        except grpc.aio.AioRpcError as error:
            if self._ledger.gone:
                return Roster(fault=self._ledger.gone)
            if cause := await self._refusals.cause_of(error):
                rank, address = self._config.rank, self._config.coordinator
                message = f"rank {rank} cannot join at {address}: {cause}"
                raise FleetError(message, ranks=[rank]) from None
            return described(error)
        return roster if roster.job or roster.HasField("fault") else "its last fleet is closing"
