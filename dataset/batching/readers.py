"""Frameworks that take batches before they train on them. Knowing one only causes refusals."""

from collections.abc import Callable
from typing import NamedTuple

from fleetfeed.common.callers import callers, is_called_by


class ReaderAhead(NamedTuple):
    name: str
    holds_batches_at_the_end: Callable[[], bool]

    def may_hold_batches(self, is_spent: bool) -> bool:
        return not is_spent or self.holds_batches_at_the_end()


def _is_in_keras_step() -> bool:
    hooks = "on_train_batch_begin", "on_train_batch_end"
    return any(is_called_by("keras.src.callbacks.callback_list", hook) for hook in hooks)


_KERAS = ReaderAhead("Keras", _is_in_keras_step)
_TORCHREC = ReaderAhead("TorchRec's pipeline", lambda: True)
# These are one batch ahead, so they learn of the end as they hand on the last.
_ACCELERATE = ReaderAhead("Accelerate's own loader", lambda: False)
_LIGHTNING = ReaderAhead("Lightning", lambda: False)


def reader_ahead() -> ReaderAhead | None:
    """The one that is asking for a batch, if any. An evaluation within its training is none."""
    is_prefetching = False
    for module, function, owner in callers():
        if module.startswith("keras.src.backend.") and function in ("fit", "evaluate", "predict"):
            return _KERAS if function == "fit" else None
        if module == "keras.src.callbacks.callback_list":
            return None
        if module.startswith("torchrec.distributed.train_pipeline"):
            return _TORCHREC
        if module == "accelerate.data_loader" and type(owner).__name__.startswith("DataLoader"):
            return _ACCELERATE
        if module.endswith(".loops.fetchers"):
            is_prefetching |= getattr(owner, "length", 0) is None
        elif module.endswith((".loops.fit_loop", ".loops.evaluation_loop", ".prediction_loop")):
            return _LIGHTNING if is_prefetching and module.endswith("fit_loop") else None
    return None
