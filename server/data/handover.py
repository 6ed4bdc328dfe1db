"""Handing this trainer's memory files to its neighbours, as handover.proto describes."""

import asyncio
import resource
import secrets
import socket
from contextlib import suppress

from fleetfeed import _native
from fleetfeed.dataset.store import sharing
from fleetfeed.server.data.supplies import Supplies
from fleetfeed.server.data.supply import Parcel
from fleetfeed.server.wire import local

_ACCEPT_RETRY_SECONDS = 0.05


class HandoverService:
    def __init__(self, claims: local.Claims, supplies: Supplies) -> None:
        self.socket_name = ""  # Stays empty where memory cannot be shared.
        self._claims, self._supplies = claims, supplies
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        with suppress(OSError, _native.InvalidRows):
            _try_passing_a_file()
            name = f"fleetfeed-{secrets.token_hex(16)}"
            listener = local.local_socket()
            listener.bind(local.abstract_address(name))
            listener.listen(socket.SOMAXCONN)
            self._keep(asyncio.create_task(self._accept(listener)))
            self.socket_name = name

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _accept(self, listener: socket.socket) -> None:
        with listener:
            while True:
                try:
                    connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                    self._keep(asyncio.create_task(self._answer(connection)))
                except OSError:  # Such as too many open files. The caller waits in the queue.
                    await asyncio.sleep(_ACCEPT_RETRY_SECONDS)

    async def _answer(self, connection: socket.socket) -> None:
        """Whatever goes wrong, the connection is closed. A neighbour then asks again."""
        with connection, suppress(OSError, IndexError):
            if not local.is_same_user(connection):
                return
            message = await asyncio.get_running_loop().sock_recv(connection, local.MAX_CLAIM_BYTES)
            if (claim := self._claims.verified(message)) is None:
                return
            if parcel := await self._parcel_for(claim):
                answer = self._claims.make(claim.rank, claim.attempt, claim.place, parcel.rows)
                socket.send_fds(connection, [answer], [each.fileno() for each in parcel.files])

    async def _parcel_for(self, claim: local.Claimed) -> Parcel | None:
        supply = await self._supplies.find(claim.attempt)
        return supply.parcel(claim.rank, claim.place) if supply else None


def _try_passing_a_file() -> None:
    """Sandboxes forbid various parts of it, and `ulimit -f` caps memory files too."""
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        raise OSError("the size of files is limited")
    empty = _native.concatenate(_native.Schema([]), [], [])
    (file,) = _native.export_store(empty)
    near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with near, far:
        socket.send_fds(near, [b"?"], [file.fileno()])
        if not (sharing.adopt(socket.recv_fds(far, 1, 1)[1]) and local.is_same_user(far)):
            raise OSError("no file arrived")
