"""The event loop that runs all of a fleet's gRPC, on a thread of its own."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from fleetfeed.errors import FleetError

T = TypeVar("T")

# A signal may land on another thread, so the main one must wake now and then to handle it.
POLL_SECONDS = 0.1


class BackgroundLoop:
    def __init__(self) -> None:
        self._loop = asyncio.SelectorEventLoop()
        self._stopped = False
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="fleetfeed-grpc", daemon=True)
        self._thread.start()

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """The future is cancelled if the loop stops first."""
        with self._lock:
            if not self._stopped:
                return asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        coroutine.close()
        future: Future[T] = Future()
        future.cancel()
        return future

    def stop(self, timeout: float) -> None:
        with self._lock:
            self._stopped = True
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(timeout)

    def _run(self) -> None:
        asyncio.set_event_loop(self._loop)
        self._loop.run_forever()
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        self._loop.close()


def is_done(future: Future[Any], timeout: float = POLL_SECONDS) -> bool:
    return future.done() or bool(wait([future], timeout).done)


def result_of(future: Future[T]) -> T:
    """Blocks, but never against Ctrl-C."""
    while not is_done(future):
        pass
    if future.cancelled():
        raise FleetError("this trainer's fleet was closed meanwhile")
    return future.result()
