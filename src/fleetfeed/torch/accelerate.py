"""Keeping Accelerate from sharing out batches that are already one trainer's."""

import sys

from torch.utils.data import default_collate, default_convert

from fleetfeed.common.callers import callers_in
from fleetfeed.errors import ConfigError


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
                "out again: pass accelerator.prepare a fleetfeed.torch.DataLoader(dataset, fleet), "
                "or leave this loader out of prepare"
            )
