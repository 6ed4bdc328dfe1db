"""Who this trainer is, and the check that a message is meant for it."""

from typing import Any, TypeAlias

import grpc

from fleetfeed.proto.common_pb2 import Envelope
from fleetfeed.server.wire.condition import Condition

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


class Identity:
    def __init__(self, rank: int, world_size: int) -> None:
        self.rank, self.world_size = rank, world_size
        self.job = ""
        self._settled = Condition()

    def assume(self, job: str) -> None:
        self.job = job
        self._settled.notify()

    def envelope(self, recipient: int, call: int = 0, round: int = 0) -> Envelope:
        return Envelope(job=self.job, sender=self.rank, recipient=recipient, call=call, round=round)

    async def admit(self, envelope: Envelope, context: Context) -> None:
        # Rank 0 starts watching a trainer before its answer to Join has arrived.
        await self._settled.until(lambda: self.job)
        if (
            envelope.job != self.job
            or envelope.recipient != self.rank
            or envelope.sender >= self.world_size
        ):
            await context.abort(
                grpc.StatusCode.PERMISSION_DENIED, "the address now belongs to another job or rank"
            )
