"""Making a stream's batches on a Python thread, which can wait for the readers."""

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from queue import SimpleQueue
from typing import TypeVar

from fleetfeed.common import metrics
from fleetfeed.errors import ConfigError

T = TypeVar("T")
_STOP_SECONDS = 0.5


def prepared_ahead(
    items: Iterator[T], depth: int, interrupt: Callable[[], None]
) -> Generator[T, None, None]:
    """The items, of which up to `depth` are made before they are asked for.

    An error comes in its turn. `interrupt` is called at the end, to wake a maker that is waiting.
    """
    ready: SimpleQueue[T | BaseException] = SimpleQueue()
    wanted: SimpleQueue[bool] = SimpleQueue()
    maker = threading.Thread(target=_make, args=[items, depth, wanted, ready], daemon=True)
    pid = os.getpid()
    try:
        if depth == 0:
            yield from items
            return
        maker.start()
        while os.getpid() == pid:
            with metrics.timing("batch_wait_seconds") if ready.empty() else nullcontext():
                item = ready.get()
            if isinstance(item, StopIteration):
                return
            if isinstance(item, BaseException):
                raise item
            wanted.put(True)
            yield item
        raise ConfigError("a forked child cannot go on with a pass that its parent began")
    finally:
        wanted.put(False)
        interrupt()
        await_threads([maker])


def await_threads(threads: Iterable[threading.Thread]) -> None:
    """One may be stuck in a system call, say on a named pipe, and is then left behind."""
    deadline = time.monotonic() + _STOP_SECONDS
    for thread in threads:
        if (
            thread.is_alive()
            and thread is not threading.current_thread()
            and not sys.is_finalizing()
        ):
            thread.join(max(0, deadline - time.monotonic()))


def _make(
    items: Iterator[T], room: int, wanted: SimpleQueue[bool], ready: SimpleQueue[T | BaseException]
) -> None:
    try:
        while True:
            while room == 0 or not wanted.empty():
                if not wanted.get():
                    return
                room += 1
            ready.put(next(items))
            room -= 1
    except StopIteration:
        ready.put(StopIteration())
    except BaseException as error:
        ready.put(error)
