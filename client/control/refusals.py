"""Telling a rank 0 that will never let this trainer in from one that is not up yet."""

import asyncio
import re
import ssl
import time

import grpc

from fleetfeed.client.bootstrap.config import Config
from fleetfeed.client.control.connection import PASSING_CODES

_HUNG_UP = re.compile("Socket closed|Connection reset|Broken pipe")
_NO_SUCH_NAME = re.compile("errors resolving|DNS resolution failed")
_LOOK_SECONDS = 1  # Longer than gRPC waits before it dials again.
_SAME_SETTINGS = (
    "give every trainer the same version of fleetfeed, token, tls_ca and insecure, and a "
    "coordinator that is a loopback address on all of them or on none"
)


def described(error: grpc.aio.AioRpcError) -> str:
    details = error.details() or error.code().name
    if _NO_SUCH_NAME.search(details) and "getaddrinfo" not in details:
        details += "; if the system knows the name, set GRPC_DNS_RESOLVER=native"
    return details


class Refusals:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._next_look, self._was_up = 0.0, False

    async def cause_of(self, error: grpc.aio.AioRpcError) -> str | None:
        """None if asking again may help."""
        details = described(error)
        if error.code() not in (*PASSING_CODES, grpc.StatusCode.DEADLINE_EXCEEDED):
            return details
        words = details.lower().replace("_", " ")  # BoringSSL and OpenSSL spell them differently.
        if "wrong version number" in words:
            return f"rank 0 does not use TLS, and this trainer does: {_SAME_SETTINGS}"
        if "tsi protocol failure" in words:
            if self._config.tls:
                return f"the certificate of rank 0 is not trusted here: {details}"
            if "signature failure" in words:
                return "the token is wrong; every trainer needs the same FLEETFEED_TOKEN"
            return f"the token is wrong, or rank 0 has certificates of its own: {details}"
        if not await self._is_turned_away(details):
            return None
        if self._config.tls:
            return "rank 0 refuses this trainer's certificate: its tls_ca does not vouch for it"
        return f"rank 0 uses TLS, and this trainer does not: {_SAME_SETTINGS}"

    async def _is_turned_away(self, details: str) -> bool:
        """A TLS server hangs up without a word, and so does a proxy whose rank 0 is not up yet.

        It counts only if rank 0 was seen to be up both before the failure and after it.
        """
        if not _HUNG_UP.search(details):
            self._was_up = False
            return False
        if time.monotonic() < self._next_look:
            return False
        was_up, self._was_up = self._was_up, await self._shows_a_certificate()
        self._next_look = time.monotonic() + _LOOK_SECONDS
        return was_up and self._was_up

    async def _shows_a_certificate(self) -> bool:
        trusts_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        dialling = asyncio.open_connection(*self._config.coordinator, ssl=trusts_nobody)
        try:
            await asyncio.wait_for(dialling, _LOOK_SECONDS)
        except (OSError, asyncio.TimeoutError) as error:
            return isinstance(error, ssl.SSLCertVerificationError)
        return False
