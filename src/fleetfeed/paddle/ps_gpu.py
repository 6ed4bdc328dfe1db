"""PS-GPU builds its tables from Paddle's dataset in `begin_pass`, which comes before training."""

import weakref
from collections import deque
from functools import wraps
from typing import Any

import paddle

from fleetfeed.paddle.twin import loaded_twin

_loaded: deque[weakref.ref[Any]] = deque()  # In the order in which Paddle would begin them.
_begun: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def install() -> None:
    if not (wrapper := getattr(paddle.base.core, "PSGPU", None)):
        return
    paddles_begin, paddles_end = wrapper.begin_pass, wrapper.end_pass

    @wraps(paddles_begin)
    def begin_pass(psgpu: Any) -> None:
        while _loaded:
            if (dataset := _loaded.popleft()()) is not None:
                _begun[dataset] = loaded_twin(dataset)
                break
        paddles_begin(psgpu)

    @wraps(paddles_end)
    def end_pass(psgpu: Any) -> None:
        paddles_end(psgpu)
        _begun.clear()

    wrapper.begin_pass, wrapper.end_pass = begin_pass, end_pass


def note_load(dataset: Any) -> None:
    if dataset.use_ps_gpu and hasattr(paddle.base.core, "PSGPU"):
        _loaded.append(weakref.ref(dataset))


def twin_in_pass(dataset: Any) -> Any:
    """Paddle's dataset, if `begin_pass` has handed this one over already."""
    return next((twin for ours, twin in _begun.items() if ours is dataset), None)
