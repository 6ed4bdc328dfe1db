"""Noticing that the script has ended, and why."""

import atexit
import multiprocessing.util
import sys
from collections.abc import Callable
from types import TracebackType


class ExitHook:
    """Calls `close` with the exception that ended the script, if any, and perhaps repeatedly."""

    def __init__(self, close: Callable[[BaseException | None], None]) -> None:
        self._close, self._previous_hook = close, sys.excepthook
        # atexit alone would come too late: it waits for the other threads, which may never end.
        sys.excepthook = self._on_exception
        atexit.register(close, None)
        if multiprocessing.parent_process():
            # Such a process uses neither of the above.
            multiprocessing.util.Finalize(None, close, args=(None,), exitpriority=0)

    def remove(self) -> None:
        """A hook that was installed on top of this one stays, and still reaches the previous."""
        if sys.excepthook == self._on_exception:
            sys.excepthook = self._previous_hook
        atexit.unregister(self._close)

    def _on_exception(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        self._previous_hook(kind, error, trace)
        if not (hasattr(sys, "ps1") or sys.flags.interactive):
            self._close(error)
