"""One collective call, as the blocking caller sees it."""

from concurrent.futures import Future
from contextlib import nullcontext
from typing import Any

from fleetfeed.client.control.loop import BackgroundLoop, is_done, result_of
from fleetfeed.client.control.node import Node
from fleetfeed.client.waiting import Wait
from fleetfeed.common import metrics
from fleetfeed.dataset.shuffle.peers import Terms
from fleetfeed.errors import FleetError, describe
from fleetfeed.proto.common_pb2 import Term
from fleetfeed.proto.coordinator_pb2 import AbortRequest, Contribution, Ending, StepResult
from fleetfeed.server.wire.faults import error_of, fault, fault_of, name_ranks, printable
from fleetfeed.server.wire.lanes import BACKGROUND, lane_of, parts_of
from fleetfeed.server.wire.limits import MAX_MESSAGE_BYTES
from fleetfeed.server.wire.values import require_within_limit

_ABORT_SECONDS = 5.0
_INTERRUPTED_ABORT_SECONDS = 0.4


class Call:
    def __init__(self, node: Node, loop: BackgroundLoop, operation: str, number: int) -> None:
        self.node, self.loop, self.operation, self.number = node, loop, operation, number
        self.phase = ""
        # What rank 0 decided, if this rank asked and was told.
        self.ending: Ending | None = None
        self._envelope = node.identity.envelope(0, number)
        self._steps_taken = 0
        self._aborted = False

    @property
    def in_background(self) -> bool:
        return lane_of(self.number) == BACKGROUND

    @property
    def name(self) -> str:
        if self.in_background:
            return "preparation {1} after collective call {0}".format(*parts_of(self.number))
        return f"collective call {self.number}"

    @property
    def activity(self) -> str:
        return f"{self.operation} ({self.phase})" if self.phase else self.operation

    def step(self, terms: Terms, **step: Any) -> StepResult:
        """Contributes to the next step, and waits until every rank has."""
        if self._steps_taken == 0:
            terms = {self.name: self.operation, **terms}
        contribution = Contribution(
            envelope=self._envelope,
            step_index=self._steps_taken,
            terms=[Term(name=printable(k), value=printable(v)) for k, v in terms.items()],
            **step,
        )
        if contribution.ByteSize() > MAX_MESSAGE_BYTES:
            require_within_limit("this rank's part of the call", contribution.ByteSize())
        self._steps_taken += 1
        answer = self.loop.submit(self.node.ledger.contribute(contribution))
        try:
            with nullcontext() if self.in_background else metrics.timing("peer_wait_seconds"):
                result = self._wait_for(answer)
        finally:
            answer.cancel()
        if result.HasField("fault"):
            self.ending = Ending(fault=result.fault)
            raise error_of(result.fault)
        return result

    def abort(self, error: BaseException) -> None:
        """Fails the call for all, unless it has ended. Sets `ending` if rank 0 answers in time."""
        if isinstance(error, FleetError):
            cause = fault_of(error)
        else:
            rank = self.node.config.rank
            cause = fault(f"rank {rank} raised {describe(error)}", [rank])
        seconds = _ABORT_SECONDS if isinstance(error, Exception) else _INTERRUPTED_ABORT_SECONDS
        self._send_abort(AbortRequest(envelope=self._envelope, fault=cause), seconds)

    def withdraw(self, reason: str) -> None:
        """Fails the call for all, from any thread and without waiting."""
        rank = self.node.config.rank
        request = AbortRequest(
            envelope=self._envelope, fault=fault(f"rank {rank} {reason}", [rank])
        )
        self.loop.submit(self.node.ledger.abort(request))

    def _wait_for(self, answer: Future[StepResult]) -> StepResult:
        config = self.node.config
        wait = Wait(config.rank, self.activity, config.timeout)
        while not is_done(answer):
            if wait.expired:
                return self._give_up(answer)
            if wait.report_due:
                wait.report(self._absent())
        return result_of(answer)

    def _give_up(self, answer: Future[StepResult]) -> StepResult:
        timeout = self.node.config.timeout
        self._send_abort(AbortRequest(envelope=self._envelope, waited=timeout), _ABORT_SECONDS)
        if self.ending and self.ending.HasField("fault"):
            raise error_of(self.ending.fault)
        if self.ending and is_done(answer, _ABORT_SECONDS):
            return result_of(answer)  # The last rank came at the last moment.
        raise FleetError(f"rank 0 did not answer within the timeout of {timeout:g} s", ranks=[0])

    def _absent(self) -> str:
        answer = self.loop.submit(self.node.ledger.list_absent(self._envelope))
        if is_done(answer, _INTERRUPTED_ABORT_SECONDS) and _succeeded(answer):
            return name_ranks(answer.result().ranks or [0])
        answer.cancel()
        return "rank 0"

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
