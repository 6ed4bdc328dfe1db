"""Keeps work in the background from starving beside a trainer that runs Python."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fleetfeed.common.forks import fork_safe_lock

_SHORT_SECONDS = 1e-5
_askers = 0
_usual_seconds = 0.0


@contextmanager
def short_switch_interval() -> Iterator[None]:
    """Shortens Python's switch interval while any thread is in such a block.

    By default a thread waits 5 ms for the GIL after every read, write or kernel, which is ten times
    what most of those take. The interval has no effect while no thread waits.
    """
    global _askers, _usual_seconds
    with _lock:
        if not _askers:
            _usual_seconds = sys.getswitchinterval()
            sys.setswitchinterval(min(_usual_seconds, _SHORT_SECONDS))
        _askers += 1
    try:
        yield
    finally:
        with _lock:
            if _askers == 1:
                _restore()
            elif _askers:
                _askers -= 1


def _restore() -> None:
    """Unless the program has set an interval of its own meanwhile."""
    global _askers
    if _askers and sys.getswitchinterval() <= min(_usual_seconds, _SHORT_SECONDS):
        sys.setswitchinterval(_usual_seconds)
    _askers = 0


_lock = fork_safe_lock(_restore)  # A forked child has none of the threads that asked.
