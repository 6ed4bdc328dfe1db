"""Asking rank 0 for a place in the fleet until every rank has one."""

import asyncio
import os
import secrets
import socket
from collections.abc import Awaitable, Callable

import grpc

from fleetfeed.client.config import Config
from fleetfeed.client.connection import PASSING_CODES, RETRY_SECONDS, Connection
from fleetfeed.client.waiting import Wait
from fleetfeed.errors import FleetError
from fleetfeed.proto.coordinator_pb2 import JoinRequest, Roster
from fleetfeed.proto.coordinator_pb2_grpc import CoordinatorStub
from fleetfeed.server import limits
from fleetfeed.server.faults import error_of, name_ranks, printable

# Asks once. A string says why there is no answer yet.
AskToJoin = Callable[[JoinRequest], Awaitable[Roster | str]]

_ASK_SECONDS = 5
_TLS_SYMPTOMS = ("handshake", "certificate", "hostname verification", "peer name", "ssl_error")


async def join(config: Config, port: int, ask: AskToJoin, on_job: Callable[[str], None]) -> Roster:
    """Returns the full roster. `on_job` is called once this trainer is registered."""
    request = JoinRequest(
        protocol_version=limits.PROTOCOL_VERSION,
        rank=config.rank,
        world_size=config.world_size,
        nonce=secrets.token_hex(16),
        process=printable(f"process {os.getpid()} on {socket.gethostname()}"),
        port=port,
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
            awaited = name_ranks(missing)
        if wait.expired:
            raise FleetError(
                f"gave up after the join_timeout of {config.join_timeout:g} s, still waiting for "
                + awaited,
                ranks=missing,
            )
        if wait.report_due:
            wait.report(awaited)


def ask_remotely(connection: Connection, config: Config) -> AskToJoin:
    stub = CoordinatorStub(connection.channel)

    async def ask(request: JoinRequest) -> Roster | str:
        # Without wait_for_ready, which would hide every cause behind a timeout.
        try:
            roster: Roster = await stub.Join(
                request,
                metadata=connection.metadata,
                timeout=min(_ASK_SECONDS, config.join_timeout),
            )
        except grpc.aio.AioRpcError as error:
            code, details = error.code(), error.details() or ""
        else:
            return roster if roster.job or roster.HasField("fault") else "its last fleet is closing"
        if config.tls and any(symptom in details.lower() for symptom in _TLS_SYMPTOMS):
            raise FleetError(
                f"TLS with rank 0 at {config.coordinator} failed: its certificate is wrong for "
                f"this trainer's tls_ca or tls_name, or it does not use TLS ({details})",
                ranks=[0, config.rank],
            )
        if code not in (*PASSING_CODES, grpc.StatusCode.DEADLINE_EXCEEDED):
            raise FleetError(
                f"the server at {config.coordinator} refused rank {config.rank}: {details}",
                ranks=[config.rank],
            )
        return details

    return ask
