"""What Accelerate must know of batches that are one trainer's already, and may differ in size."""

import sys
import weakref
from typing import Any

import torch
from torch.utils.data import default_collate, default_convert

from fleetfeed.common.callers import callers_in
from fleetfeed.common.parallelism import require_replicas
from fleetfeed.dataset.fleets import Membership
from fleetfeed.errors import ConfigError


class Link:
    """Between one loader and the accelerator that prepared it, which passes it nothing."""

    def __init__(self) -> None:
        self._accelerator: weakref.ref[Any] | None = None
        self._was_measured_before = False

    @property
    def is_prepared(self) -> bool:
        return self._accelerator is not None

    def note_length_asked(self) -> None:
        self._was_measured_before |= not self.is_prepared

    def note_accelerator(self, fleet: Membership) -> None:
        if (accelerator := next(callers_in("accelerate.accelerator"), None)) is None:
            return
        if config := getattr(accelerator, "parallelism_config", None):
            require_replicas(fleet, accelerator.num_processes, config.data_parallel_size)
        self._accelerator = weakref.ref(accelerator)
        if accelerator.num_processes > 1:
            accelerator.gather = _gather_any_sizes  # `gather_for_metrics` calls it.

    def require_true_schedules(self) -> None:
        """Before `prepare`, torch's own loader has the length of all processes' steps together."""
        accelerator = self._accelerator and self._accelerator()
        if not (accelerator and self._was_measured_before and accelerator.num_processes > 1):
            return
        if any(
            each.step_with_optimizer and not each.split_batches for each in accelerator._schedulers
        ):
            raise ConfigError(
                "Accelerate steps a scheduler once for each process, and len(loader) counts one "
                f"process's steps, so a schedule sized by it would run {accelerator.num_processes} "
                "times too fast: pass Accelerator(step_scheduler_with_optimizer=False), or prepare "
                "the loader first and size the schedule by len(loader) * accelerator.num_processes"
            )


def _gather_any_sizes(data: Any) -> Any:
    """Accelerate's own needs equal sizes, for which its loaders repeat rows. Ours never do."""
    operations = sys.modules["accelerate.utils.operations"]

    def gather(tensor: Any) -> Any:
        tensor = tensor[None] if tensor.ndim == 0 else tensor
        sizes = operations.gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
        if min(sizes) == max(sizes):
            return operations.gather(tensor)
        padding = tensor.new_zeros(max(sizes) - len(tensor), *tensor.shape[1:])
        parts = operations.gather(torch.cat([tensor, padding])).chunk(len(sizes))
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    return operations.recursively_apply(gather, data, error_on_other_type=True)


def refuse_second_sharing() -> None:
    """Raises if what `accelerator.prepare` made is reading, and would not hand on every batch.

    It wraps any plain `DataLoader`, and a dataset has no way to tell it not to.
    """
    if (module := sys.modules.get("accelerate.data_loader")) is None:
        return
    for caller in callers_in(module.__name__):
        if isinstance(caller, module.IterableDatasetShard) or (
            isinstance(caller, module.DataLoaderDispatcher)
            and (
                caller.state.num_processes > 1
                or caller.collate_fn in (default_collate, default_convert)
            )
        ):
            raise ConfigError(
                "these batches are already one trainer's share, and Accelerate would share them "
                "out again: pass accelerator.prepare a fleetfeed.torch.DataLoader(dataset), "
                "or leave this loader out of prepare"
            )
