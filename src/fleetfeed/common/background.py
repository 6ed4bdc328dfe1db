"""Work on another thread, whose result the trainer collects later."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from fleetfeed.common.forks import Owner
from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.common.gil import short_switch_interval
from fleetfeed.errors import ConfigError

T = TypeVar("T")
# A signal may land on another thread, so the main one must wake now and then to handle it.
POLL_SECONDS = 0.1


class Background(Generic[T]):
    """Runs `work` on a daemon thread, which unlike an executor's never holds up the exit."""

    def __init__(
        self, name: str, work: Callable[[], T], interrupt: Callable[[], None] = lambda: None
    ) -> None:
        """`interrupt` must make `work` end soon, and must not wait for it."""
        self.name, self._interrupt = name, interrupt
        self.done = threading.Event()
        self._outcome: T | BaseException = ConfigError(f"{name} was cancelled")
        self._is_cancelled = False
        self._owner = Owner()
        threading.Thread(target=self._run, args=[work], name=name, daemon=True).start()

    @property
    def is_lost(self) -> bool:
        """Whether this is a forked child, in which unfinished work will never finish."""
        return self._owner.forked and not self.done.is_set()

    def result(self) -> T:
        if self.is_lost:
            raise ConfigError(f"a forked child cannot wait for {self.name}, which its parent began")
        while not self.done.is_set():
            self.done.wait(POLL_SECONDS)
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def cancel(self) -> None:
        """Interrupts the work, or frees its result."""
        self._is_cancelled = True
        self._outcome = ConfigError(f"{self.name} was cancelled")
        if not self.done.is_set() and not self.is_lost:
            self._interrupt()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            with short_switch_interval(), dropping_locals_on_error():
                self._outcome = work()
        except BaseException as error:
            self._outcome = error
        if (
            self._is_cancelled
        ):  # An error would keep this object, and so itself, until a collection.
            self._outcome = ConfigError(f"{self.name} was cancelled")
        del work  # An error's traceback keeps this frame, and `work` may hold a whole shard.
        self.done.set()
