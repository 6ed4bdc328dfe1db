"""One collective call, as the blocking caller sees it."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from typing import Any

from fleetfeed.client.control.loop import BackgroundLoop, is_done, result_of
from fleetfeed.client.control.node import Node
from fleetfeed.client.control.remote_ledger import RemoteLedger
from fleetfeed.client.waiting import Wait
from fleetfeed.common import metrics
from fleetfeed.common.frames import caller_level
from fleetfeed.common.messages import describe, name_ranks
from fleetfeed.errors import FleetError
from fleetfeed.proto.common_pb2 import Fault
from fleetfeed.proto.coordinator_pb2 import AbortRequest, Contribution, Ending, SyncResult
from fleetfeed.server.data.supply import Supply
from fleetfeed.server.wire.faults import error_of, fault
from fleetfeed.server.wire.lanes import BACKGROUND, Attempt, lane_of, name_call
from fleetfeed.server.wire.limits import MAX_MESSAGE_BYTES
from fleetfeed.server.wire.values import require_within_limit

_ABORT_SECONDS = 5.0
_INTERRUPTED_ABORT_SECONDS = 0.4


class Call:
    def __init__(self, node: Node, loop: BackgroundLoop, operation: str, number: int) -> None:
        self.node, self.loop, self.operation, self.number = node, loop, operation, number
        self.rank, self.world_size = node.config.rank, node.config.world_size
        self.in_background = lane_of(number) == BACKGROUND
        self.name = f"{name_call(number)} of job {node.identity.job[:8]}"
        self.phase = ""
        # What rank 0 decided, if this rank asked and was told.
        self.ending: Ending | None = None
        self._envelope = node.identity.envelope(0, number)
        self._syncs_taken = 0
        self._aborted = False
        self._verdict: Future[Fault] | None = None

    @property
    def activity(self) -> str:
        return f"{self.operation} ({self.phase})" if self.phase else self.operation

    def sync(self, contribution: Contribution) -> SyncResult:
        """Contributes to the next sync, and waits until every rank has."""
        answer = self.sync_later(contribution)
        try:
            with nullcontext() if self.in_background else metrics.timing("peer_wait_seconds"):
                result = self._wait_for(answer)
        finally:
            answer.cancel()
        if result.HasField("fault"):
            self.ending = Ending(fault=result.fault)
            raise error_of(result.fault)
        for warning in result.warnings:
            warnings.warn(warning, RuntimeWarning, stacklevel=caller_level())
        return result

    def sync_later(self, contribution: Contribution) -> Future[SyncResult]:
        """The same without the wait."""
        contribution.envelope.CopyFrom(self._envelope)
        contribution.sync_index, contribution.terms.operation = self._syncs_taken, self.operation
        if contribution.ByteSize() > MAX_MESSAGE_BYTES:
            require_within_limit("this rank's part of the call", contribution.ByteSize())
        self._syncs_taken += 1
        return self.loop.submit(self.node.ledger.contribute(contribution))

    def offer(self, attempt: Attempt, supply: Supply | None) -> None:
        """It stands until the call's next. The recipients' next syncs are its receipts."""
        self.loop.call_soon(self.node.supplies.advance, attempt, supply)

    @contextmanager
    def failing_for_all(self, unless: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """However the block fails here, the peers are told."""
        try:
            yield
        except BaseException as error:
            ending = None if unless() else self.abort(error)
            if isinstance(error, FleetError) and ending and ending.HasField("fault"):
                # The first cause that reached rank 0, so that all ranks give the same one.
                raise error_of(ending.fault) from None
            raise

    def abort(self, error: BaseException) -> Ending | None:
        """Fails the call for all unless it has ended. Returns how it ended, if rank 0 tells."""
        if isinstance(error, FleetError):
            cause = fault(str(error), error.ranks)
        else:
            cause = fault(f"rank {self.rank} raised {describe(error)}", [self.rank])
        seconds = _ABORT_SECONDS if isinstance(error, Exception) else _INTERRUPTED_ABORT_SECONDS
        self._send_abort(AbortRequest(envelope=self._envelope, fault=cause), seconds)
        return self.ending

    @property
    def verdict(self) -> Future[Fault]:
        """Done once the call ends. It tells a rank in mid-transfer of a failure elsewhere."""
        self._verdict = self._verdict or self.loop.submit(self._await_verdict())
        return self._verdict

    def require_unbroken(self) -> None:
        """Only before this rank's last sync, while any ending is a failure."""
        if self.verdict.done():
            self.ending = Ending(fault=result_of(self.verdict))
            raise error_of(self.ending.fault)

    def stop_watching(self) -> None:
        if self._verdict:
            self._verdict.cancel()

    def require_coordinator(self) -> None:
        if isinstance(ledger := self.node.ledger, RemoteLedger) and ledger.gone:
            raise error_of(ledger.gone)

    def withdraw(self, reason: str) -> None:
        """Fails the call for all, from any thread and without waiting."""
        cause = fault(f"rank {self.rank} {reason}", [self.rank])
        self.loop.submit(self.node.ledger.abort(AbortRequest(envelope=self._envelope, fault=cause)))

    def absent(self) -> str:
        answer = self.loop.submit(self.node.ledger.list_absent(self._envelope))
        if is_done(answer, _INTERRUPTED_ABORT_SECONDS) and _succeeded(answer):
            return name_ranks(answer.result().ranks or [0])
        answer.cancel()
        return "rank 0"

    async def _await_verdict(self) -> Fault:
        try:
            return (await self.node.ledger.await_ending(self._envelope)).fault
        except FleetError as error:  # Rank 0 is gone.
            return fault(str(error), error.ranks)

    def _wait_for(self, answer: Future[SyncResult]) -> SyncResult:
        config = self.node.config
        wait = Wait(config.rank, self.activity, config.timeout)
        while not is_done(answer):
            if wait.expired:
                return self._give_up(answer)
            if wait.report_due:
                wait.report(self.absent())
        return result_of(answer)

    def _give_up(self, answer: Future[SyncResult]) -> SyncResult:
        timeout = self.node.config.timeout
        self._send_abort(AbortRequest(envelope=self._envelope, waited=timeout), _ABORT_SECONDS)
        if self.ending and self.ending.HasField("fault"):
            raise error_of(self.ending.fault)
        if self.ending and is_done(answer, _ABORT_SECONDS):
            return result_of(answer)  # The last rank came at the last moment.
        raise FleetError(f"rank 0 did not answer within the timeout of {timeout:g} s", ranks=[0])

    def _send_abort(self, request: AbortRequest, seconds: float) -> None:
        if self.ending or self._aborted:
            return
        self._aborted = True
        # Never cancelled: the peers should hear of it even if this rank stops waiting.
        answer = self.loop.submit(self.node.ledger.abort(request))
        if is_done(answer, seconds) and _succeeded(answer):
            self.ending = answer.result()


def _succeeded(done: Future[Any]) -> bool:
    return not done.cancelled() and done.exception() is None
