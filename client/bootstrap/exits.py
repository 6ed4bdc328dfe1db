"""Noticing that the script has ended, and why."""

import atexit
import multiprocessing.util
import sys
from collections.abc import Callable
from types import TracebackType


def call_at_exit(close: Callable[[BaseException | None], None]) -> None:
    """`close` gets the exception that ended the script, if any, and may be called repeatedly."""
    previous_hook = sys.excepthook

    # atexit would come too late: it waits for the other threads, which may never end.
    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        previous_hook(kind, error, trace)
        if not (hasattr(sys, "ps1") or sys.flags.interactive):
            close(error)

    sys.excepthook = hook
    atexit.register(close, None)
    if multiprocessing.parent_process():
        # Such a process uses neither of the above.
        multiprocessing.util.Finalize(None, close, args=(None,), exitpriority=0)
