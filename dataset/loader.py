"""Files to a share, on several threads."""

import logging
import os
import threading
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

from fleetfeed.dataset import _native, memory
from fleetfeed.dataset.frames import dropping_locals_on_error
from fleetfeed.dataset.lines import MAX_LINE_BYTES, LineTooLong, line_chunks
from fleetfeed.dataset.pieces import Piece, cut_into_pieces, open_piece
from fleetfeed.dataset.progress import progress_bar
from fleetfeed.dataset.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.share import Share, Source
from fleetfeed.errors import DataError

_log = logging.getLogger("fleetfeed")
_POLL_SECONDS = 0.1
_STOP_SECONDS = 0.5
_OTHER_ENCODINGS = {
    b"\x1f\x8b": "this is gzip data, which is decompressed only if the name ends in .gz",
    **dict.fromkeys([b"\xff\xfe", b"\xfe\xff"], "this is UTF-16; convert it to UTF-8"),
}


@dataclass
class _Task:
    """One piece, and what has come of it so far."""

    number: int
    piece: Piece
    stop: threading.Event = field(default_factory=threading.Event)
    done: threading.Event = field(default_factory=threading.Event)
    reader: int = 0
    first_row: int = 0
    rows: int = 0
    lines: int = 0
    error: BaseException | None = None


def load(paths: Sequence[str], settings: Settings, held: int) -> Share:
    """Reads the files whole or raises. `held` is the memory of the share that this will replace."""
    started = time.perf_counter()
    share = _Load(paths, settings, held).run()
    _log.info(
        "loaded %d instances from %d files in %.2f s, holding %d bytes",
        len(share.store),
        len(paths),
        time.perf_counter() - started,
        share.store.memory,
    )
    return share


def empty_share(settings: Settings) -> Share:
    schema = Schema(settings)
    return Share(schema, _native.concatenate(schema.native, [], []))


class _Load:
    def __init__(self, paths: Sequence[str], settings: Settings, held: int) -> None:
        self._schema = Schema(settings)
        self._paths = paths
        self._tasks: list[_Task] = []
        self._tasks_by_file: list[list[_Task]] = []
        for path in paths:
            pieces = cut_into_pieces(path, settings.pipe_command)
            tasks = [_Task(*numbered) for numbered in enumerate(pieces, len(self._tasks))]
            self._tasks += tasks
            self._tasks_by_file.append(tasks)
        self._unclaimed = iter(self._tasks)
        self._claim_lock = threading.Lock()
        self._parsers = [
            _native.MultiSlotParser(self._schema.native, settings.extra_tokens == "ignore")
            for _ in range(min(settings.thread_num, len(self._tasks)))
        ]
        self._memory_by_reader = [0] * len(self._parsers)
        self._bytes_by_reader = [0] * len(self._parsers)
        self._budget = min(
            memory.budgets(settings.memory_limit, held), key=lambda b: b.available, default=None
        )

    def run(self) -> Share:
        try:
            self._read_all()
            self._raise_first_error()
            runs = [(task.reader, task.first_row, task.rows) for task in self._tasks]
            store = _native.concatenate(self._schema.native, self._parsers, runs)
        finally:
            self._parsers.clear()  # A traceback that the caller keeps must not keep the rows.
        self._warn_of_barren_files()
        piece_rows = tuple(tuple(task.rows for task in tasks) for tasks in self._tasks_by_file)
        sources = tuple(
            Source(os.fsencode(path), 0, sum(rows))
            for path, rows in zip(self._paths, piece_rows, strict=True)
        )
        return Share(self._schema, store, sources, piece_rows)

    def _read_all(self) -> None:
        """Returns when every piece is read, or every piece up to the first that failed."""
        # The calling thread only waits, so that Ctrl-C reaches it at once.
        readers = []
        total = sum(task.piece.size or 0 for task in self._tasks)
        try:
            for number in range(len(self._parsers)):
                reader = threading.Thread(target=self._work, args=[number], daemon=True)
                reader.start()
                readers.append(reader)
            with progress_bar("load", total or None) as show:
                for task in self._tasks:
                    while not task.done.wait(_POLL_SECONDS):
                        show(sum(self._bytes_by_reader))
                    show(sum(self._bytes_by_reader))
                    if task.error:
                        break
        finally:
            # A reader may be stuck in a system call, say on a named pipe, and is then left behind.
            self._stop_from(0)
            deadline = time.monotonic() + _STOP_SECONDS
            for reader in readers:
                reader.join(max(0, deadline - time.monotonic()))

    def _work(self, reader: int) -> None:
        while (task := self._claim()) and not task.stop.is_set():
            try:
                with dropping_locals_on_error():
                    self._read(task, reader)
            except BaseException as error:
                task.error = error
                # Earlier pieces go on, so that the error reported is the first in file order.
                self._stop_from(task.number)
            task.done.set()

    def _claim(self) -> _Task | None:
        with self._claim_lock:
            return next(self._unclaimed, None)

    def _stop_from(self, number: int) -> None:
        for task in self._tasks[number:]:
            task.stop.set()

    def _read(self, task: _Task, reader: int) -> None:
        parser = self._parsers[reader]
        task.reader, task.first_row = reader, parser.rows
        bytes_before = self._bytes_by_reader[reader]
        with open_piece(task.piece, task.stop) as (read, bytes_read):
            for text, size in line_chunks(read, starts_file=task.piece.start == 0):
                if task.stop.is_set():
                    return
                first_number = task.number << _native.RECORD_BITS | task.rows
                task.lines += parser.parse(text, size, first_number)
                task.rows = parser.rows - task.first_row
                self._bytes_by_reader[reader] = bytes_before + bytes_read()
                # Joining the readers' rows needs a second copy of their index.
                index_bytes = parser.rows * _native.INDEX_BYTES_PER_ROW
                self._memory_by_reader[reader] = parser.memory + index_bytes
                self._check_memory(task.piece.path)

    def _check_memory(self, path: str) -> None:
        if self._budget and sum(self._memory_by_reader) > self._budget.available:
            raise DataError(
                f"the load needs more than the {self._budget.available} bytes of memory that "
                f"{self._budget.name} leaves; load fewer files on each trainer, or release the "
                "earlier data first",
                path=path,
            )

    def _warn_of_barren_files(self) -> None:
        """A generator that forgets to run exits with 0, like one that filters every line out."""
        barren = [t.piece for t in self._tasks if t.piece.command and t.piece.size and not t.rows]
        if barren:
            more = f" and {len(barren) - 1} more files" if len(barren) > 1 else ""
            warnings.warn(
                f"pipe_command printed no instances for {barren[0].path}{more}",
                RuntimeWarning,
                stacklevel=5,
            )

    def _raise_first_error(self) -> None:
        for tasks in self._tasks_by_file:
            line = 1
            for task in tasks:
                line += task.lines
                if task.error:
                    raise self._explain(task.error, task.piece, line) from None

    def _explain(self, error: BaseException, piece: Piece, line: int) -> BaseException:
        """`line` is the first that was not parsed."""
        slot = None
        if isinstance(error, _native.BadLine):
            skipped, column, problem, token, text = error.args
            line += skipped
            slot = self._schema.columns[column].name if column >= 0 else None
            problem += f" {_quote(token)}" if token else ""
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
