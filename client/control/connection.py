"""The channel to one other trainer, and the one place where RPCs are retried."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import grpc

from fleetfeed.client.bootstrap.config import Config
from fleetfeed.client.bootstrap.endpoint import Endpoint
from fleetfeed.proto.peer_pb2 import Ask
from fleetfeed.proto.peer_pb2_grpc import PeerStub
from fleetfeed.server.data import chunks, peer
from fleetfeed.server.wire.access import Access
from fleetfeed.server.wire.limits import MAX_MESSAGE_BYTES

T = TypeVar("T")
ChunkStream: TypeAlias = "grpc.aio.StreamStreamCall[Ask, chunks.Arrival]"

RETRY_SECONDS = 0.05
# An RPC that lasted this long shows that the peer was there, and the break is a new one.
_HEALTHY_SECONDS = 1.0
# A reset connection shows up as any of the first four.
PASSING_CODES = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.DATA_LOSS,
    grpc.StatusCode.ABORTED,
}


class Unreachable(Exception):
    """The peer is gone, frozen, cut off, or refuses this trainer."""


class Connection:
    def __init__(self, endpoint: Endpoint, config: Config, access: Access) -> None:
        self.endpoint = endpoint
        self.channel = access.open_channel(f"dns:///{endpoint}", _options(config))
        self.metadata = access.metadata
        self.peer = PeerStub(self.channel)
        # Unlike the stub's, it reads the rows of a chunk where they lie.
        self._fetch: grpc.aio.StreamStreamMultiCallable[Ask, chunks.Arrival] = (
            self.channel.stream_stream(
                f"/{peer.SERVICE}/Fetch", Ask.SerializeToString, chunks.decode
            )
        )
        self._idle_streams: list[ChunkStream] = []

    @contextmanager
    def chunk_stream(self) -> Iterator[ChunkStream]:
        """A call of Fetch. Unless the block raises, it stays open for the next shuffle."""
        self._idle_streams = [each for each in self._idle_streams if not each.done()]
        idle = self._idle_streams
        stream = idle.pop() if idle else self._fetch(metadata=self.metadata)
        try:
            yield stream
        except BaseException:
            stream.cancel()
            raise
        self._idle_streams.append(stream)

    async def ask(self, method: Callable[..., Awaitable[T]], request: object, patience: float) -> T:
        return await self.persist(lambda: method(request, metadata=self.metadata), patience)

    async def persist(self, attempt: Callable[[], Awaitable[T]], patience: float) -> T:
        """Repeats the attempt until it succeeds, or has been failing for `patience` seconds."""
        # Sleeps are counted, not the clock: a pause of this process is not the peer's fault.
        sleeps, details = 0, None
        while True:
            started = time.monotonic()
            try:
                return await attempt()
            except grpc.aio.AioRpcError as error:
                code = error.code()
                # A write that races with a refusal hides its cause behind INTERNAL.
                if code != grpc.StatusCode.INTERNAL or details is None:
                    details = error.details()
            if code not in PASSING_CODES:
                raise Unreachable(details)
            if time.monotonic() - started > _HEALTHY_SECONDS:
                sleeps = 0
            while True:
                sleeps += 1
                if sleeps * RETRY_SECONDS > patience:
                    raise Unreachable(details)
                await asyncio.sleep(RETRY_SECONDS)
                if self.channel.get_state(try_to_connect=True) == grpc.ChannelConnectivity.READY:
                    break

    async def connect(self, patience: float) -> None:
        """The first connection, which on a crowded machine may take longer than a reconnection."""
        for _ in range(int(patience / RETRY_SECONDS)):
            state = self.channel.get_state(try_to_connect=True)
            if state not in (grpc.ChannelConnectivity.IDLE, grpc.ChannelConnectivity.CONNECTING):
                return
            await asyncio.sleep(RETRY_SECONDS)
        raise Unreachable("no answer to a new connection")


def _options(config: Config) -> list[tuple[str, Any]]:
    # A frozen peer is found after at most a ping's period, its timeout, and the reconnect time.
    liveness_ms = min(int(config.liveness_timeout * 1000), 2**31 - 1)
    return [
        ("grpc.keepalive_time_ms", liveness_ms // 8),
        ("grpc.keepalive_timeout_ms", liveness_ms // 2),
        ("grpc.http2.ping_timeout_ms", liveness_ms // 2),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
        ("grpc.dns_min_time_between_resolutions_ms", 1000),
        ("grpc.service_config_disable_resolution", 1),
        ("grpc.enable_http_proxy", 0),  # Otherwise even loopback goes to $http_proxy.
        ("grpc.enable_retries", 0),  # gRPC's own would keep a copy of what it sends.
        ("grpc.use_local_subchannel_pool", 1),
    ]
