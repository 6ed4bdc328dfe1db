"""Passing arrays from a worker process to its trainer, through memory files that are used again.

torch makes a new file for each tensor and hands it over through a socket, which takes several times
as long as building a batch. Here the trainer opens the worker's file through /proc instead.
"""

import os
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed.common.forks import fork_safe_lock
from fleetfeed.errors import FleetFeedError

# A file begins with its parcel's random ticket, which the recipient erases once it has the arrays.
_TICKET_BYTES = 16
_ERASED = bytes(_TICKET_BYTES)
_descriptors: list[int] = []
_lock = fork_safe_lock(_descriptors.clear)


class Parcel(NamedTuple):
    """It can be opened once, while its sender lives."""

    path: str
    ticket: bytes
    arrays: list[tuple[str, int]]  # The dtype and the size of each.

    def open(self) -> list[NDArray[Any]]:
        arrays = [np.empty(size, dtype) for dtype, size in self.arrays]
        with open(self.path, "r+b") as file:
            if file.read(_TICKET_BYTES) != self.ticket or any(
                file.readinto(array.data) != array.nbytes for array in arrays
            ):
                raise FleetFeedError("a worker's batch was taken twice, or the worker is gone")
            os.pwrite(file.fileno(), _ERASED, 0)
        return arrays


def can_send() -> bool:
    """Not where /proc is missing, or hides this process because it has gained privileges."""
    return os.path.isdir("/proc/self/fd") and os.stat("/proc/self/fd").st_uid == os.geteuid()


def send(arrays: Sequence[NDArray[Any]]) -> Parcel:
    """The arrays must be flat and contiguous."""
    ticket = secrets.token_bytes(_TICKET_BYTES)
    with _lock, open(descriptor := _free_file(), "wb", closefd=False) as file:
        file.seek(0)
        file.writelines([ticket, *(array.data for array in arrays)])
    path = f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}"
    return Parcel(path, ticket, [(array.dtype.str, array.size) for array in arrays])


def _free_file() -> int:
    for descriptor in _descriptors:
        if os.pread(descriptor, _TICKET_BYTES, 0) == _ERASED:
            return descriptor
    _descriptors.append(os.memfd_create("fleetfeed-batch"))
    return _descriptors[-1]
