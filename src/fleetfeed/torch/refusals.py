"""Uses in which a framework would lose or mix up rows, and has no hook to prevent that."""

import math
import sys
from typing import Any

from fleetfeed.common.callers import callers, callers_in
from fleetfeed.common.parallelism import require_data_parallel_fleet
from fleetfeed.errors import ConfigError
from fleetfeed.loader import Loader

_TRAINER = "transformers.trainer"


def has_length(loader: Loader) -> bool:
    try:
        len(loader)
    except TypeError:
        return False
    return True


def refuse_long_peek() -> None:
    """At a pass's second batch, after which dropping the pass would move the position."""
    if any(
        each.module.startswith("keras.") and each.function in ("_symbolic_build", "get_tf_dataset")
        for each in callers()
    ):
        raise ConfigError(
            "Keras would use up several batches only to learn their shapes: pass it iter(loader) "
            "for each epoch"
        )


def require_fitting_fabric(loader: Loader) -> None:
    for fabric in callers_in("fabric.fabric"):
        require_data_parallel_fleet(loader._fleet, fabric.strategy)


def require_fitting_trainer(loader: Any) -> None:
    """When a pass begins."""
    for module, function, trainer in callers():
        if module.endswith(".loops.fit_loop") and "fleetfeed.lightning.callback" not in sys.modules:
            raise ConfigError(
                "Lightning has not found fleetfeed's callback, without which its checkpoints could "
                "skip rows: install fleetfeed with pip, which registers it"
            )
        if module == _TRAINER and function == "evaluation_loop":
            if loader._fleet.world_size > 1 and not loader._accelerate.is_prepared:
                raise ConfigError(
                    "the Trainer cannot gather last batches of different sizes: return "
                    "self.accelerator.prepare(loader) from get_eval_dataloader"
                )
            return
        if module == _TRAINER and function == "get_batch_samples":
            if not loader._tracker.cursor.has_begun and has_length(loader):
                _require_same_steps(trainer, len(loader))
            return


def require_skippable(loader: Loader) -> None:
    """The Trainer saves no loader's state, and only counts its steps."""
    if loader._tracker.position.shuffle and loader._given_seed is None:
        raise ConfigError(
            "the Trainer's checkpoint does not hold the seed that the loader drew, so the epoch "
            "cannot go on: pass the loader a seed from the first run on"
        )
    for trainer in callers_in(_TRAINER):
        if trainer.args.gradient_accumulation_steps > 1 and not has_length(loader):
            raise ConfigError(
                "with gradient accumulation, the Trainer's count of steps does not tell how far a "
                "stream has come: use an InMemoryDataset, with spill_dir if need be"
            )


def _require_same_steps(trainer: Any, steps: int) -> None:
    """A checkpoint has both its count of updates and the share of epochs that they made."""
    state, accumulated = trainer.state, trainer.args.gradient_accumulation_steps
    if not state.global_step or trainer._initial_global_step != state.global_step:
        return
    epochs, updates = divmod(state.global_step, math.ceil(steps / accumulated))
    if not math.isclose(state.epoch, epochs + updates * accumulated / steps):
        raise ConfigError(
            "the Trainer would skip or repeat rows, as an epoch had another number of steps in "
            "this checkpoint: resume with the same data, number of trainers and batch_size"
        )
