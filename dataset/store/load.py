"""Reading all of a trainer's files into one store."""

import logging
import os
import time
from contextlib import nullcontext
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.common.background import POLL_SECONDS, Background
from fleetfeed.common.gil import short_switch_interval
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.io.redaction import redacted
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.pipeline import Pipeline, Task
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError
from fleetfeed.proto.coordinator_pb2 import Budget

_log = logging.getLogger("fleetfeed")


class Source(NamedTuple):
    """A file, or a byte range of one, that a trainer loaded."""

    path: bytes  # The file's key, which goes to other ranks.
    start: int
    piece_rows: tuple[int, ...]  # The rows in each piece that the readers cut it into.

    @property
    def rows(self) -> int:
        return sum(self.piece_rows)

    def __repr__(self) -> str:
        return f"Source({redacted(os.fsdecode(self.path))!r}, {self.start}, {self.piece_rows})"


class Load(Pipeline):
    def __init__(self, listing: Listing, settings: Settings, budget: Budget | None) -> None:
        super().__init__(settings)
        self._listing, self._budget = listing, budget
        self._started = time.monotonic()
        self._is_preload = False
        self._beginning: Background[None] | None = None

    def begin_in_background(self) -> None:
        """Listing and opening files can be slow too, as in an object store."""
        self._is_preload = True
        self._beginning = Background("the preload", self._begin)

    def finish(self, show_progress: bool) -> tuple[_native.Store, tuple[Source, ...]]:
        """Returns all of the files' rows, or raises the first error in file order."""
        try:
            if self._beginning:
                self._beginning.result()
            else:
                self._begin()
            self._await_tasks(show_progress)
            self._conclude()
            store = self._join_rows()
        finally:
            self.stop()
        sources = tuple(
            Source(os.fsencode(piece.file.key), piece.start, tuple(task.rows for task in tasks))
            for piece, tasks in zip(self.inputs.pieces, self._tasks_by_file, strict=True)
        )
        message = "loaded %d instances from %d files in %.2f s, holding %d bytes"
        _log.info(message, len(store), len(sources), time.monotonic() - self._started, store.memory)
        return store, sources

    def stop(self) -> None:
        super().stop()
        # A traceback that the caller keeps must not keep the rows.
        self._writers, self._readers = [], []

    def _begin(self) -> None:
        self._open(self._listing.resolve(self.settings))
        self._memory_by_worker = [0] * len(self._writers)
        self._start()

    def _work(self, worker: int) -> None:
        with short_switch_interval() if self._is_preload else nullcontext():
            super()._work(worker)

    def _await_tasks(self, show_progress: bool) -> None:
        """The calling thread only waits, so that Ctrl-C reaches it at once."""
        self._refuse_forked_child()
        total = sum(task.piece.size or 0 for task in self._tasks)
        with progress_bar("load", total or None, show_progress) as show:
            for task in self._tasks:
                while not task.done:
                    with self._changed:
                        self._changed.wait_for(lambda: task.done, POLL_SECONDS)  # noqa: B023
                    show(sum(self._bytes_by_worker))
                self._raise_if_failed(task)

    def _join_rows(self) -> _native.Store:
        """Indexes the workers' rows in file order, without copying a row."""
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
