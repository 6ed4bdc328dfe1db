"""The callback, and the entry points by which Lightning's two packages find it."""

from importlib import import_module
from typing import Any

from fleetfeed.common.parallelism import require_data_parallel_fleet
from fleetfeed.errors import ConfigError
from fleetfeed.lightning.batches import cast_batches, stop_casting, tell_batch_size
from fleetfeed.lightning.fit import Fit, Resume, load_states, ours, restart
from fleetfeed.lightning.progress import settle

_KEY = "fleetfeed"  # In a checkpoint, for the little that is not in the loaders' states.


def for_lightning() -> Any:
    return _callback_for("lightning.pytorch")


def for_pytorch_lightning() -> Any:
    return _callback_for("pytorch_lightning")


def _callback_for(package: str) -> Any:
    bases = _Hooks, import_module(package).Callback
    return type("FleetfeedLoaders", bases, {"_package": package})()


class _Hooks:
    _package: str
    _fit: Fit | None = None
    _resume: Resume | None = None  # Until training starts.
    _is_training = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Lightning pickles its callbacks to spawn processes."""
        return _callback_for, (self._package,)

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        cast_batches(trainer.precision_plugin)

    def teardown(self, trainer: Any, module: Any, stage: str) -> None:
        stop_casting(trainer.precision_plugin)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if self._fit and (cycled := self._fit.cycled):
            checkpoint[_KEY] = {"cycled": cycled}

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn != "fit" or "loops" not in checkpoint:
            return
        fit_loop = checkpoint["loops"]["fit_loop"]
        saved = Resume(fit_loop["state_dict"].get("combined_loader", []))
        if not self._is_training:
            if any("loader_version" in state for state in saved.states):
                cycled = checkpoint.get(_KEY, {}).get("cycled")
                saved = Resume(saved.states, settle(fit_loop), cycled)
                del fit_loop["state_dict"]["combined_loader"]  # `load_states` sees to them.
            self._resume = saved
        # The tuner has trained without this callback, and now puts everything back.
        if _loaders_of(trainer.fit_loop):
            load_states(trainer.fit_loop._combined_loader, saved, checkpoint["epoch"])

    def on_train_start(self, trainer: Any, module: Any) -> None:
        saved, self._resume, self._is_training = self._resume, None, True
        if saved and _loaders_of(trainer.fit_loop):
            trainer.fit_loop.setup_data()  # It would do so next, if new loaders are due.
        if (fit := self._follow(trainer)) and saved:
            fit.resume(saved)

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        if fit := self._follow(trainer):
            fit.begin_epoch()

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, *place: int) -> None:
        if self._fit:
            self._fit.begin_step()
        tell_batch_size(trainer, batch)

    def on_train_batch_end(self, *arguments: Any) -> None:
        if self._fit:
            self._fit.end_step()

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        if self._fit:
            self._fit.end_epoch()

    def on_train_end(self, trainer: Any, module: Any, *error: BaseException) -> None:
        if self._fit:
            self._fit.end()
        self._fit, self._is_training = None, False

    on_exception = on_train_end

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        """An evaluation has all rows, though the one before may have been cut short."""
        loop = trainer._active_loop
        if not (loaders := _loaders_of(loop)):
            return
        for loader in loaders:
            if (
                any(loader is each for each in _loaders_of(trainer.fit_loop))
                and trainer.state.fn == "fit"
            ):
                raise ConfigError(
                    "a loader has one position, so it cannot both train and validate: give "
                    "validation its own, with shuffle=False"
                )
            require_data_parallel_fleet(loader._fleet, trainer.strategy)
            restart(loader, trainer.current_epoch)
        combined = loop._combined_loader
        if ours(combined.flattened[:1]) or combined._mode != "sequential":
            iter(loop._data_fetcher)  # It may have read ahead already.

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        for loader in _loaders_of(trainer._active_loop):
            restart(loader, loader.epoch)

    def on_validation_batch_start(self, trainer: Any, module: Any, batch: Any, *place: int) -> None:
        tell_batch_size(trainer, batch)

    on_test_start = on_predict_start = on_validation_start
    on_test_end = on_predict_end = on_validation_end
    on_test_batch_start = on_predict_batch_start = on_validation_batch_start

    def _follow(self, trainer: Any) -> Fit | None:
        """The loaders may be new in each epoch."""
        if self._fit:
            self._fit.leave()
        loaders = _loaders_of(trainer.fit_loop)
        for loader in loaders:
            require_data_parallel_fleet(loader._fleet, trainer.strategy)
        self._fit = Fit(trainer, loaders) if loaders else None
        return self._fit


def _loaders_of(loop: Any) -> list[Any]:
    combined = loop._combined_loader
    return [] if combined is None else ours(combined.flattened)
