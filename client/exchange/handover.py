"""The part of a shuffle that stays on this host: offering memory files, and fetching others'."""

import errno
import os
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress

from fleetfeed import _native
from fleetfeed.client.control.call import Call
from fleetfeed.client.control.connection import RETRY_SECONDS
from fleetfeed.client.control.loop import result_of
from fleetfeed.client.waiting import Wait
from fleetfeed.common.background import POLL_SECONDS
from fleetfeed.dataset.store import sharing
from fleetfeed.errors import FleetError
from fleetfeed.server.data.handover import Offers
from fleetfeed.server.wire import local
from fleetfeed.server.wire.lanes import Attempt

Files = Sequence[_native.MemoryFile]


class Handover:
    def __init__(self, call: Call, attempt: Attempt) -> None:
        self._call, self._node, self._attempt = call, call.node, attempt
        self._failure: Future[None] | None = None

    def offer(self, offers: Offers) -> None:
        """They stand until the next round or the end. The recipients' next syncs are receipts."""
        self._call.loop.call_soon(self._node.handover.offers.advance, self._attempt, offers)

    def collect(self, senders: Iterable[int], take: Callable[[int, Files], None]) -> None:
        """Gives each sender's files to `take`, which checks them."""
        rank = self._call.rank
        try:
            for sender in senders:
                try:
                    take(sender, self._fetch(sender))
                except _native.InvalidRows as error:
                    message = f"rank {rank} refused the rows of rank {sender}: {error}"
                    raise FleetError(message, ranks=[sender, rank]) from None
        finally:
            if self._failure:
                self._failure.cancel()
                self._failure = None

    def _fetch(self, sender: int) -> Files:
        config = self._node.config
        wait = Wait(config.rank, self._call.activity, config.timeout)
        # Rank 0 reports a dead peer sooner than these tries run out.
        for _ in range(int(config.liveness_timeout / RETRY_SECONDS)):
            try:
                return self._ask(sender, wait)
            except ConnectionError as error:
                cause = error
            self._go_on_waiting(sender, wait)
            time.sleep(RETRY_SECONDS)
        message = f"rank {config.rank} cannot fetch its rows from rank {sender}: {cause}"
        raise FleetError(message, ranks=[config.rank, sender])

    def _ask(self, sender: int, wait: Wait) -> Files:
        claims, attempt = self._node.claims, self._attempt
        with self._node.neighbourhood.connect(sender) as connection:
            connection.settimeout(POLL_SECONDS)
            connection.send(claims.make(sender, attempt), socket.MSG_NOSIGNAL)
            while (answer := _receive(connection)) is None:
                self._go_on_waiting(sender, wait)
        message, files = answer
        if claims.verified(message) != (sender, attempt):
            raise ConnectionError(
                "it did not prove that it is a member" if message else "it hung up"
            )
        return files

    def _go_on_waiting(self, sender: int, wait: Wait) -> None:
        """Raises if the call has failed elsewhere, or the wait is over."""
        self._failure = self._failure or self._call.loop.submit(self._call.await_failure())
        if self._failure.done():
            result_of(self._failure)
        if wait.expired:
            raise wait.standstill({sender})
        if wait.report_due:
            wait.report(f"rank {sender}")


def _receive(connection: socket.socket) -> tuple[bytes, Files] | None:
    """None if nothing has come yet."""
    with suppress(TimeoutError):
        message, descriptors, flags, _ = socket.recv_fds(
            connection, local.MAX_CLAIM_BYTES, local.MAX_FILES
        )
        files = sharing.adopt(descriptors)
        if flags & socket.MSG_CTRUNC:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        return message, files
    return None
