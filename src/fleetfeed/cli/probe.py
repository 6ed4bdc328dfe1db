"""Asking a trainer how it is."""

import asyncio

from fleetfeed.client.bootstrap import config
from fleetfeed.client.bootstrap.endpoint import parse_endpoint
from fleetfeed.errors import FleetError
from fleetfeed.proto.health_pb2 import Answer, Question
from fleetfeed.server.wire import health
from fleetfeed.server.wire.access import Access

import grpc  # isort: skip - the server package must first set gRPC's variables.

_PROBE_SECONDS = 5


def require_healthy(address: str, service: str) -> None:
    """With TLS as the FLEETFEED_* variables have it."""
    endpoint = parse_endpoint("the address", address)
    given = config.variables_given("tls_cert", "tls_key", "tls_ca", "tls_name", "coordinator")
    named = parse_endpoint("coordinator", given.get("coordinator", address))
    access = Access(None, config.resolve_tls(given, named.host))

    async def ask() -> Answer:
        options = [("grpc.enable_http_proxy", 0)]
        async with access.open_channel(f"dns:///{endpoint}", options) as channel:
            check = channel.unary_unary(
                f"/{health.SERVICE}/Check", Question.SerializeToString, Answer.FromString
            )
            answer: Answer = await check(Question(service=service), timeout=_PROBE_SECONDS)
            return answer

    try:
        status = asyncio.run(ask()).status
    except grpc.aio.AioRpcError as error:
        raise FleetError(f"{endpoint} does not answer: {error.details()}") from None
    if status != Answer.SERVING:
        raise FleetError(f"{endpoint} is {Answer.Status.Name(status)}")
