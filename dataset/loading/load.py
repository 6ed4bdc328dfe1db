"""Files to a share."""

import logging
import os
import time

from fleetfeed import _native
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.pipeline import Reading, Task
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store import memory
from fleetfeed.dataset.store.shard import Share, Source
from fleetfeed.errors import DataError

_log = logging.getLogger("fleetfeed")
_POLL_SECONDS = 0.1


def empty_share(settings: Settings) -> Share:
    schema = Schema(settings)
    return Share(schema, _native.concatenate(schema.native, [], []))


class Load(Reading):
    """Reads in the background from `start` on."""

    def __init__(self, listing: Listing, settings: Settings, held: int) -> None:
        """`held` is the memory of the share that this will replace."""
        self._started = time.perf_counter()
        self._inputs = listing.resolve(settings)
        super().__init__(self._inputs, settings)
        self._memory_by_worker = [0] * len(self._writers)
        self._budget = memory.tightest_budget(settings.memory_limit, held)

    def finish(self) -> Share:
        """Returns all of the files' rows, or raises the first error in file order."""
        try:
            self._await_tasks()
            self._conclude()
            store = self._join_rows()
        finally:
            self.stop()
        piece_rows = tuple(tuple(task.rows for task in tasks) for tasks in self._tasks_by_file)
        sources = tuple(
            Source(os.fsencode(piece.path), piece.start, sum(rows))
            for piece, rows in zip(self._inputs.pieces, piece_rows, strict=True)
        )
        _log.info(
            "loaded %d instances from %d files in %.2f s, holding %d bytes",
            len(store),
            len(sources),
            time.perf_counter() - self._started,
            store.memory,
        )
        return Share(self.schema, store, sources, piece_rows, self._inputs.shared_out)

    def stop(self) -> None:
        super().stop()
        # A traceback that the caller keeps must not keep the rows.
        self._writers, self._readers = [], []

    def _await_tasks(self) -> None:
        # The calling thread only waits, so that Ctrl-C reaches it at once.
        total = sum(task.piece.size or 0 for task in self._tasks)
        with progress_bar("load", total or None) as show:
            for task in self._tasks:
                while not self._wait(lambda: task.done, _POLL_SECONDS):  # noqa: B023
                    show(sum(self._bytes_by_worker))
                show(sum(self._bytes_by_worker))
                self._raise_if_failed(task)

    def _join_rows(self) -> _native.Store:
        parts = [writer.take() for writer in self._writers]
        taken = [0] * len(parts)
        runs: list[Run] = []
        for task in self._tasks:
            first = taken[task.worker]
            taken[task.worker] += task.rows
            runs.append((parts[task.worker], first, first + task.rows))
        return _native.concatenate(self.schema.native, parts, runs)

    def _collect(self, task: Task, writer: _native.RowWriter) -> None:
        # Joining the workers' rows needs a second copy of their index.
        index_bytes = writer.rows * _native.INDEX_BYTES_PER_ROW
        self._memory_by_worker[task.worker] = writer.memory + index_bytes
        if self._budget and sum(self._memory_by_worker) > self._budget.available:
            raise DataError(
                f"the load needs more than the {self._budget.available} bytes of memory that "
                f"{self._budget.name} leaves; load fewer files on each trainer, or release the "
                "earlier data first",
                path=task.piece.path,
            )
