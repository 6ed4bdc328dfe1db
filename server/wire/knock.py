"""Finding out whether a channel can connect, and if not, why."""

import grpc


async def knock(channel: grpc.aio.Channel, timeout: float) -> str | None:
    """Calls a method that nobody has, and closes the channel. Returns why it did not connect."""
    async with channel:
        method: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/none/None")
        call = method(b"", timeout=timeout)
        return await call.details() if await call.code() == grpc.StatusCode.UNAVAILABLE else None
