"""Where a dataset may spill, and how its memory is divided while it does."""

import errno
import fcntl
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.common.frames import caller_level
from fleetfeed.common.messages import printable
from fleetfeed.dataset.store import memory
from fleetfeed.errors import ConfigError, DataError
from fleetfeed.proto.coordinator_pb2 import Headroom

_GET_SEALS = 1034  # Linux's F_GET_SEALS, which conda's Pythons lack.
# Piles that fit in the processor's cache are the fastest to read, and large blocks suit a disk.
_BEST_PILE_BYTES = 8 << 20
_LEAST_BLOCK_BYTES, _GOOD_BLOCK_BYTES, _MOST_BLOCK_BYTES = 4 << 10, 128 << 10, 1 << 20
LEAST_BUFFER_BYTES = 16 << 20  # This much may come on top of the limit.
_GATHERING_BYTES = 48 << 20  # So may this much, if rows in memory have taken the limit.
_PILES_PER_LIMIT = 8
MORE_DISK = "free some, or choose another spill_dir"


class SpillSpace(NamedTuple):
    folder: str
    limit: int  # Of the dataset's memory.
    held: int  # The part of that which its present rows take.

    @property
    def room(self) -> int:
        return max(0, self.limit - self.held)

    @property
    def pile_bytes(self) -> int:
        """The working bytes of a pile, unless there would be too many piles."""
        return min(_BEST_PILE_BYTES, self._most_pile_bytes)

    @property
    def block_bytes(self) -> int:
        """A block of the smallest rows weighs four times its bytes, and must fit in a pile."""
        return min(_MOST_BLOCK_BYTES, self.pile_bytes // 4)

    @property
    def buffer_bytes(self) -> int:
        return max(LEAST_BUFFER_BYTES, self.room // 2)

    def divide(self, working_bytes: int) -> tuple[int, int]:
        """How many piles rows of that weight are sorted into, and the size of each one's buffer."""
        wanted = min(-(-working_bytes // self.pile_bytes), self.buffer_bytes // _GOOD_BLOCK_BYTES)
        piles = max(2, wanted, -(-working_bytes // self._most_pile_bytes))
        if piles * _LEAST_BLOCK_BYTES > self.buffer_bytes:
            enough = working_bytes * _PILES_PER_LIMIT * _LEAST_BLOCK_BYTES // LEAST_BUFFER_BYTES
            raise DataError(
                f"{self.limit} bytes of memory are too few to sort {working_bytes} bytes of rows "
                f"on disk; a memory_limit of {enough + _PILES_PER_LIMIT} is enough"
            )
        return piles, min(self.block_bytes, self.buffer_bytes // piles)

    @property
    def room_to_gather(self) -> int:
        """For a pile and what is made of it, where one key's rows cannot be divided."""
        return max(self.room, min(self.limit, _GATHERING_BYTES), LEAST_BUFFER_BYTES)

    @property
    def room_to_read(self) -> int:
        """For one of the piles that a pass holds."""
        return max(2 * self._most_pile_bytes, LEAST_BUFFER_BYTES)

    def require_usable(self) -> None:
        """So that a wrong folder fails at once, and not on the day that the data has grown."""
        try:
            os.makedirs(self.folder, exist_ok=True)
            if not os.access(self.folder, os.W_OK | os.X_OK):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        except OSError as error:
            raise ConfigError(f"spill_dir {self.folder} cannot be used: {error.strerror}") from None

    def disk_headroom(self) -> Headroom:
        self.require_usable()
        return Headroom(
            name=printable(f"spill_dir {self.folder}"),
            pool=f"{memory.machine_name()} disk {os.stat(self.folder).st_dev}",
            available=shutil.disk_usage(self.folder).free,
            is_disk=True,
        )

    def require_disk(self, needed: int) -> None:
        if needed > (free := self.disk_headroom().available):
            problem = f"the rows need {needed} bytes of disk, and {free} are free; {MORE_DISK}"
            raise DataError(problem, path=self.folder)

    def new_file(self, has_keys: bool) -> _native.SpillFile:
        with self._unnamed_file() as file:
            return _native.SpillFile(file.fileno(), has_keys)

    def zeros(self, size: int) -> NDArray[np.uint8]:
        """An array in a file, of which the kernel keeps in memory only what there is room for."""
        with self.writing(size), self._unnamed_file() as file:
            os.posix_fallocate(file.fileno(), 0, size)  # Or a full disk would be a crash.
            return np.memmap(file, shape=size)

    @contextmanager
    def writing(self, needed: int) -> Iterator[None]:
        """Explains a write that fails, of rows that take about `needed` bytes in all."""
        try:
            yield
        except OSError as error:
            problem = f"cannot spill ({error.strerror}); the rows need about {needed} bytes of disk"
            raise DataError(f"{problem}; {MORE_DISK}", path=self.folder) from None

    def _unnamed_file(self) -> IO[bytes]:
        """Only this user can open it, and it ends with the process."""
        self.require_usable()
        file = tempfile.TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
        with suppress(OSError):
            fcntl.fcntl(file, _GET_SEALS)  # Only files in memory have seals.
            message = f"spill_dir {self.folder} is in memory (tmpfs), so spilling saves none"
            warnings.warn(message, RuntimeWarning, stacklevel=caller_level())
        return file

    @property
    def _most_pile_bytes(self) -> int:
        return max(1, self.limit // _PILES_PER_LIMIT)
