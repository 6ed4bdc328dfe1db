"""Driving a callable with a dataset's batches."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice

from fleetfeed.common import checks
from fleetfeed.dataset.paddle.datasets import DatasetBase
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.errors import ConfigError


def train_from_dataset(
    step: Callable[[Batch], object], dataset: Iterable[Batch], thread: int = 1
) -> int:
    """Calls a function for each batch of one pass.

    The first error ends the pass, and is raised once the calls in progress have finished.

    Args:
        step: The function, which takes a batch.
        dataset: A dataset, or any iterable of batches.
        thread: The number of threads, or 0 for the dataset's `thread_num`. With more than one, the
            calls overlap, in no fixed order.

    Returns:
        The number of calls.

    Raises:
        ConfigError: `step` is not callable, or `thread` is out of range.

    Examples:
        >>> ff.train_from_dataset(lambda batch: print(batch["label"]), ds)
        [1 0]
        [1 0]
        [0]
        3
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
        return _run_steps(step, batches, max(1, thread))


def _run_steps(step: Callable[[Batch], object], batches: Iterator[Batch], threads: int) -> int:
    # A pass knows that it has ended in training if the caller's thread took part in it.
    batches = chain(list(islice(batches, 1)), batches)
    lock, calls = threading.Lock(), 0
    errors: list[BaseException] = []

    def work() -> None:
        nonlocal calls
        try:
            while True:
                with lock:
                    if errors or (batch := next(batches, None)) is None:
                        return
                    calls += 1
                step(batch)
        except BaseException as error:
            errors.append(error)

    helpers = [threading.Thread(target=work, daemon=True) for _ in range(threads - 1)]
    for helper in helpers:
        helper.start()
    work()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]
    return calls
