"""Reading all of a trainer's files into memory, or onto disk once they pass its limit."""

import logging
import os
import time
from contextlib import nullcontext
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.common.background import POLL_SECONDS, Background
from fleetfeed.common.gil import short_switch_interval
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.formats.readings import as_found
from fleetfeed.dataset.io.redaction import redacted
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.pipeline import Pipeline, Task
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.budget import Budget, Gauge
from fleetfeed.dataset.store.rows import MemoryRows, Rows
from fleetfeed.dataset.store.spill import Spill
from fleetfeed.dataset.store.spill_writers import SpillWriter
from fleetfeed.errors import DataError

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
    def __init__(self, listing: Listing, settings: Settings, budget: Budget) -> None:
        """The budget holds the rows that this load will replace."""
        super().__init__(settings)
        self._listing, self.budget = listing, budget
        self._space, self._gauge = budget.space, Gauge(budget)
        self._overflow: SpillWriter | None = None
        self._bytes_drained = 0
        self._started = time.monotonic()
        self._is_preload = False
        self._beginning: Background[None] | None = None

    def begin_in_background(self) -> None:
        """Listing and opening files can be slow too, as in an object store."""
        self._is_preload = True
        self._beginning = Background("the preload", self._begin)

    def finish(self) -> tuple[Rows, tuple[Source, ...]]:
        """Returns all of the files' rows, or raises the first error in file order."""
        try:
            if self._beginning:
                self._beginning.result()
            else:
                self._begin()
            self._await_tasks()
            self._conclude()
            self.schema.cut_times = frozenset(self.findings.cut_times)
            self.schema.note_readings(as_found(self.schema, self.findings, is_whole=True))
            rows = self._join_spilled_rows() if self._overflow else self._join_rows()
        finally:
            self.stop()
        sources = tuple(
            Source(os.fsencode(piece.file.key), piece.start, tuple(task.rows for task in tasks))
            for piece, tasks in zip(self.inputs.pieces, self._tasks_by_file, strict=True)
        )
        message = "loaded %d instances from %d files in %.2f s, holding %d bytes"
        _log.info(message, len(rows), len(sources), time.monotonic() - self._started, rows.memory)
        if rows.disk:
            _log.info("the load spilled them: %d bytes in %s", rows.disk, self.settings.spill_dir)
        return rows, sources

    def stop(self) -> None:
        super().stop()
        # A traceback that the caller keeps must not keep the rows.
        self._writers, self._readers, self._overflow = [], [], None

    def _begin(self) -> None:
        if self._space:
            self._space.require_usable()
        self._open(self._listing.resolve(self.settings))
        self.folder = self.inputs.folder
        self._memory_by_worker = [0] * len(self._writers)
        self._rows_by_worker = [0] * len(self._writers)
        self._input_bytes = sum(task.piece.size or 0 for task in self._tasks)
        self._start()

    def _work(self, worker: int) -> None:
        with short_switch_interval() if self._is_preload else nullcontext():
            super()._work(worker)

    def _await_tasks(self) -> None:
        """The calling thread only waits, so that Ctrl-C reaches it at once."""
        self._refuse_forked_child()
        with progress_bar("load", self._input_bytes or None) as show:
            for task in self._tasks:
                while not task.done:
                    with self._changed:
                        self._changed.wait_for(lambda: task.done, POLL_SECONDS)  # noqa: B023
                    show(sum(self._bytes_by_worker))
                self._raise_if_failed(task)

    def _join_rows(self) -> Rows:
        """Indexes the workers' rows in file order, without copying a row."""
        parts = [writer.finish() for writer in self._writers]
        taken = [0] * len(parts)
        runs: list[Run] = []
        for task in self._tasks:
            first = taken[task.worker]
            taken[task.worker] += task.rows
            runs.append((parts[task.worker], first, first + task.rows))
        return MemoryRows(self.schema, _native.concatenate(self.schema.native, parts, runs))

    def _join_spilled_rows(self) -> Rows:
        for writer in self._writers:
            overflow = self._spill(writer)
        return Spill(overflow.finish())

    def _collect(self, task: Task, writer: _native.RowWriter) -> None:
        self._memory_by_worker[task.worker] = writer.memory
        self._rows_by_worker[task.worker] = writer.rows
        # Joining the workers' rows needs a second copy of their index.
        taken = sum(self._memory_by_worker)
        to_come = sum(self._rows_by_worker) * _native.INDEX_BYTES_PER_ROW
        if self._overflow:
            self._spill(writer)
        elif exceeded := self._gauge.exceeded(taken, to_come):
            if not self._space:
                needed = self._of_all_input(taken + to_come)
                raise DataError(
                    f"the load needs more than the {exceeded.available} bytes of memory that "
                    f"{exceeded.name} leaves, and {needed} or more in all; "
                    "set spill_dir, load fewer files on each trainer, or release the earlier data "
                    "first",
                    path=task.piece.path,
                )
            self._spill(writer)

    def _spill(self, writer: _native.RowWriter) -> SpillWriter:
        """Once some rows are on disk all go there, which leaves the memory for sorting them."""
        assert self._space
        with self._changed:
            self._bytes_drained += writer.memory - writer.rows * _native.INDEX_BYTES_PER_ROW
        so_far = max(self._bytes_drained, sum(self._memory_by_worker))
        with self._space.writing(self._of_all_input(so_far)):
            with self._changed:
                if not self._overflow:
                    self._overflow = SpillWriter(self._space, self.schema, by_number=True)
                overflow = self._overflow
            overflow.drain(writer)
        return overflow

    def _of_all_input(self, size: int) -> int:
        """An estimate from the size of the rows so far, and the part of the input they are of."""
        done, total = sum(self._bytes_by_worker), self._input_bytes
        if table := self._listing.table:
            done, total = self._tasks[0].rows, len(next(iter(table.values())))
        return max(size, size * total // max(1, done))
