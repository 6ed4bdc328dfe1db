"""What a pass must know when Lightning's `fit` reads it, and Lightning does not say.

Lightning begins to read before it sets the epoch, restores no loader after an epoch's end, reads a
batch ahead of a loader without a length, and counts the steps of a resumed epoch by itself.
"""

from typing import NamedTuple

from fleetfeed.common.callers import callers_in
from fleetfeed.errors import ConfigError


class FitLoop(NamedTuple):
    """The defaults describe any other reader."""

    epoch: int = 0
    reads_ahead: int = 0
    steps_done: int = 0
    steps_in_epoch: int | None = None

    @classmethod
    def calling(cls) -> "FitLoop":
        loop = next(callers_in(".loops.fit_loop"), None)
        fetcher = next(callers_in(".loops.fetchers"), None)
        if loop is None or fetcher is None:
            return cls()
        ahead = getattr(fetcher, "prefetch_batches", 0) if fetcher.length is None else 0
        # After a checkpoint from an epoch's end, `trainer.current_epoch` is still one behind.
        return cls(loop.epoch_progress.current.processed, ahead, fetcher.fetched, fetcher.length)

    @classmethod
    def setting_epoch(cls) -> "FitLoop":
        """Before an epoch, when no fetcher is reading."""
        if (loop := next(callers_in(".loops.fit_loop"), None)) is None:
            return cls()
        done = loop.epoch_loop.batch_progress.current.ready
        return cls(steps_done=done, steps_in_epoch=loop.max_batches)

    def require_room_for(self, steps_left: int, whole_epoch: int) -> None:
        """`limit_train_batches` may cut an epoch short. A count from another fleet must not."""
        if self.steps_in_epoch == whole_epoch and self.steps_done + steps_left > whole_epoch:
            raise ConfigError(
                "Lightning would skip rows of this epoch, as it counts "
                f"{self.steps_done} of {whole_epoch} steps as done: resume with the checkpoint's "
                "number of trainers and batch_size, or from an epoch's end"
            )
