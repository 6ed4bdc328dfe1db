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
            os.pwrite(file.fileno(), bytes(_TICKET_BYTES), 0)
        return arrays


def send(arrays: Sequence[NDArray[Any]]) -> Parcel | None:
    """The arrays must be flat and contiguous. None where this way is closed."""
    ticket, descriptor = secrets.token_bytes(_TICKET_BYTES), None
    try:
        # /proc hides a process that has gained privileges, and some Pythons lack memory files.
        if os.stat("/proc/self/fd").st_uid != os.geteuid() or not hasattr(os, "memfd_create"):
            return None
        folder = f"/proc/{os.readlink('/proc/self')}/fd"
        with _lock, open(descriptor := _free_file(), "wb", closefd=False) as file:
            file.seek(0)
            file.writelines([ticket, *(array.data for array in arrays)])
    except OSError:
        if descriptor is not None:
            os.ftruncate(descriptor, 0)  # It is free again.
        return None
    return Parcel(f"{folder}/{descriptor}", ticket, [(a.dtype.str, a.size) for a in arrays])


def _free_file() -> int:
    for descriptor in _descriptors:
        if not any(os.pread(descriptor, _TICKET_BYTES, 0)):
            return descriptor
    _descriptors.append(os.memfd_create("fleetfeed-batch"))
    return _descriptors[-1]
