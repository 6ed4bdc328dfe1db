"""Finds out whether rank 0's name is known to the system, but not to gRPC's own resolver."""

import asyncio

import grpc

from fleetfeed.client.bootstrap.endpoint import Endpoint
from fleetfeed.server.wire.knock import knock

_PROBE_SECONDS = 5
_LOOKUP_FAILURES = ("errors resolving", "DNS resolution failed")  # By gRPC's version.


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
    channel = grpc.aio.insecure_channel(f"dns:///{endpoint}", [("grpc.enable_http_proxy", 0)])
    if not _is_from_own_resolver(await knock(channel, _PROBE_SECONDS) or ""):
        return None
    return (
        f"the system resolves {endpoint.host}, but gRPC's own resolver does not: set "
        "GRPC_DNS_RESOLVER=native before the program starts, or give an IP address"
    )


def _is_from_own_resolver(failure: str) -> bool:
    return any(words in failure for words in _LOOKUP_FAILURES) and "getaddrinfo" not in failure
