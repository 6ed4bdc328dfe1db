"""The one reader pipeline: threads that turn the pieces of files into rows, and their errors."""

import sys
import threading
import time
import warnings
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.common.forks import Owner
from fleetfeed.common.frames import caller_level, dropping_locals_on_error
from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.formats.lines import BadText
from fleetfeed.dataset.formats.reader import Reader
from fleetfeed.dataset.formats.readings import with_readings
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.loading.absent_names import require_seen
from fleetfeed.dataset.loading.bad_lines import SkippedLines, explain
from fleetfeed.dataset.loading.cache import Cache
from fleetfeed.dataset.loading.caching_reader import CachingReader
from fleetfeed.dataset.loading.inputs import Inputs
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError

_SKIPPED_LINES_KEPT, _SKIPPED_LINES_SHOWN = 20, 3
_STOP_SECONDS = 0.5


@dataclass(eq=False)
class Task:
    """The reading of one piece, and how far it has come."""

    number: int
    piece: Piece
    first_of_file: int  # That task's number.
    stop: threading.Event = field(default_factory=threading.Event)
    done: bool = False
    worker: int = 0
    rows: int = 0
    lines: int = 0
    bytes: int = 0
    error: BaseException | None = None
    # The first few bad lines, each with the number of the piece's lines before its chunk.
    skipped: list[tuple[int, _native.BadLine]] = field(default_factory=list)


class _TooManyErrors(Exception):
    pass


class Pipeline:
    """Pieces are begun in file order. A subclass says what becomes of their rows."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.skipped = SkippedLines()  # Set once all is read.
        self.findings = Findings()
        self._tasks: list[Task] = []
        self._tasks_by_file: list[list[Task]] = []
        self._skipped_count = 0
        self._lines_before: dict[Task, int] = {}
        self._threads: list[threading.Thread] = []
        self._changed = threading.Condition()
        self._is_stopped = False
        self._is_resumed = False  # Then the rest of the files may well lack what their start had.
        self._owner = Owner()

    def stop(self) -> None:
        """Ends the threads and their commands."""
        if self._owner.forked or sys.is_finalizing():
            return  # The threads are gone, and may have taken a lock with them.
        self._is_stopped = True
        self._stop_from(0)
        # A thread that is stuck in a system call, say on a named pipe, is left behind.
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in set(self._threads) - {threading.current_thread()}:
            thread.join(max(0, deadline - time.monotonic()))
        self._threads = []

    def _open(self, inputs: Inputs, schema: Schema | None = None) -> None:
        """Cuts the files into tasks, and makes a reader and a row writer for each thread."""
        settings, self.inputs = self.settings, inputs
        settings.require_consistent()
        table = inputs.pieces[0].data if inputs.pieces else None
        self.schema = schema or with_readings(settings, table).schema(inputs.reader_type.has_names)
        if not self.schema.slots:
            raise ConfigError("the dataset has no slots in use: call init(use_var=[...]) first")
        for whole in inputs.pieces:
            self._add_tasks(whole)
        self._writers = [
            _native.RowWriter(self.schema.native, settings.drop_zeros)
            for _ in range(min(settings.thread_num, len(self._tasks)))
        ]
        self._cache = Cache.of(settings, self.schema, self.findings)
        self._readers = list(map(self._new_reader, self._writers))
        for name in inputs.reader_type.settings_ignored(settings) if self._readers else ():
            _warn(f"the setting {name} has no effect on this format")
        self._bytes_by_worker = [0] * len(self._writers)
        self._unclaimed = iter(self._tasks)

    def _new_reader(self, writer: _native.RowWriter) -> Reader | CachingReader:
        make = partial(self.inputs.reader_type, self.schema, self.settings, writer)
        if self._cache:
            return CachingReader(self._cache, make, writer, self.findings)
        return make(self.findings)

    def _start(self) -> None:
        for worker in range(len(self._readers)):
            thread = threading.Thread(target=self._work, args=[worker], daemon=True)
            thread.start()
            self._threads.append(thread)

    def _collect(self, task: Task, writer: _native.RowWriter) -> None:
        """Called on the task's thread whenever the writer has more rows."""
        raise NotImplementedError

    def _add_tasks(self, whole: Piece) -> None:
        parts = whole.cut()
        splits = len(parts) > 1 and self.inputs.reader_type.can_split(whole, self.settings)
        first, pieces = len(self._tasks), parts if splits else [whole]
        tasks = [Task(number, piece, first) for number, piece in enumerate(pieces, first)]
        self._tasks += tasks
        self._tasks_by_file.append(tasks)

    def _refuse_forked_child(self) -> None:
        if self._owner.forked:
            raise ConfigError("a forked child cannot go on with files its parent began to read")

    def _work(self, worker: int) -> None:
        while (task := self._claim()) and not task.stop.is_set():
            try:
                with dropping_locals_on_error():
                    self._read(task, worker)
            except BaseException as error:
                task.error = error
                # Earlier pieces go on, so that the error reported is the first in file order.
                self._stop_from(task.number + 1)
            with self._changed:
                task.done = True
                self._changed.notify_all()

    def _claim(self) -> Task | None:
        with self._changed:
            return None if self._is_stopped else next(self._unclaimed, None)

    def _stop_from(self, number: int) -> None:
        with self._changed:
            for task in self._tasks[number:]:
                task.stop.set()
            self._changed.notify_all()

    def _read(self, task: Task, worker: int) -> None:
        task.worker, writer, reader = worker, self._writers[worker], self._readers[worker]
        writer.next_number = first_number = task.number << _native.RECORD_BITS
        with closing(reader.chunks(task.piece, task.stop)) as chunks:
            try:
                for chunk in chunks:
                    rows, size = writer.next_number - first_number, chunk.piece_bytes
                    metrics.add(loaded_rows=rows - task.rows, loaded_bytes=size - task.bytes)
                    self._bytes_by_worker[worker] += size - task.bytes
                    task.rows, task.bytes = rows, size
                    if skipped := reader.take_skipped():
                        self._note_skipped(task, skipped)
                    task.lines += chunk.lines
                    self._collect(task, writer)
                    if task.stop.is_set():
                        return
            except _native.BadLine:
                task.rows = writer.next_number - first_number
                self._collect(task, writer)  # A stream yields what came before it.
                raise

    def _note_skipped(self, task: Task, skipped: list[_native.BadLine]) -> None:
        room = _SKIPPED_LINES_KEPT - len(task.skipped)
        task.skipped += [(task.lines, bad) for bad in skipped[:room]]
        with self._changed:
            self._skipped_count += len(skipped)
            if self._skipped_count > self.settings.max_errors:
                raise _TooManyErrors

    def _conclude(self) -> None:
        """Once every piece is read: tells of skipped lines, and of what only the whole shows."""
        if self._cache:
            self._cache.trim()
        rows = sum(task.rows for task in self._tasks)
        if self._skipped_count:
            self.skipped = SkippedLines(self._skipped_count, self._first_skipped(len(self._tasks)))
            shown = "\n".join(map(str, self.skipped.first[:_SKIPPED_LINES_SHOWN]))
            _warn(f"skipped {self._skipped_count} bad lines and kept {rows}. The first:\n{shown}")
        if not self._is_resumed:
            self._require_plausible(rows)

    def _require_plausible(self, rows: int) -> None:
        if rows:
            unseen = set.intersection(*(each.unseen_names() for each in self._readers))
            require_seen(unseen, self.inputs, self.schema, self.settings)
        # A generator that forgets to run exits with 0, like one that filters every line out.
        filled = [task.piece.path for task in self._tasks if task.piece.size != 0]
        if self.settings.pipes and filled and not any(task.lines for task in self._tasks):
            raise DataError(
                "pipe_command printed nothing, for this file or any other: if it is meant to leave "
                "every row out, have it print an empty line",
                path=filled[0],
            )

    def _raise_if_failed(self, task: Task) -> None:
        """Line numbers need the tasks before this one to be done."""
        if isinstance(error := task.error, (_native.BadLine, BadText)):
            raise self._explain(error, task, task.lines) from None
        if isinstance(error, _TooManyErrors):
            first = self._first_skipped(task.number + 1)[0]
            problem = f"there are more bad lines than max_errors={self.settings.max_errors}"
            message = f"{problem}. This is the first: {first.args[0]}"
            raise DataError(message, path=first.path, line=first.line, slot=first.slot) from None
        if isinstance(error, MemoryError):
            raise DataError("the system has no more memory for the load", path=task.piece.path)
        if error:
            raise error from None

    def _first_skipped(self, task_count: int) -> tuple[DataError, ...]:
        tasks = self._tasks[:task_count]
        errors = (self._explain(bad, task, lines) for task in tasks for lines, bad in task.skipped)
        return tuple(islice(errors, _SKIPPED_LINES_KEPT))

    def _explain(self, error: _native.BadLine | BadText, task: Task, lines: int) -> DataError:
        """The error counts its line from the start of a chunk, `lines` lines into the piece."""
        earlier = self._tasks[task.first_of_file : task.number]
        if (first := self._tasks[task.first_of_file]) not in self._lines_before:
            self._lines_before[first] = self.inputs.reader_type.lines_before(first.piece)
        line = 1 + self._lines_before[first] + sum(each.lines for each in earlier) + lines
        among_good_lines = any(each.rows for each in [*earlier, task])
        return explain(error, task.piece.path, line, self.schema, self.settings, among_good_lines)


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=caller_level())
