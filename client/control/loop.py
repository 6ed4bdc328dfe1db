"""The event loop that runs all of this process's gRPC, on a thread of its own."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from functools import cache
from typing import Any, TypeVar
from weakref import WeakSet

import grpc

from fleetfeed.common.background import POLL_SECONDS
from fleetfeed.common.forks import Owner
from fleetfeed.errors import FleetError

T = TypeVar("T")


@cache
def _start_loop() -> tuple[asyncio.AbstractEventLoop, Owner]:
    """The loop, which never stops, and the process that it runs in."""
    loop = asyncio.SelectorEventLoop()

    def run() -> None:
        asyncio.set_event_loop(loop)
        # gRPC shuts down when its last object is freed, and can hang if that is at exit or in a
        # forked child. A daemon thread's variables are never freed. This channel never connects.
        keeps_grpc_up = grpc.aio.insecure_channel("127.0.0.1:1")  # noqa: F841
        loop.run_forever()

    threading.Thread(target=run, name="fleetfeed-grpc", daemon=True).start()
    return loop, Owner()


class BackgroundLoop:
    """One fleet's use of the loop."""

    def __init__(self) -> None:
        self._loop, owner = _start_loop()
        if owner.forked:
            raise FleetError(
                "a forked child cannot form a fleet once its parent has used gRPC: fork before "
                "the first init(), or start the process with 'spawn'"
            )
        self._unfinished: set[Future[Any]] = set()
        self._submitted: WeakSet[object] = WeakSet()
        self._stopped = False
        self._lock = threading.RLock()  # A pass that the collector drops may submit at any time.

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """The future is cancelled if `stop` comes first."""
        with self._lock:
            if self._stopped:
                coroutine.close()
                future: Future[T] = Future()
                future.cancel()
            else:
                self._submitted.add(coroutine)
                future = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
                self._unfinished.add(future)
                future.add_done_callback(self._unfinished.discard)
        return future

    def call_soon(self, function: Callable[..., object], *arguments: object) -> None:
        """Runs on the loop, after what was submitted earlier has begun. Not after `stop`."""
        with self._lock:
            if not self._stopped:
                self._loop.call_soon_threadsafe(function, *arguments)

    def stop(self, last: Coroutine[Any, Any, None], timeout: float) -> None:
        """Cancels all that was submitted, and runs one last coroutine."""
        with self._lock:
            self._stopped = True
        for future in self._unfinished.copy():
            future.cancel()
        self._loop.call_soon_threadsafe(self._cancel_strays)
        is_done(asyncio.run_coroutine_threadsafe(last, self._loop), timeout)

    def _cancel_strays(self) -> None:
        """Ctrl-C may have come between the start of a task and the noting of its future."""
        for task in asyncio.all_tasks(self._loop):
            if task.get_coro() in self._submitted:
                task.cancel()


def is_done(future: Future[Any], timeout: float = POLL_SECONDS) -> bool:
    deadline = time.monotonic() + timeout
    while not future.done() and (left := deadline - time.monotonic()) > 0:
        wait([future], min(left, POLL_SECONDS))
    return future.done()


def result_of(future: Future[T]) -> T:
    """Blocks, but never against Ctrl-C."""
    while not is_done(future):
        pass
    if future.cancelled():
        raise FleetError("this trainer's fleet was closed meanwhile")
    return future.result()
