"""Finding the framework that is calling, where it offers no hook that would tell."""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any


def callers_in(module: str) -> Iterator[Any]:
    """The objects whose methods are on this thread's stack, from modules whose name ends so."""
    return (frame.f_locals["self"] for frame in _frames_in(module) if "self" in frame.f_locals)


def is_called_by(module: str, function: str) -> bool:
    return any(frame.f_code.co_name == function for frame in _frames_in(module))


def _frames_in(module: str) -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if str(frame.f_globals.get("__name__")).endswith(module):
            yield frame
