"""A trainer's gRPC server."""

from collections.abc import Sequence
from contextlib import suppress

import grpc

from fleetfeed.errors import FleetError
from fleetfeed.proto.coordinator_pb2_grpc import add_CoordinatorServicer_to_server
from fleetfeed.server.control.coordinator import CoordinatorService
from fleetfeed.server.data.peer import PeerService
from fleetfeed.server.wire.access import Access
from fleetfeed.server.wire.health import HealthService
from fleetfeed.server.wire.limits import MAX_MESSAGE_BYTES

_OPTIONS = [
    # By default two jobs could bind one port, and each would get some of its connections.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Pings are how peers tell that this trainer lives, so they are never too many.
    ("grpc.http2.max_ping_strikes", 0),
    # By default, calls are cancelled once a thousand wait, or one waits 30 s, for a busy Python.
    ("grpc.server.max_pending_requests", 1 << 20),
    ("grpc.server.max_pending_requests_hard_limit", 1 << 20),
    ("grpc.server_max_unrequested_time_in_server", 24 * 3600),
]


async def listen(
    addresses: Sequence[str],
    access: Access,
    rank: int,
    peer: PeerService,
    coordinator: CoordinatorService | None,
    health: HealthService,
) -> tuple[grpc.aio.Server, int]:
    """Returns the running server and its port: that of the first address that is free."""
    server = grpc.aio.server(interceptors=access.interceptors(), options=_OPTIONS)
    if coordinator:
        add_CoordinatorServicer_to_server(coordinator, server)
    server.add_generic_rpc_handlers([peer.handler(), health.handler()])
    for address in addresses:
        with suppress(RuntimeError):
            port = access.add_port(server, address)
            break
    else:
        tried = " to ".join(dict.fromkeys([addresses[0], addresses[-1]]))
        raise FleetError(
            f"rank {rank} cannot listen on {tried}: the port is taken, perhaps by another job or "
            "a second rank 0, or the address is not this machine's",
            ranks=[rank],
        )
    await server.start()
    return server, port
