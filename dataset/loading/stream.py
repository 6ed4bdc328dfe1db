"""Files to rows in file order, read no further ahead than a fixed amount of memory."""

from collections import defaultdict, deque
from collections.abc import Iterator

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.common.background import POLL_SECONDS
from fleetfeed.dataset.loading.inputs import Inputs
from fleetfeed.dataset.loading.pipeline import Pipeline, Task
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError

_BYTES_AHEAD_PER_THREAD = 16 << 20
# That holds a piece for each of six threads. Only commands are so slow that more must run at once.
_MOST_BYTES_AHEAD = 48 << 20
_STORE_OVERHEAD_BYTES = 1 << 10
_ROWS_IN_CHECKSUM = 256


class Stream(Pipeline):
    """Its threads run inside a `with` block."""

    def __init__(
        self, inputs: Inputs, settings: Settings, free_memory: int, schema: Schema | None = None
    ) -> None:
        """`free_memory` is this trainer's part of the system's."""
        super().__init__(settings)
        self._open(inputs, schema)
        self._free_memory = free_memory
        self._room = min(_BYTES_AHEAD_PER_THREAD * len(self._writers), free_memory // 8)
        if not settings.pipes:
            self._room = min(self._room, _MOST_BYTES_AHEAD)
        self._unfinished = deque(self._tasks)  # The first is the one whose rows come next.
        self._unread: dict[Task, deque[_native.Store]] = defaultdict(deque)
        # Rows that have left the readers' room, for the next batch.
        self._runs: deque[Run] = deque()
        self._rows_in_runs = 0
        self._rows_from_first = 0  # Those that the first unfinished task has handed over.
        self._is_concluded = False
        self.first_rows_checksum = 0  # Once there are any.

    def __enter__(self) -> None:
        self._start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stores(self) -> Iterator[_native.Store]:
        """All rows, as the readers made them."""
        while (store := self._next_store(wait=True)) is not None:
            yield store
        self._conclude()

    def _conclude(self) -> None:
        if not self._is_concluded:
            self._is_concluded = True
            super()._conclude()

    def again(self, cure: str) -> "Stream":
        """A new stream of the same files, whose rows have the same schema."""
        for piece in self.inputs.pieces:
            if piece.data is None and piece.file.is_local and piece.file.size is None:
                problem = f"the rows must be read again, and this is no regular file: {cure}"
                raise DataError(problem, path=piece.path)
        return Stream(self.inputs, self.settings, self._free_memory, self.schema)

    def has(self, rows: int, wait: bool = False) -> bool:
        """Whether that many rows are there to take. Only waiting for them can raise an error."""
        while self._rows_in_runs < rows and (store := self._next_store(wait)) is not None:
            self._runs.append((store, 0, len(store)))
            self._rows_in_runs += len(store)
        return self._rows_in_runs >= rows

    def take(self, rows: int) -> list[Run]:
        """That many rows, or fewer at the end of the files."""
        taken: list[Run] = []
        while rows and (run := self.take_run(rows, wait=True)):
            taken.append(run)
            rows -= run[2] - run[1]
        return taken

    def take_run(self, most: int, wait: bool) -> Run | None:
        """The next rows of one store. None if it would have to wait, or the files have ended."""
        if not self.has(1, wait):
            if wait:
                self._conclude()
            return None
        store, first, end = self._runs.popleft()
        count = min(most, end - first)
        if first + count < end:
            self._runs.appendleft((store, first + count, end))
        self._rows_in_runs -= count
        return store, first, first + count

    def estimate_rows_left(self) -> int | None:
        """By the rows that the bytes read so far had. None if the files' sizes do not tell."""
        rows, size = sum(task.rows for task in self._tasks), sum(self._bytes_by_worker)
        left = self._rows_in_runs - self._rows_from_first
        for task in self._unfinished:
            piece = task.piece
            if task.done:
                left += task.rows
            elif piece.data is not None:
                left += len(next(iter(piece.data.values())))
            elif piece.size is None or self.settings.pipes or not size:
                return None
            else:
                left += task.rows + max(0, piece.size - task.bytes) * rows // size
        return max(0, left)

    def _next_store(self, wait: bool) -> _native.Store | None:
        self._refuse_forked_child()
        with self._changed:
            while self._unfinished:
                task = self._unfinished[0]
                if self._unread[task]:
                    store = self._unread[task].popleft()
                    self._room += _cost(store)
                    self._rows_from_first += len(store)
                    self.first_rows_checksum = self.first_rows_checksum or self._checksum_of(store)
                    self._changed.notify_all()
                    return store
                if task.done and not task.error:
                    del self._unread[self._unfinished.popleft()]
                    self._rows_from_first = 0
                    self._changed.notify_all()
                elif wait:
                    self._raise_if_failed(task)
                    with metrics.timing("batch_wait_seconds"):
                        self._changed.wait(POLL_SECONDS)
                else:
                    break
        return None

    def _checksum_of(self, store: _native.Store) -> int:
        """A command's rows come in bursts of any size, so only its first is sure to be there."""
        rows = min(len(store), 1 if self.settings.pipes else _ROWS_IN_CHECKSUM)
        return _native.checksum_in_order(store.part(0, rows), 0)

    def _collect(self, task: Task, writer: _native.RowWriter) -> None:
        if not writer.rows:
            return
        store = writer.take()
        with self._changed:
            self._changed.wait_for(lambda: self._may_add(task) or task.stop.is_set())
            self._unread[task].append(store)
            self._room -= _cost(store)
            self._changed.notify_all()

    def _may_add(self, task: Task) -> bool:
        # Later pieces may have taken all the room, and only the one that comes next can free any.
        return self._room > 0 or (task is self._unfinished[0] and not self._unread[task])


def _cost(store: _native.Store) -> int:
    return store.memory + _STORE_OVERHEAD_BYTES
