"""Finding the framework that is calling, in order to refuse a use that would lose rows."""

import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple


class Caller(NamedTuple):
    module: str
    function: str
    owner: Any  # The object, if the function is a method of one of the frameworks.


_FRAMEWORKS = "accelerate", "keras", "lightning", "pytorch_lightning", "torchrec", "transformers"


def callers() -> Iterator[Caller]:
    """The frameworks' functions on this thread's stack, the innermost first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        # Reading another frame's locals would keep them alive, and with them perhaps a pass.
        if (module := str(frame.f_globals.get("__name__"))).startswith(_FRAMEWORKS):
            owner = None if module.startswith("keras") else frame.f_locals.get("self")
            yield Caller(module, frame.f_code.co_name, owner)


def callers_in(module: str) -> Iterator[Any]:
    """The objects whose methods are on the stack, from modules whose name ends so."""
    return (
        each.owner for each in callers() if each.module.endswith(module) and each.owner is not None
    )


def is_called_by(module: str, function: str) -> bool:
    return any(each.module.endswith(module) and each.function == function for each in callers())
