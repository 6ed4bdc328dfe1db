"""Finds out whether rank 0's name is known to the system, but not to gRPC's own resolver."""

import asyncio

import grpc

from fleetfeed.client.bootstrap.endpoint import Endpoint

_PROBE_SECONDS = 5


async def resolver_problem(endpoint: Endpoint, failure: str) -> str | None:
    """`failure` is what gRPC said of the last attempt."""
    if not _is_from_own_resolver(failure):
        return None
    try:
        lookup = asyncio.get_running_loop().getaddrinfo(*endpoint)
        await asyncio.wait_for(lookup, _PROBE_SECONDS)
    except (OSError, asyncio.TimeoutError):
        return None  # A name may appear late, as a pod's does.
    # It may also have appeared just now, so a new channel looks it up again.
    async with grpc.aio.insecure_channel(
        f"dns:///{endpoint}", [("grpc.enable_http_proxy", 0)]
    ) as channel:
        call = channel.unary_unary("/none/None")(b"", timeout=_PROBE_SECONDS)
        if not _is_from_own_resolver(await call.details()):
            return None
    return (
        f"the system resolves {endpoint.host}, but gRPC's own resolver does not: set "
        "GRPC_DNS_RESOLVER=native before the program starts, or give an IP address"
    )


def _is_from_own_resolver(failure: str) -> bool:
    return "errors resolving" in failure and "getaddrinfo" not in failure
