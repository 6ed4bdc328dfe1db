"""Tries a trainer's TLS files in gRPC itself, which takes fewer kinds of key than Python does."""

import grpc

from fleetfeed.errors import ConfigError
from fleetfeed.server.wire.access import Access
from fleetfeed.server.wire.knock import knock

_TRIAL_SECONDS = 10
_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


async def require_usable_tls(access: Access) -> None:
    """Otherwise every handshake would fail, which looks like a peer that is not up yet."""
    if not await _reaches_itself(access) and await _reaches_itself(Access(None, None)):
        raise ConfigError(
            "gRPC cannot use tls_cert, tls_key and tls_ca, though they fit each other. Make them "
            "with RSA, P-256 or P-384 keys: it does not take Ed25519, Ed448, P-521 or RSA-PSS"
        )


async def _reaches_itself(access: Access) -> bool:
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])  # It has no methods.
    try:
        port = access.add_port(server, "127.0.0.1:0")
    except RuntimeError:
        return False
    await server.start()
    try:
        channel = access.open_channel(f"ipv4:127.0.0.1:{port}", _OPTIONS)
        return await knock(channel, _TRIAL_SECONDS) is None
    finally:
        await server.stop(None)
