"""Driving a callable with a dataset's batches."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from fleetfeed.common import checks
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.errors import ConfigError


def train_from_dataset(
    step: Callable[[Batch], object], dataset: Iterable[Batch], thread: int = 1
) -> int:
    """Calls `step(batch)` for each batch of one pass, and returns the number of calls.

    With more than one `thread`, calls overlap, in no fixed order; 0 takes the dataset's
    `thread_num`. The first error ends the pass, and is raised once the calls under way are over.
    """
    if not callable(step):
        raise ConfigError(
            f"step must be a function of a batch, not {step!r:.200}; for a Paddle program, "
            "call fleetfeed.paddle.train_from_dataset(exe, program, dataset)"
        )
    thread = checks.integer("thread", thread, 0, 1024)
    if thread == 0 and isinstance(dataset, DatasetBase):
        thread = dataset.get_thread_num()
    with closing(batch for batch in dataset) as batches:
        return _StepRunner(step, batches).run(helpers=max(0, thread - 1))


class _StepRunner:
    def __init__(self, step: Callable[[Batch], object], batches: Iterator[Batch]) -> None:
        self._step, self._batches = step, batches
        self._lock = threading.Lock()
        self._calls = 0
        self._errors: list[BaseException] = []

    def run(self, helpers: int) -> int:
        threads = [threading.Thread(target=self._work, daemon=True) for _ in range(helpers)]
        for thread in threads:
            thread.start()
        self._work()
        for thread in threads:
            thread.join()
        if self._errors:
            raise self._errors[0]
        return self._calls

    def _work(self) -> None:
        try:
            while (batch := self._take()) is not None:
                self._step(batch)
        except BaseException as error:
            self._errors.append(error)

    def _take(self) -> Batch | None:
        with self._lock:
            batch = None if self._errors else next(self._batches, None)
            self._calls += batch is not None
            return batch
