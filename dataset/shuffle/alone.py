"""A fleet of one: the same protocol, with no socket and no copy of a row."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from fleetfeed.common.background import Background
from fleetfeed.dataset.shuffle import syncs
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.exchange import Exchange, Peers, Received, SendPace, T
from fleetfeed.dataset.shuffle.plan import Tallies
from fleetfeed.errors import FleetError
from fleetfeed.proto.common_pb2 import Fault
from fleetfeed.proto.coordinator_pb2 import Contribution, Ending, SyncResult


class _AloneExchange(Exchange):
    rank, world_size, name = 0, 1, ""
    _has_voted = _is_withdrawn = False

    def withdraw(self) -> None:
        self._is_withdrawn = True

    def sync(self, contribution: Contribution) -> SyncResult:
        if self._is_withdrawn:
            raise FleetError("the shuffle was given up", ranks=[0])
        self._has_voted = contribution.HasField("vote")
        return syncs.complete([contribution])[0]

    def transfer(self, dispatch: Dispatch, incoming: Tallies, pace: SendPace) -> Received:
        return Received(dispatch.store)

    def abort(self, error: BaseException) -> Ending:
        return Ending(fault=None if self._has_voted else Fault())


class _Alone(Peers):
    """Pass `fleet=ff.ALONE` for this trainer only, even if the process is one of several.

    Examples:
        >>> side_table = ff.read("clicks.txt", slots, fleet=ff.ALONE, data_format="multislot")
        >>> side_table.get_memory_data_size()
        5
    """

    rank, world_size = 0, 1

    def __repr__(self) -> str:
        return "fleetfeed.ALONE"

    def __reduce__(self) -> str:
        return "ALONE"

    def _peers(self) -> Peers:
        return self

    def call(self, operation: str) -> AbstractContextManager[Exchange]:
        return nullcontext(_AloneExchange())

    def prepare(self, work: Callable[[Exchange], T]) -> Background[T]:
        exchange = _AloneExchange()
        return Background("the prepared shuffle", lambda: work(exchange), exchange.withdraw)


ALONE = _Alone()
