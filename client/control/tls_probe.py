"""Finds out whether TLS is why rank 0 cannot be reached: gRPC only sees a closed socket."""

import asyncio
import ssl

from fleetfeed.client.bootstrap.config import Config

_PROBE_SECONDS = 2


async def tls_problem(config: Config) -> str | None:
    """What the server at the coordinator address does wrong, if that is certain."""
    try:
        return await asyncio.wait_for(_probe(config), _PROBE_SECONDS)
    except (OSError, asyncio.TimeoutError):
        return None  # It may not be up yet, behind a proxy that accepts connections for it.


async def _probe(config: Config) -> str | None:
    tls = config.tls
    try:
        reader, writer = await asyncio.open_connection(
            *config.coordinator,
            ssl=tls.client_context if tls else _trusting_context(),
            server_hostname=tls.name if tls else "",
        )
    except ssl.SSLCertVerificationError as error:
        return f"the certificate of rank 0 is not trusted here: {error.verify_message}"
    except ssl.SSLError as error:
        if tls and error.reason == "WRONG_VERSION_NUMBER":
            return "rank 0 does not use TLS, and this trainer does"
        raise
    try:
        if tls is None:
            return "rank 0 uses TLS, and this trainer does not: set tls_cert, tls_key and tls_ca"
        # A caller's certificate is judged after the handshake. If it passes, HTTP/2 begins.
        if await reader.read(1):
            return None
    except OSError:
        pass
    finally:
        writer.transport.abort()
    return "rank 0 refuses this trainer's certificate: its tls_ca does not vouch for it"


def _trusting_context() -> ssl.SSLContext:
    """Only to see whether a handshake is answered; nothing is sent through it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    return context
