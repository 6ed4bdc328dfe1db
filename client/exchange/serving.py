"""A loader's pass across hosts, as a collective call that lasts until every rank is done with it.

Each rank fetches its windows at its own pace, and serves the others' for as long as the call
lasts. So no rank waits for another's reader.
"""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

from fleetfeed import _native
from fleetfeed.client.control.call import Call
from fleetfeed.client.control.loop import is_done
from fleetfeed.client.exchange.handover import describe_refusal
from fleetfeed.client.exchange.transfer import Transfer
from fleetfeed.client.waiting import Wait
from fleetfeed.common import metrics
from fleetfeed.common.forks import Owner
from fleetfeed.common.gil import short_switch_interval
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.exchange import SendPace, WindowSource
from fleetfeed.errors import FleetError
from fleetfeed.proto.common_pb2 import Fault
from fleetfeed.proto.coordinator_pb2 import Barrier, Contribution
from fleetfeed.server.data.supply import WindowSupply
from fleetfeed.server.wire.lanes import Attempt


class Serving(WindowSource):
    def __init__(self, call: Call, dispatch: Dispatch, pace: SendPace) -> None:
        self._call, self._attempt, self._pace = call, Attempt(call.number), pace
        self._dispatch: Dispatch | None = dispatch
        self._releasing, self._owner = threading.Lock(), Owner()
        self.pulse_seconds = call.node.config.liveness_timeout / 4
        self._supply = WindowSupply(
            dispatch.outbox, pace, lambda error: call.withdraw(describe_refusal(error))
        )
        call.offer(self._attempt, self._supply)
        self._served = call.loop.submit(self._serve(call.verdict))

    @property
    def is_over(self) -> bool:
        return self._served.done()

    def fetch(self, places: range) -> _native.Store:
        call = self._call
        with self._failing_for_all():
            dispatch = self._require_wanted()
            inbox, ranks = dispatch.window_inbox(places), range(call.world_size)
            transfer = Transfer(
                call, self._attempt, dispatch, self._supply, ranks, {}, places.start
            )
            transfer.fill(inbox, self._pace.peers_at_once, lambda _: self._require_wanted())
            try:
                window = inbox.finish()
            except _native.InvalidRows as error:
                raise FleetError(f"rank {call.rank} refused its rows: {error}") from None
        metrics.add(received_rows=len(window) - transfer.own_rows)
        return window

    def require_unbroken(self) -> None:
        with self._failing_for_all():
            self._require_wanted()
            self._call.require_unbroken()

    def release(self) -> None:
        if not self._owner.forked and self._releasing.acquire(blocking=False):
            self._dispatch = None
            self._call.sync_later(Contribution(barrier=Barrier(), is_last=True))

    @staticmethod
    def wait_for(servings: Sequence["Serving"]) -> None:
        """For a trainer that is leaving. It gives up once its peers stand still in all of these.

        If it left a pass early, they may be stuck in a step that it will never take, and then
        only its exit can tell them. So it waits no longer than for a frozen trainer.
        """
        for serving in servings:
            call, config, asks = serving._call, serving._call.node.config, 0
            patience = config.timeout if serving.is_read_through else config.liveness_timeout
            clock = Wait(call.rank, "close, serving the rows of a loader's pass,", patience)
            while not (is_done(serving._served) or clock.expired):
                if (now := sum(each._supply.asks for each in servings)) > asks:
                    asks = now
                    clock.restart()
                elif clock.report_due:
                    clock.report(call.absent())
            if not serving.is_over:
                return

    def _require_wanted(self) -> Dispatch:
        """Only a reader whose fleet was closed under it is still there to see this error."""
        if (dispatch := self._dispatch) is None:
            raise FleetError("this trainer's fleet was closed meanwhile")
        return dispatch

    async def _serve(self, verdict: Future[Fault]) -> None:
        try:
            with short_switch_interval():
                await asyncio.wrap_future(verdict)
        finally:
            self._call.node.supplies.advance(self._attempt.after_last_round, None)

    @contextmanager
    def _failing_for_all(self) -> Iterator[None]:
        try:
            # A rank that is done with the pass has nothing to tell the others.
            with self._call.failing_for_all(unless=lambda: self._dispatch is None):
                yield
        except FleetError as error:
            raise FleetError(
                f"{self._call.activity} failed: {error}. The loader stands after the last batch "
                "that it gave",
                ranks=error.ranks,
            ) from None
