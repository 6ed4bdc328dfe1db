"""Streaming one peer its rows, and resuming after a break."""

import asyncio
from contextlib import suppress

import grpc

from fleetfeed import _native
from fleetfeed.client.control.connection import Unreachable
from fleetfeed.client.control.node import Node
from fleetfeed.common import metrics
from fleetfeed.dataset.shuffle.exchange import SendPace
from fleetfeed.errors import FleetError
from fleetfeed.proto.peer_pb2 import Chunk, Receipt
from fleetfeed.server.data import chunks
from fleetfeed.server.wire.limits import MAX_CHUNK_BYTES


class Sender:
    def __init__(self, node: Node, attempt: int, recipient: int, size: int, pace: SendPace) -> None:
        self.recipient, self.size = recipient, size
        # Repeats after a break count towards neither.
        self.bytes_sent = self.messages_sent = 0
        self.in_progress = self.has_turn = False
        self._confirmed = 0
        self._node, self._pace = node, pace
        self._envelope = node.identity.envelope(recipient, attempt)
        self._interrupted = False

    async def send(self, outbox: _native.Outbox) -> None:
        connection, config = self._node.connection(self.recipient), self._node.config
        self.in_progress = True
        try:
            while self._confirmed < self.size:
                # Rank 0 reports a dead peer sooner than this, which leaves only a dead link.
                await connection.persist(lambda: self._advance(outbox), config.liveness_timeout)
        except Unreachable as error:
            raise FleetError(
                f"rank {config.rank} cannot deliver to rank {self.recipient} "
                f"({connection.endpoint}): {error}",
                ranks=[config.rank, self.recipient],
            ) from None
        self.in_progress = False

    async def _advance(self, outbox: _native.Outbox) -> None:
        """Returns only once more bytes are confirmed."""
        connection = self._node.connection(self.recipient)
        if self._interrupted:
            receipt = await connection.peer.GetReceipt(self._envelope, metadata=connection.metadata)
            if receipt.bytes > self._confirmed:
                self._confirmed = receipt.bytes
                return
        self._interrupted = True
        stream = connection.deliver(metadata=connection.metadata)
        try:
            # A failed write hides the cause, which awaiting the stream gives.
            with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
                await stream.write(Chunk(envelope=self._envelope).SerializeToString())
                await stream.initial_metadata()
                self.has_turn = True
                await self._write_chunks(stream, outbox)
                await stream.done_writing()
            receipt = await stream
        finally:
            stream.cancel()
        if receipt.bytes <= self._confirmed:
            raise Unreachable("it confirms none of the rows sent")
        self._confirmed = receipt.bytes

    async def _write_chunks(
        self, stream: "grpc.aio.StreamUnaryCall[bytes, Receipt]", outbox: _native.Outbox
    ) -> None:
        offset = self._confirmed
        packer = _native.Packer(outbox, self.recipient, offset)
        while rows := packer.pack(self._pace.rows_per_message, MAX_CHUNK_BYTES):
            await stream.write(chunks.encode(self._envelope, offset, rows))
            offset += len(rows)
            if offset > self.bytes_sent:
                metrics.add(sent_bytes=offset - self.bytes_sent)
                self.bytes_sent, self.messages_sent = offset, self.messages_sent + 1
            if self._pace.pause_seconds:
                await asyncio.sleep(self._pace.pause_seconds)
