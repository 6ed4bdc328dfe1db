"""Rank 0's ledger of collective calls, as another rank reaches it."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from fleetfeed.client.control.connection import Connection, Unreachable
from fleetfeed.proto.common_pb2 import Envelope, Fault
from fleetfeed.proto.coordinator_pb2 import AbortRequest, Contribution, Ending, Ranks, SyncResult
from fleetfeed.proto.coordinator_pb2_grpc import CoordinatorStub
from fleetfeed.server.wire.condition import Condition
from fleetfeed.server.wire.faults import error_of, fault

T = TypeVar("T")


def lost(rank: int, connection: Connection, error: Unreachable) -> Fault:
    return fault(f"rank {rank} ({connection.endpoint}) is dead, frozen or cut off: {error}", [rank])


class RemoteLedger:
    """Has the methods of `Ledger`. They raise FleetError once rank 0 is gone."""

    def __init__(self, connection: Connection, patience: float) -> None:
        self._connection, self._patience = connection, patience
        self._stub = CoordinatorStub(connection.channel)
        self.gone: Fault | None = None
        self._in_flight = 0
        self._changed = Condition()

    async def wind_down(self, cause: Fault) -> None:
        """Starts nothing more, and waits for the answers that a closing rank 0 still gives."""
        self.gone = self.gone or cause
        await self._changed.until(lambda: self._in_flight == 0)

    async def contribute(self, request: Contribution) -> SyncResult:
        return await self._ask(self._stub.Contribute, request, SyncResult)

    async def abort(self, request: AbortRequest) -> Ending:
        return await self._ask(self._stub.Abort, request, Ending)

    async def await_ending(self, envelope: Envelope) -> Ending:
        return await self._ask(self._stub.AwaitEnding, envelope, Ending)

    async def list_absent(self, envelope: Envelope) -> Ranks:
        return await self._ask(self._stub.ListAbsent, envelope, Ranks)

    # The stubs have no types, so the caller states the answer's.
    async def _ask(
        self, method: Callable[..., Awaitable[T]], request: object, answer_type: type[T]
    ) -> T:
        if self.gone is None:
            self._in_flight += 1
            try:
                return await self._connection.ask(method, request, self._patience)
            except Unreachable as error:
                self.gone = self.gone or lost(0, self._connection, error)
            finally:
                self._in_flight -= 1
                self._changed.notify()
        raise error_of(self.gone)
