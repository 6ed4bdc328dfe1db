"""Asking a trainer how it is."""

import asyncio
from collections.abc import Iterator

from fleetfeed.client.bootstrap import config
from fleetfeed.client.bootstrap.endpoint import Endpoint, parse_endpoint
from fleetfeed.errors import FleetError
from fleetfeed.proto.health_pb2 import Answer, Question
from fleetfeed.server.wire import health
from fleetfeed.server.wire.access import Access

import grpc  # isort: skip - the server package must first set gRPC's variables.

_PROBE_SECONDS = 5
_OPTIONS = [("grpc.enable_http_proxy", 0)]


def require_healthy(address: str, service: str) -> None:
    endpoint = parse_endpoint("the address", address)
    if (status := asyncio.run(_status(endpoint, service))) != Answer.SERVING:
        raise FleetError(f"{endpoint} is {Answer.Status.Name(status)}")


async def _status(endpoint: Endpoint, service: str) -> "Answer.Status":
    for access in _ways_in(endpoint):
        try:
            return (await _ask(endpoint, access, service)).status
        except grpc.aio.AioRpcError as error:
            failure = f"{endpoint} does not answer: {error.details()}"
            if error.code() != grpc.StatusCode.UNAVAILABLE or "Connection refused" in failure:
                raise FleetError(failure) from None
    raise FleetError(
        f"{failure}. A trainer that encrypts answers only a probe that has its FLEETFEED_TOKEN, or "
        "its FLEETFEED_TLS_* variables"
    )


def _ways_in(endpoint: Endpoint) -> Iterator[Access]:
    """As the FLEETFEED_* variables have it. A token encrypts only beyond loopback."""
    given = config.variables_given("tls_cert", "tls_key", "tls_ca", "tls_name", "coordinator")
    named = parse_endpoint("coordinator", given.get("coordinator", str(endpoint)))
    tls = config.resolve_tls(given, named.host)
    yield Access(None, tls)
    if not tls and (token := config.resolve_token(config.variables_given("token"))):
        yield Access.encrypted_by(token)


async def _ask(endpoint: Endpoint, access: Access, service: str) -> Answer:
    """It sends no token."""
    async with access.open_channel(f"dns:///{endpoint}", _OPTIONS) as channel:
        check = channel.unary_unary(
            f"/{health.SERVICE}/Check", Question.SerializeToString, Answer.FromString
        )
        answer: Answer = await check(Question(service=service), timeout=_PROBE_SECONDS)
        return answer
