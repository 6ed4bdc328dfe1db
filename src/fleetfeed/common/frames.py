"""The call stack: where a warning points, and what an error keeps alive."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import clear_frames, walk_stack


def caller_level() -> int:
    """The `stacklevel` at which the caller's warning names the user's line."""
    for level, (frame, _) in enumerate(walk_stack(sys._getframe(1)), 1):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("fleetfeed", "contextlib"):
            return level
    return 1


@contextmanager
def dropping_locals_on_error() -> Iterator[None]:
    """Clears the variables of the calls that an error has ended.

    They hold whole shards, which `release_memory` could otherwise not free in an `except` block.
    """
    earlier = sys.exc_info()[1]
    try:
        yield
    except BaseException as error:
        cause: BaseException | None = error
        while cause is not None and cause is not earlier:
            clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise
