"""Streaming one peer its rows, and resuming after a break."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

import grpc

from fleetfeed import _native
from fleetfeed.client.control.connection import ChunkStream, Unreachable
from fleetfeed.client.control.node import Node
from fleetfeed.common import metrics
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.exchange import SendPace
from fleetfeed.errors import FleetError
from fleetfeed.proto.peer_pb2 import Chunk, Receipt
from fleetfeed.server.data import chunks
from fleetfeed.server.wire.lanes import Attempt
from fleetfeed.server.wire.limits import MAX_CHUNK_BYTES, MAX_SHORT_STREAMS_BYTES


class Sender:
    def __init__(
        self, node: Node, attempt: Attempt, recipient: int, dispatch: Dispatch, pace: SendPace
    ) -> None:
        self.recipient, self._outbox = recipient, dispatch.outbox
        rows, self.size = dispatch.outgoing[recipient]
        short_bytes = min(MAX_CHUNK_BYTES, MAX_SHORT_STREAMS_BYTES // node.config.world_size)
        self._is_short = rows <= pace.rows_per_message and self.size <= short_bytes
        # Repeats after a break count towards neither.
        self.bytes_sent = self.messages_sent = 0
        self.in_progress, self.has_turn = False, self._is_short
        self._confirmed = 0
        self._node, self._pace = node, pace
        self._envelope = node.identity.envelope(recipient, *attempt)

    async def send(self) -> None:
        connection, config = self._node.connection(self.recipient), self._node.config
        self.in_progress = True
        try:
            while self._confirmed < self.size:
                # Rank 0 reports a dead peer sooner than this, which leaves only a dead link.
                await connection.persist(self._advance, config.liveness_timeout)
        except Unreachable as error:
            raise FleetError(
                f"rank {config.rank} cannot deliver to rank {self.recipient} "
                f"({connection.endpoint}): {error}",
                ranks=[config.rank, self.recipient],
            ) from None
        self.in_progress = False

    async def _advance(self) -> None:
        """Returns only once more bytes are confirmed."""
        with self._node.connection(self.recipient).chunk_stream() as stream:
            confirmed = 0
            if not self._is_short:
                question = Chunk(envelope=self._envelope).SerializeToString()
                confirmed = await _receipt_after(stream.write(question), stream)
                self.has_turn = True
            if confirmed <= self._confirmed:
                confirmed = await _receipt_after(self._write_chunks(stream), stream)
            if confirmed <= self._confirmed:
                raise Unreachable("it confirms none of the rows sent")
            self._confirmed = confirmed

    async def _write_chunks(self, stream: ChunkStream) -> None:
        offset, rows = self._confirmed, self._pace.rows_per_message
        packer = _native.Packer(self._outbox, self.recipient, offset)
        for message, end in chunks.encode(packer, self._envelope, offset, rows, MAX_CHUNK_BYTES):
            await stream.write(message)
            if end > self.bytes_sent:
                metrics.add(sent_bytes=end - self.bytes_sent)
                self.bytes_sent, self.messages_sent = end, self.messages_sent + 1
            if self._pace.pause_seconds:
                await asyncio.sleep(self._pace.pause_seconds)


async def _receipt_after(writing: Awaitable[None], stream: ChunkStream) -> int:
    # A failed write hides the cause, which reading gives.
    with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
        await writing
    receipt = await stream.read()
    return receipt.bytes if isinstance(receipt, Receipt) else 0
