"""A pass that worker processes divide, and what they and the trainer know of each other."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fleetfeed.dataset.batching.passes import Pass
from fleetfeed.dataset.schema.batch import Batch

MAX_WORKERS = 1024
_VERSION, _CURSOR, _WORKERS, _LEFT_OUT = range(4)


class WorkerCounters:
    """A few numbers in shared memory. Until `open`, there is none and nothing is recorded."""

    def __init__(self) -> None:
        self.version = 0  # Of this process's copy of the dataset.
        self._cells: Any = None

    def open(self) -> None:
        """Called before the workers start."""
        if self._cells is None:
            from multiprocessing.sharedctypes import RawArray

            self._cells = RawArray(ctypes.c_int64, _LEFT_OUT + MAX_WORKERS)
            self._cells[_VERSION] = self.version

    @property
    def is_open(self) -> bool:
        return self._cells is not None

    def note_change(self) -> None:
        self.version += 1
        if self._cells is not None:
            self._cells[_VERSION] = self.version

    @property
    def is_stale(self) -> bool:
        """In a worker: whether the trainer has changed the dataset since the worker started."""
        return bool(self._cells[_VERSION] != self.version)

    def note_begun(self, cursor_id: int) -> None:
        self._cells[_CURSOR] = cursor_id

    def workers_began(self, cursor_id: int) -> bool:
        return self._cells is not None and self._cells[_CURSOR] == cursor_id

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


class WorkersPass(NamedTuple):
    """Worker w of n takes the steps of a shard, or the files of a stream, equal to w modulo n."""

    open_part: Callable[[slice], Pass]
    counters: WorkerCounters
    cursor_id: int = 0

    def batches(self, worker: int, workers: int, skip: int = 0) -> Iterator[Batch]:
        """`skip` leaves out some of the worker's first steps, or files."""
        self.counters.note_begun(self.cursor_id)
        one_pass = self.open_part(slice(worker + skip * workers, None, workers))
        yield from one_pass.batches()
        self.counters.note_left_out(worker, workers, one_pass.left_out)
