"""Fetching a stream of rows from one peer by gRPC, and going on after a break."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import grpc

from fleetfeed import _native
from fleetfeed.client.control.connection import ChunkStream, Unreachable
from fleetfeed.client.control.node import Node
from fleetfeed.common import metrics
from fleetfeed.errors import FleetError
from fleetfeed.proto.peer_pb2 import Ask
from fleetfeed.server.data.chunks import Arrival
from fleetfeed.server.wire.lanes import Attempt


class Fetcher:
    def __init__(self, node: Node, attempt: Attempt, sender: int, place: int) -> None:
        self._node, self.sender = node, sender
        self._ask = Ask(envelope=node.identity.envelope(sender, *attempt), place=place)
        self.received = 0
        self.in_progress = False

    async def fetch_into(self, inbox: _native.Inbox) -> None:
        connection, config = self._node.connection(self.sender), self._node.config
        self.in_progress = True
        try:
            while self.in_progress:
                # Rank 0 reports a dead peer sooner than this, which leaves only a dead link.
                await connection.persist(lambda: self._advance(inbox), config.liveness_timeout)
        except Unreachable as error:
            raise FleetError(
                f"rank {config.rank} cannot fetch its rows from rank {self.sender} "
                f"({connection.endpoint}): {error}",
                ranks=[self.sender, config.rank],
            ) from None
        except _native.InvalidRows as error:
            raise refusal(config.rank, self.sender, error) from None

    async def _advance(self, inbox: _native.Inbox) -> None:
        """Returns only once more bytes have come, or all."""
        self._ask.offset = self.received
        try:
            with self._node.connection(self.sender).chunk_stream() as stream:
                # A failed write hides the cause, which reading gives.
                with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                    await stream.write(self._ask)
                # gRPC never frees the message of a cancelled read. Leaving this block cancels the
                # stream, which ends the read, and may put one last chunk into the abandoned inbox.
                await _uncancelled(self._read(stream, inbox))
        except grpc.aio.AioRpcError:
            if self.received == self._ask.offset:
                raise

    async def _read(self, stream: ChunkStream, inbox: _native.Inbox) -> None:
        while self.in_progress:
            self._accept(await stream.read(), inbox)

    def _accept(self, chunk: object, inbox: _native.Inbox) -> None:
        if not isinstance(chunk, Arrival):
            raise _passing("the stream ended early")
        if not (chunk.is_intact and chunk.heading.ask == self._ask):
            raise _passing("a chunk was damaged on the way")
        inbox.announce(self.sender, chunk.heading.rows, chunk.heading.bytes)
        inbox.accept(self.sender, chunk.offset, chunk.rows)
        received = inbox.received(self.sender)
        metrics.add(received_bytes=received - self.received)
        self.received, self.in_progress = received, received < chunk.heading.bytes


def refusal(rank: int, sender: int, error: _native.InvalidRows) -> FleetError:
    message = f"rank {rank} refused the rows of rank {sender}: {error}"
    return FleetError(message, ranks=[sender, rank])


async def _uncancelled(work: Coroutine[Any, Any, None]) -> None:
    """The work goes on if the caller is cancelled. `asyncio.shield` could then log its error."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())  # Marks it as seen.
    try:
        await asyncio.wait([task])
        task.result()
    finally:
        del task  # Its error refers to this frame, and the cycle would keep the inbox alive.


def _passing(problem: str) -> grpc.aio.AioRpcError:
    """An error after which the connection asks again."""
    nothing = grpc.aio.Metadata()
    return grpc.aio.AioRpcError(grpc.StatusCode.DATA_LOSS, nothing, nothing, problem, None)
