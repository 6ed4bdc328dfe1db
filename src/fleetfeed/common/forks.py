"""The one guard against `fork`, which copies a process without its other threads."""

import os
import threading
from collections.abc import Callable


class Owner:
    """The process that made an object. A forked child has the object, but not its threads."""

    def __init__(self) -> None:
        self._pid = os.getpid()

    @property
    def forked(self) -> bool:
        """Whether this is a process that was forked from the owner."""
        return os.getpid() != self._pid


def fork_safe_lock(clean_up_in_child: Callable[[], None] = lambda: None) -> "threading.RLock":
    """A lock that every fork waits for, so that no child inherits it locked. It is never freed."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    os.register_at_fork(after_in_child=clean_up_in_child)
    return lock
