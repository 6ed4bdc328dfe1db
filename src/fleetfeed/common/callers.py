"""Finding the framework that is calling, where it offers no hook that would tell."""

import inspect
from collections.abc import Iterator
from typing import Any


def callers_in(module: str) -> Iterator[Any]:
    """The objects whose methods are on this thread's stack, from modules whose name ends so."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if str(frame.f_globals.get("__name__")).endswith(module) and "self" in frame.f_locals:
            yield frame.f_locals["self"]
