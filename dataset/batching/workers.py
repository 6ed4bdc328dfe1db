"""What a dataset and the worker processes that read it know of each other."""

import ctypes
from typing import Any

MAX_WORKERS = 1024
_VERSION, _BEGUN, _WORKERS, _LEFT_OUT = range(4)


class Board:
    """A few numbers in shared memory. Until `open`, there is none and nothing is recorded."""

    def __init__(self) -> None:
        self.version = 0  # Of this process's copy of the dataset.
        self._cells: Any = None

    def open(self) -> None:
        """Before the workers start."""
        if self._cells is None:
            from multiprocessing.sharedctypes import RawArray

            self._cells = RawArray(ctypes.c_int64, _LEFT_OUT + MAX_WORKERS)
            self._cells[_VERSION] = self.version

    def note_change(self) -> None:
        self.version += 1
        if self._cells is not None:
            self._cells[_VERSION] = self.version

    @property
    def is_stale(self) -> bool:
        """In a worker: whether the trainer has changed the dataset since the worker started."""
        return bool(self._cells[_VERSION] != self.version)

    def note_begun(self, round: int) -> None:
        self._cells[_BEGUN] = round + 1  # Fresh memory reads as 0.

    def workers_began(self, round: int) -> bool:
        return self._cells is not None and self._cells[_BEGUN] == round + 1

    def note_left_out(self, worker: int, workers: int, count: int) -> None:
        self._cells[_WORKERS], self._cells[_LEFT_OUT + worker] = workers, count

    def forget_left_out(self) -> None:
        if self._cells is not None:
            self._cells[_WORKERS] = 0

    @property
    def left_out(self) -> int | None:
        """By the workers of a stream, if they made its last pass."""
        if self._cells is None or not self._cells[_WORKERS]:
            return None
        return int(sum(self._cells[_LEFT_OUT : _LEFT_OUT + self._cells[_WORKERS]]))
