"""The state of an in-memory dataset, and the only ways in which it changes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fleetfeed.dataset.share import Share
from fleetfeed.errors import ConfigError, ShuffleInDoubt


class Holding:
    """One share at a time, swapped whole: a reader keeps the share that it began with."""

    def __init__(self) -> None:
        self.share: Share | None = None
        self.load_failure: str | None = None
        # Of the last committed global shuffle. They outlive the data.
        self.seed: int | None = None
        self.next_epoch = 0
        self.missed_a_decision = False  # Then those two may be behind the other trainers'.
        self._in_doubt = False
        self._lock = threading.Lock()
        self._change: str | None = None

    @contextmanager
    def changing(self, operation: str) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise ConfigError(f"{operation} cannot start while this dataset is in {self._change}")
        try:
            self._change = operation
            yield
        finally:
            self._change = None
            self._lock.release()

    def readable(self) -> Share | None:
        """The share, for a reader. During a vote that is still the old one."""
        return self.share if self._change == "global_shuffle" else self.certain()

    def certain(self) -> Share | None:
        if self._in_doubt:
            raise ShuffleInDoubt(
                "the last global_shuffle ended in doubt, so this trainer's rows may be stale; "
                "every trainer must call load_into_memory() again"
            )
        return self.share

    def for_peers(self) -> Share | None:
        """After a failed load the peers have new data and this trainer old, which must not mix."""
        if self.load_failure:
            raise ConfigError(
                "collective calls on this dataset need a successful load_into_memory(), and the "
                f"last one failed with {self.load_failure}"
            )
        return self.certain()

    def replace(self, share: Share | None) -> None:
        self.missed_a_decision |= self._in_doubt
        self.share, self.load_failure, self._in_doubt = share, None, False

    def doubt(self) -> None:
        self._in_doubt = True

    def abort(self) -> None:
        self._in_doubt = False

    def commit(self, share: Share, seed: int, epoch: int) -> None:
        self.share, self.seed, self.next_epoch = share, seed, epoch + 1
        self._in_doubt = self.missed_a_decision = False
