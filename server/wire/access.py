"""Who may talk to a trainer: the token and TLS, for its server and its channels alike."""

import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import grpc

from fleetfeed.server.wire import health
from fleetfeed.server.wire.identity import Context
from fleetfeed.server.wire.tls import Tls

_TOKEN_KEY = "fleetfeed-token-bin"


@dataclass(frozen=True)
class Access:
    token: str | None = field(repr=False)
    tls: Tls | None

    @classmethod
    def encrypted_by(cls, token: str) -> "Access":
        from fleetfeed.server.wire import authority  # Loopback spares itself the import.

        return cls(token, authority.tls_from(token_bytes(token)))

    @property
    def metadata(self) -> tuple[tuple[str, bytes], ...]:
        return ((_TOKEN_KEY, token_bytes(self.token)),) if self.token else ()

    def interceptors(self) -> list[grpc.aio.ServerInterceptor]:
        return [_TokenCheck(token_bytes(self.token))] if self.token else []

    def add_port(self, server: grpc.aio.Server, address: str) -> int:
        if self.tls is None:
            return server.add_insecure_port(address)
        credentials = grpc.ssl_server_credentials(
            [(self.tls.key, self.tls.certificate)],
            root_certificates=self.tls.authority if self.tls.mutual else None,
            require_client_auth=self.tls.mutual,
        )
        return server.add_secure_port(address, credentials)

    def open_channel(self, target: str, options: list[tuple[str, Any]]) -> grpc.aio.Channel:
        if self.tls is None:
            return grpc.aio.insecure_channel(target, options)
        credentials = grpc.ssl_channel_credentials(
            self.tls.authority, self.tls.key, self.tls.certificate
        )
        # Peers are dialled by IP address, which their certificates cannot be expected to list.
        return grpc.aio.secure_channel(
            target, credentials, [*options, ("grpc.default_authority", self.tls.authority_name)]
        )


def token_bytes(token: str) -> bytes:
    return token.encode(errors="surrogateescape")


class _TokenCheck(grpc.aio.ServerInterceptor):
    """Guards every method but those of health, before any of its messages is read."""

    def __init__(self, token: bytes) -> None:
        self._token = token

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        offered = dict(handler_call_details.invocation_metadata or ()).get(_TOKEN_KEY)
        is_member = isinstance(offered, bytes) and hmac.compare_digest(offered, self._token)
        if is_member or handler_call_details.method.startswith(f"/{health.SERVICE}/"):
            return await continuation(handler_call_details)
        return grpc.stream_stream_rpc_method_handler(_deny)


async def _deny(requests: object, context: Context) -> None:
    await context.abort(
        grpc.StatusCode.UNAUTHENTICATED,
        "the token is missing or wrong; every trainer needs the same FLEETFEED_TOKEN",
    )
