"""One call of `fit`: keeping its training loaders at the position that has been trained."""

import sys
from collections.abc import Iterable, Sized
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from fleetfeed.errors import ConfigError
from fleetfeed.lightning.progress import recount

if TYPE_CHECKING:
    from fleetfeed.dataset.batching.position import Position
    from fleetfeed.loader import Loader


class Resume(NamedTuple):
    """What a checkpoint says."""

    states: list[dict[str, Any]]  # Of each loader that has one, ours or not.
    is_within_epoch: bool = False
    cycled: list[bool] | None = None  # Which loaders have come to their end in this epoch.


class Fit:
    def __init__(self, trainer: Any, loaders: list["Loader"]) -> None:
        self._trainer, self._loop = trainer, trainer.fit_loop
        self._progress = self._loop.epoch_loop.batch_progress
        self._fetcher, self._combined = self._loop._data_fetcher, self._loop._combined_loader
        self._followers = [_Follower(self, loader) for loader in loaders]
        # A step that takes `dataloader_iter` fetches its own batches.
        self._steps_fetch = not hasattr(self._fetcher, "batches")
        self._step = -1  # The steps that were done when the latest began.
        self._cycled_before = self._cycled_after = self._cycled

    @property
    def counts_steps(self) -> bool:
        """With "max_size", a loader that has ended must stay so until the others have."""
        return self._fetcher.length is not None and self._combined._mode != "max_size"

    @property
    def is_step_done(self) -> bool:
        return bool(self._progress.total.processed > self._step)

    @property
    def cycled(self) -> list[bool] | None:
        """Without a length, only this tells Lightning when the longest loader has ended."""
        if self._fetcher.length is not None or len(self._combined.flattened) == 1:
            return None
        return self._cycled_after if self.is_step_done else self._cycled_before

    def resume(self, saved: Resume) -> None:
        load_states(self._combined, saved, self._trainer.current_epoch)
        self._loop._combined_loader_states_to_load = []
        if not saved.is_within_epoch:
            self.begin_epoch()
        for follower in self._followers:
            follower.stay()
        iter(self._fetcher)  # It may have read ahead from where the loaders stood before.
        if saved.is_within_epoch:
            self._resume_within_epoch(saved)

    def begin_epoch(self) -> None:
        trainer = self._trainer
        for follower in self._followers:
            start = follower.tracker.next_start.onward
            if trainer.overfit_batches:
                start = start.at_start_of(0)
            elif trainer.reload_dataloaders_every_n_epochs:  # A new loader knows no position.
                start = start.at_start_of(trainer.current_epoch)
            follower.tracker.ensure_at(start)
            follower.stay()

    def begin_step(self) -> None:
        self._step = self._progress.total.processed
        self._cycled_before, self._cycled_after = self._cycled_after, self._cycled
        for follower in self._followers:
            follower.before = follower.after
        if not self._steps_fetch:
            self._note_batches(reads_ahead=self._fetcher.length is None)

    def end_step(self) -> None:
        if self._steps_fetch:
            self._note_batches(reads_ahead=False)

    def end_epoch(self) -> None:
        """What Lightning has read ahead is given again."""
        for follower in self._followers:
            cursor, trained = follower.tracker.cursor, follower.position
            # Only the cursor may know that a stream has ended, which saves reading its end again.
            has_ended = cursor.is_spent and cursor.position.step == trained.step
            follower.tracker.move_to(cursor.position if has_ended else trained)

    def end(self) -> None:
        for follower in self._followers:
            position = follower.position
            follower.tracker.move_to(position.onward if self._progress.is_last_batch else position)
        self.leave()

    def leave(self) -> None:
        for follower in self._followers:
            follower.tracker.framework = None

    def _resume_within_epoch(self, saved: Resume) -> None:
        length, iterator = self._fetcher.length, self._combined._iterator
        if saved.cycled and hasattr(iterator, "_consumed"):
            iterator._consumed = [a or b for a, b in zip(saved.cycled, self._cycled, strict=True)]
            self._cycled_before = self._cycled_after = self._cycled
        # Other trainers or batches make other steps of the rows that are left.
        pacing = (each.loader for each in self._followers if each.length == length)
        reads_whole_epochs = (
            isinstance(limit := self._trainer.limit_train_batches, float) and limit == 1
        )
        if (
            length
            and reads_whole_epochs
            and not self._progress.is_last_batch
            and (loader := next(pacing, None)) is not None
        ):
            left = len(cast(Sized, loader._epochs.open(loader._tracker.next_start)))
            recount(self._progress, max(0, length - left))
        if self._progress.is_last_batch or self._progress.current.processed == length:
            self._fetcher.done, self._fetcher.batches = True, []

    def _note_batches(self, reads_ahead: bool) -> None:
        for follower in self._followers:
            follower.note_batch(reads_ahead)

    @property
    def _cycled(self) -> list[bool]:
        return list(getattr(self._combined._iterator, "_consumed", ()))


def load_states(combined: Any, saved: Resume, epoch: int) -> None:
    """Lightning does that only within an epoch, and only if it has not seen its loaders yet."""
    stateful = [each for each in combined.flattened if hasattr(each, "load_state_dict")]
    if len(stateful) != len(saved.states):  # Saved before they were known, as lr_find does.
        for loader in ours(stateful):
            restart(loader, max(epoch, loader._tracker.chosen_epoch or 0))
        return
    for loader, state in zip(stateful, saved.states, strict=True):
        if ours([loader]):
            # A later epoch, chosen before `fit`, is how to give up the rest of the saved one.
            applies = (loader._tracker.chosen_epoch or 0) <= state["epoch"]
        else:
            applies = saved.is_within_epoch
        if applies:
            loader.load_state_dict(state)


def restart(loader: "Loader", epoch: int) -> None:
    loader._tracker.move_to(loader._tracker.position.at_start_of(epoch))


def ours(loaders: Iterable[object]) -> list["Loader"]:
    module = sys.modules.get("fleetfeed.loader")
    return [cast("Loader", each) for each in loaders if module and isinstance(each, module.Loader)]


class _Follower:
    """Is one loader's `Framework`."""

    def __init__(self, fit: Fit, loader: "Loader") -> None:
        self._fit, self.loader, self.tracker, self.length = fit, loader, loader._tracker, None
        with suppress(TypeError):
            self.length = len(loader)
        self.is_endless = fit.counts_steps and bool(self.length)
        self.tracker.framework = self
        self.stay()

    @property
    def position(self) -> "Position":
        return self.after if self._fit.is_step_done else self.before

    def stay(self) -> None:
        """Nothing from where the loader will begin has been trained on."""
        self.before = self.after = self.tracker.next_start
        self._latest: Position | None = None

    def note_batch(self, reads_ahead: bool) -> None:
        cursor = self.tracker.cursor
        if not cursor.has_begun:
            raise ConfigError(
                "the loader was moved while Lightning was reading it: call set_epoch or "
                "load_state_dict before fit, or between epochs after the first"
            )
        latest = cursor.position
        is_ahead = reads_ahead and cursor.is_open and latest is not self._latest
        self.after = cursor.after_steps(cursor.given - 1) if is_ahead else latest
        self._latest = latest
