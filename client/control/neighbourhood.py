"""The other trainers on this host: those whose Unix socket this one can reach."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from fleetfeed.server.wire import local


class Neighbourhood:
    def __init__(self, socket_names: Mapping[int, str]) -> None:
        self._names = socket_names

    @cached_property
    def ranks(self) -> list[int]:
        """Host names would mislead, as containers share or hide them. Connecting takes no wait.

        It raises OSError for what may pass, such as too many open files.
        """
        return [rank for rank, name in self._names.items() if name and self._answers(rank)]

    @contextmanager
    def connect(self, rank: int) -> Iterator[socket.socket]:
        with local.local_socket() as connection:
            connection.connect(local.abstract_address(self._names[rank]))
            if not local.is_same_user(connection):
                raise PermissionError("its socket belongs to another user")
            yield connection

    def _answers(self, rank: int) -> bool:
        try:
            with self.connect(rank):
                return True
        except (ConnectionError, PermissionError):
            return False
