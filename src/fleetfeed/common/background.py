"""A shuffle that is staged on another thread, for a later `global_shuffle` to commit."""

import os
import threading
from collections.abc import Callable

from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.store.shard import Share

Staged = tuple[Share, ShuffleReport]
_POLL_SECONDS = 0.1


class Preparation:
    def __init__(
        self, stage: Callable[[], Staged], name: str = "", abort: Callable[[], None] | None = None
    ) -> None:
        """`name` is the same on every rank. `abort` must end `stage` soon, and not wait for it."""
        self.name = name
        self.done = threading.Event()
        self._stage: Callable[[], Staged] | None = stage
        self._abort = abort
        self._outcome: Staged | BaseException | None = None
        self._pid = os.getpid()
        threading.Thread(target=self._run, name="fleetfeed-prepare", daemon=True).start()

    def result(self) -> Staged:
        while not self.done.wait(_POLL_SECONDS):
            pass
        outcome, self._outcome = self._outcome, None
        if isinstance(outcome, tuple):
            return outcome
        raise outcome or RuntimeError("the prepared shuffle was already taken")

    def cancel(self) -> None:
        self._outcome = None
        if self._abort and not self.done.is_set() and os.getpid() == self._pid:
            self._abort()

    def _run(self) -> None:
        try:
            with dropping_locals_on_error():
                self._outcome = self._stage() if self._stage else None
        except BaseException as error:
            self._outcome = error
        self._stage = None  # It holds the old rows.
        self.done.set()
