"""What a dataset and the worker processes that read it know of each other."""

import ctypes
from typing import Any

MAX_WORKERS = 1024
_VERSION, _BEGUN, _WORKERS, _FINISHED = range(4)


class Board:
    """A few numbers in shared memory. Until `open`, there is none and nothing is recorded.

    Rounds count from 1 here, since fresh memory reads as 0.
    """

    def __init__(self) -> None:
        self.version = 0  # Of this process's copy of the dataset.
        self._cells: Any = None

    def open(self) -> None:
        """Before the workers start."""
        if self._cells is None:
            from multiprocessing.sharedctypes import RawArray

            self._cells = RawArray(ctypes.c_int64, _FINISHED + MAX_WORKERS)
            self._cells[_VERSION] = self.version

    def note_change(self) -> None:
        self.version += 1
        if self._cells is not None:
            self._cells[_VERSION] = self.version

    @property
    def is_stale(self) -> bool:
        """In a worker: whether the trainer has changed the dataset since the worker started."""
        return bool(self._cells[_VERSION] != self.version)

    def note_begun(self, round: int, workers: int) -> None:
        self._cells[_BEGUN], self._cells[_WORKERS] = round + 1, workers

    def note_finished(self, round: int, worker: int) -> None:
        self._cells[_FINISHED + worker] = round + 1

    def workers_began(self, round: int) -> bool:
        return self._cells is not None and self._cells[_BEGUN] == round + 1

    def workers_finished(self, round: int) -> bool:
        if not self.workers_began(round):
            return False
        return set(self._cells[_FINISHED : _FINISHED + self._cells[_WORKERS]]) == {round + 1}
