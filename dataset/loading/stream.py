"""Files to rows in file order, read no further ahead than a fixed amount of memory."""

from collections import defaultdict, deque
from collections.abc import Iterator

from fleetfeed import _native
from fleetfeed.dataset.loading.inputs import Inputs
from fleetfeed.dataset.loading.pipeline import Reading, Task
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.settings import Settings

_BYTES_AHEAD_PER_THREAD = 16 << 20
_STORE_OVERHEAD_BYTES = 1 << 10


class Stream(Reading):
    def __init__(self, inputs: Inputs, settings: Settings) -> None:
        super().__init__(inputs, settings)
        self._room = settings.memory_limit or _BYTES_AHEAD_PER_THREAD * len(self._writers)
        self._unread: dict[Task, deque[_native.Store]] = defaultdict(deque)
        self._awaited: Task | None = None

    def batches(self, batch_size: int) -> Iterator[list[Run]]:
        """The rows of each batch; only the last may be short. `stop` ends them early."""
        runs: list[Run] = []
        missing = batch_size
        for store in self.stores():
            first = 0
            while first < len(store):
                last = min(first + missing, len(store))
                runs.append((store, first, last))
                missing, first = missing - (last - first), last
                if missing == 0:
                    yield runs
                    runs, missing = [], batch_size
        if runs:
            yield runs

    def stores(self) -> Iterator[_native.Store]:
        for task in self._tasks:
            while (store := self._next_store(task)) is not None:
                yield store
            self._raise_if_failed(task)
            if task.stop.is_set():
                return
        self._conclude()

    def _next_store(self, task: Task) -> _native.Store | None:
        self._refuse_forked_child()  # Before it meets a lock that may never open.
        with self._changed:
            self._awaited = task
            self._changed.notify_all()
            self._wait(lambda: self._unread[task] or task.done or task.stop.is_set())
            if not self._unread[task]:
                del self._unread[task]
                return None
            store = self._unread[task].popleft()
            self._room += _cost(store)
            self._changed.notify_all()
            return store

    def _collect(self, task: Task, writer: _native.RowWriter) -> None:
        if not writer.rows:
            return
        store = writer.take()
        with self._changed:
            # Later pieces may have taken all the room, and only the awaited one can free any.
            self._wait(
                lambda: (
                    self._room > 0
                    or (task is self._awaited and not self._unread[task])
                    or task.stop.is_set()
                )
            )
            self._unread[task].append(store)
            self._room -= _cost(store)
            self._changed.notify_all()


def _cost(store: _native.Store) -> int:
    return store.memory + _STORE_OVERHEAD_BYTES
