"""Keeps errors from keeping rows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import clear_frames


@contextmanager
def dropping_locals_on_error() -> Iterator[None]:
    """Clears the variables of the calls that an error has ended.

    They hold whole shares, which `release_memory` could otherwise not free in an `except` block.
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
