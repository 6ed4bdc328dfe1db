"""Rank 0's record of collective calls. Each ends once, and every rank is told the same ending."""

from fleetfeed.common.messages import describe, name_ranks
from fleetfeed.errors import FleetError, FleetFeedError
from fleetfeed.proto.common_pb2 import Envelope, Fault
from fleetfeed.proto.coordinator_pb2 import AbortRequest, Contribution, Ending, Ranks, SyncResult
from fleetfeed.server.control import syncs
from fleetfeed.server.wire.condition import Condition
from fleetfeed.server.wire.faults import fault
from fleetfeed.server.wire.lanes import LANES, lane_of


class _Call:
    def __init__(self) -> None:
        self.contributions: dict[int, Contribution] = {}  # To the present sync.
        self.syncs_done = 0
        self.lasts = False
        # Of the last sync, by rank. Every rank had those of the one before when it contributed.
        self.results: list[SyncResult] = []
        self.ending: Ending | None = None
        self.changed = Condition()

    def end(self, cause: Fault | None) -> Ending:
        if self.ending is None:
            self.ending = Ending(fault=cause)
            self.contributions = {}
            self.changed.notify()
        return self.ending


class Ledger:
    def __init__(self, world_size: int) -> None:
        self._world_size = world_size
        self._calls: dict[int, _Call] = {}
        self._oldest = dict.fromkeys(LANES, 1)
        self._broken: Fault | None = None

    def break_up(self, cause: Fault, spares_lasting: bool = False) -> None:
        """Fails every call that has not ended, now and from now on. The first cause stands."""
        self._broken = self._broken or cause
        for call in self._calls.values():
            if not call.lasts:
                call.end(self._broken)
            elif not spares_lasting:
                call.end(cause)

    async def contribute(self, request: Contribution) -> SyncResult:
        call, sync = self._find(request.envelope), request.sync_index
        if call.ending is None and sync == call.syncs_done:
            call.contributions.setdefault(request.envelope.sender, request)
            if len(call.contributions) == self._world_size:
                self._complete_sync(call)
                self._forget_before(request.envelope.call)
        await call.changed.until(lambda: sync < call.syncs_done or call.ending)
        if sync < call.syncs_done - 1:
            return SyncResult(fault=fault(f"sync {sync} is long over", [request.envelope.sender]))
        if sync < call.syncs_done:
            return call.results[request.envelope.sender]
        return SyncResult(fault=call.end(None).fault)

    async def abort(self, request: AbortRequest) -> Ending:
        if request.is_leaving:
            self.break_up(request.fault, spares_lasting=True)
            return Ending(fault=request.fault)
        call = self._find(request.envelope)
        if request.HasField("fault"):
            return call.end(request.fault)
        absent = self._absent(call, request.envelope)
        message = f"{name_ranks(absent)} did not arrive within the timeout of {request.waited:g} s"
        return call.end(fault(message, absent))

    async def await_ending(self, envelope: Envelope) -> Ending:
        call = self._find(envelope)
        await call.changed.until(lambda: call.ending)
        return call.end(None)

    async def list_absent(self, envelope: Envelope) -> Ranks:
        return Ranks(ranks=self._absent(self._find(envelope), envelope))

    def _absent(self, call: _Call, asker: Envelope) -> list[int]:
        return sorted(set(range(self._world_size)) - {asker.sender, *call.contributions})

    def _find(self, envelope: Envelope) -> _Call:
        if call := self._calls.get(envelope.call):
            return call
        call = _Call()
        if envelope.call < self._oldest[lane_of(envelope.call)]:
            call.end(fault(f"call {envelope.call} is long over", [envelope.sender]))
        elif self._broken:
            call.end(self._broken)
        else:
            self._calls[envelope.call] = call
        return call

    def _complete_sync(self, call: _Call) -> None:
        try:
            results = syncs.complete([each for _, each in sorted(call.contributions.items())])
        except Exception as error:
            message = str(error) if isinstance(error, FleetFeedError) else describe(error)
            call.end(fault(message, error.ranks if isinstance(error, FleetError) else []))
            return
        call.results, call.syncs_done = results, call.syncs_done + 1
        call.lasts |= call.contributions[0].lasts
        if call.contributions[0].is_last:
            call.end(None)
        call.contributions = {}
        call.changed.notify()

    def _forget_before(self, number: int) -> None:
        """Every rank has reached this call, so none will ask about an earlier one of its lane."""
        lane = lane_of(number)
        for earlier, call in list(self._calls.items()):
            if earlier < number and lane_of(earlier) == lane and (call.ending or not call.lasts):
                self._calls.pop(earlier).end(fault(f"call {earlier} was abandoned", []))
        self._oldest[lane] = max(number, self._oldest[lane])
