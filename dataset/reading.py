"""The one reader pipeline: threads that turn the pieces of files into rows, and their errors."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from fleetfeed.dataset import _native
from fleetfeed.dataset.ahead import await_threads
from fleetfeed.dataset.formats import reader_type
from fleetfeed.dataset.frames import caller_level, dropping_locals_on_error
from fleetfeed.dataset.lines import MAX_LINE_BYTES, LineTooLong
from fleetfeed.dataset.pieces import Piece
from fleetfeed.dataset.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError

_OTHER_ENCODINGS = {
    b"\x1f\x8b": "this is gzip data, which is decompressed only if the name ends in .gz",
    **dict.fromkeys([b"\xff\xfe", b"\xfe\xff"], "this is UTF-16; convert it to UTF-8"),
}


@dataclass(eq=False)
class Task:
    """One piece, and what has come of it so far."""

    number: int
    piece: Piece
    stop: threading.Event = field(default_factory=threading.Event)
    done: bool = False
    worker: int = 0
    rows: int = 0
    lines: int = 0
    error: BaseException | None = None


class Reading:
    """Pieces are begun in file order. A subclass says what becomes of their rows."""

    def __init__(self, paths: Sequence[str], settings: Settings) -> None:
        settings.require_consistent()
        self.schema = Schema(settings)
        if not self.schema.slots:
            raise ConfigError("the dataset has no slots in use: call init(use_var=[...]) first")
        self._reader_type = reader_type(settings)
        self._tasks: list[Task] = []
        self._tasks_by_file: list[list[Task]] = []
        for path in paths:
            pieces = self._reader_type.cut(path, settings)
            tasks = [Task(*numbered) for numbered in enumerate(pieces, len(self._tasks))]
            self._tasks += tasks
            self._tasks_by_file.append(tasks)
        self._writers = [
            _native.RowWriter(self.schema.native, settings.drop_zeros)
            for _ in range(min(settings.thread_num, len(self._tasks)))
        ]
        self._readers = [self._reader_type(self.schema, settings, each) for each in self._writers]
        self._bytes_by_worker = [0] * len(self._writers)
        self._unclaimed = iter(self._tasks)
        self._threads: list[threading.Thread] = []
        self._changed = threading.Condition()
        self._pid = os.getpid()

    def start(self) -> None:
        for worker in range(len(self._readers)):
            thread = threading.Thread(target=self._work, args=[worker], daemon=True)
            thread.start()
            self._threads.append(thread)

    def stop(self) -> None:
        """Ends the threads and their commands."""
        if os.getpid() != self._pid or sys.is_finalizing():
            return  # The threads are gone, and may have taken a lock with them.
        self._stop_from(0)
        await_threads(self._threads)

    def _collect(self, task: Task, writer: _native.RowWriter) -> None:
        """Called on the task's thread whenever the writer has more rows."""
        raise NotImplementedError

    def _wait(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        if os.getpid() != self._pid:
            raise ConfigError(
                "a forked child cannot go on with files that its parent began to read"
            )
        with self._changed:
            return bool(self._changed.wait_for(condition, timeout))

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
            return next(self._unclaimed, None)

    def _stop_from(self, number: int) -> None:
        with self._changed:
            for task in self._tasks[number:]:
                task.stop.set()
            self._changed.notify_all()

    def _read(self, task: Task, worker: int) -> None:
        task.worker, writer = worker, self._writers[worker]
        writer.next_number = first_number = task.number << _native.RECORD_BITS
        bytes_before = self._bytes_by_worker[worker]
        with closing(self._readers[worker].read(task.piece, task.stop)) as chunks:
            try:
                for chunk in chunks:
                    task.lines += chunk.lines
                    task.rows = writer.next_number - first_number
                    self._bytes_by_worker[worker] = bytes_before + chunk.piece_bytes
                    self._collect(task, writer)
                    if task.stop.is_set():
                        return
            except _native.BadLine:
                self._collect(task, writer)  # A stream yields what came before it.
                raise

    def _warn_of_barren_files(self) -> None:
        """A generator that forgets to run exits with 0, like one that filters every line out."""
        barren = [
            t.piece for t in self._tasks if t.piece.command and t.piece.size != 0 and not t.rows
        ]
        if barren:
            more = f" and {len(barren) - 1} more files" if len(barren) > 1 else ""
            warnings.warn(
                f"pipe_command printed no instances for {barren[0].path}{more}",
                RuntimeWarning,
                stacklevel=caller_level(),
            )

    def _raise_if_failed(self, task: Task) -> None:
        """The pieces before it must be done."""
        if task.error:
            tasks = next(tasks for tasks in self._tasks_by_file if task in tasks)
            line = 1 + sum(each.lines for each in tasks if each.number <= task.number)
            raise self._explain(task.error, task.piece, line) from None

    def _explain(self, error: BaseException, piece: Piece, line: int) -> BaseException:
        """`line` is the first that was not parsed."""
        slot = None
        if isinstance(error, _native.BadLine):
            skipped, place, problem, token, text = error.args
            line += skipped
            slot = self.schema.inputs[place][0] if place >= 0 else None
            problem += f" {_quote(token)}" if token else ""
            if self._reader_type.has_lines:
                problem += f"; the line is {_quote(text)}"
            if line == 1:
                problem = _OTHER_ENCODINGS.get(text[:2], problem)
        elif isinstance(error, LineTooLong):
            problem = f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
        elif isinstance(error, MemoryError):
            return DataError("the system has no more memory for the load", path=piece.path)
        else:
            return error
        if piece.command:
            problem = f"in the output of pipe_command, {problem}"
        return DataError(problem, path=piece.path, line=line, slot=slot)


def _quote(text: bytes) -> str:
    return repr(text.decode(errors="replace"))
