"""What frameworks find when they take a loader apart."""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch.utils.data import BatchSampler, DistributedSampler

from fleetfeed.errors import ConfigError
from fleetfeed.loader import Loader
from fleetfeed.torch import refusals


class _Made(NamedTuple):
    batch: Any


class StandIn(BatchSampler, DistributedSampler):  # type: ignore[misc]
    """The loader's `dataset` and its `sampler`.

    As a `DistributedSampler` it tells Lightning that the rows are shared out already. As a
    `BatchSampler` it lets Hugging Face's Trainer resume: that builds another loader from it, which
    skips the steps that are done, and tells it the epoch. Its indices are the batches themselves.
    """

    def __init__(self, loader: Loader) -> None:
        self.loader: Loader = weakref.proxy(loader)  # A cycle would keep the rows for long.
        self.announced_epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        """It does not move the loader: Fabric and Keras count from 0, whatever state was loaded."""
        self.announced_epoch = epoch

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[list[_Made]]:
        loader, epoch, self.announced_epoch = self.loader, self.announced_epoch, None
        if epoch is None or not loader._tracker.next_start.is_start:
            raise _taken_apart()
        refusals.require_skippable(loader)
        loader.set_epoch(epoch)
        while True:
            yield from ([_Made(batch)] for batch in iter(loader))
            # Without a length, the Trainer takes all its steps for one epoch.
            if refusals.has_length(loader) or not loader._tracker.cursor.given:
                return

    def __getitem__(self, index: object) -> Any:
        if not isinstance(index, _Made):
            raise _taken_apart()
        return index.batch


def _taken_apart() -> ConfigError:
    return ConfigError(
        "another loader was built from the parts of a fleetfeed.torch.DataLoader, and could "
        "share out or skip its rows a second time: use it as it is, and resume it with "
        "load_state_dict in place of Accelerate's skip_first_batches"
    )
