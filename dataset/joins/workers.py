"""Making new rows from old ones on several threads, in their order and a little at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from fleetfeed import _native

Made = tuple[_native.Store, int]  # New rows, and where in its stretch the step stopped.
_LEAST_ROWS = 4096  # That are worth another thread.


class Job(NamedTuple):
    step: Callable[[_native.Stretch], Made]
    rows: _native.Store
    added_bytes: int  # A guess at how much larger a new row is. One that is too low costs time.


class _Task(NamedTuple):
    job: Job
    first: int
    end: int
    room: int

    def run(self) -> Made:
        return self.job.step(_native.Stretch(self.job.rows, self.first, self.end, self.room))

    def pieces(self, begun: Future[Made]) -> Iterator[_native.Store]:
        rows, first = begun.result()
        yield rows
        while first < self.end:
            rows, first = self._replace(first=first).run()
            yield rows


class Workers(NamedTuple):
    threads: int
    room: int  # For one piece, unless one row is larger.

    @property
    def memory(self) -> int:
        return (self.threads + 1) * self.room

    def run(self, jobs: Iterable[Job]) -> Iterator[_native.Store]:
        begun: deque[Iterator[_native.Store]] = deque()
        with ThreadPoolExecutor(self.threads) as pool:
            for task in (task for job in jobs for task in self._tasks_of(job)):
                begun.append(task.pieces(pool.submit(task.run)))
                if len(begun) > self.threads:
                    yield from begun.popleft()
            while begun:
                yield from begun.popleft()

    def _tasks_of(self, job: Job) -> Iterator[_Task]:
        count = len(job.rows)
        row_bytes = job.rows.bytes // max(1, count) + job.added_bytes + _native.INDEX_BYTES_PER_ROW
        step = max(1, min(self.room // row_bytes, max(_LEAST_ROWS, -(-count // self.threads))))
        for first in range(0, count, step):
            end = min(first + step, count)
            yield _Task(job, first, end, min(self.room, 2 * (end - first) * row_bytes))
