"""The part of a shuffle that stays on this host: fetching the neighbours' memory files."""

import errno
import os
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from fleetfeed import _native
from fleetfeed.client.control.call import Call
from fleetfeed.client.control.connection import RETRY_SECONDS
from fleetfeed.client.exchange.fetcher import refusal
from fleetfeed.client.waiting import Wait
from fleetfeed.common.background import POLL_SECONDS
from fleetfeed.common.messages import describe
from fleetfeed.dataset.store import sharing
from fleetfeed.errors import FleetError
from fleetfeed.server.data.supply import Parcel
from fleetfeed.server.wire import local
from fleetfeed.server.wire.lanes import Attempt


class Handover:
    def __init__(self, call: Call, attempt: Attempt, place: int = 0) -> None:
        self._call, self._node, self._attempt, self._place = call, call.node, attempt, place

    def collect(self, senders: Iterable[int], take: Callable[[int, Parcel], None]) -> None:
        """Gives each sender's files to `take`, which checks them."""
        for sender in senders:
            try:
                with explaining_refusals(self._call.rank):
                    take(sender, self._fetch(sender))
            except _native.InvalidRows as error:
                raise refusal(self._call.rank, sender, error) from None

    def _fetch(self, sender: int) -> Parcel:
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

    def _ask(self, sender: int, wait: Wait) -> Parcel:
        claims, attempt = self._node.claims, self._attempt
        with self._node.neighbourhood.connect(sender) as connection:
            connection.settimeout(POLL_SECONDS)
            connection.send(claims.make(sender, attempt, self._place), socket.MSG_NOSIGNAL)
            while (answer := _receive(connection)) is None:
                self._go_on_waiting(sender, wait)
        message, files = answer
        claim = claims.verified(message)
        if claim is None or claim[:3] != (sender, attempt, self._place):
            raise ConnectionError(
                "it did not prove that it is a member" if message else "it hung up"
            )
        return Parcel(files, claim.rows)

    def _go_on_waiting(self, sender: int, wait: Wait) -> None:
        """Raises if the call has failed elsewhere, or the wait is over."""
        self._call.require_unbroken()
        if wait.expired:
            raise wait.standstill({sender})
        if wait.report_due:
            wait.report(f"rank {sender}")


@contextmanager
def explaining_refusals(rank: int) -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError) as error:
        raise FleetError(f"rank {rank} {describe_refusal(error)}", ranks=[rank]) from None


def describe_refusal(error: OSError | MemoryError) -> str:
    return (
        f"was refused what it needs to share memory ({describe(error)}); raise that limit, or set "
        'transport="grpc"'
    )


def _receive(connection: socket.socket) -> tuple[bytes, list[_native.MemoryFile]] | None:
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
