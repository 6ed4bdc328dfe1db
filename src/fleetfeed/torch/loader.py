"""The loader as a `torch.utils.data.DataLoader`."""

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from operator import itemgetter
from typing import Any

import torch

from fleetfeed.dataset.base import Dataset
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.errors import ConfigError
from fleetfeed.loader import Loader
from fleetfeed.torch import accelerate, refusals
from fleetfeed.torch.copy_ahead import checked_device, on_device
from fleetfeed.torch.stand_in import StandIn
from fleetfeed.torch.tensors import TensorBatch


class DataLoader(Loader, torch.utils.data.DataLoader):  # type: ignore[misc]
    """A [`Loader`][fleetfeed.Loader] of `TensorBatch`es, which is also torch's `DataLoader`.

    It has no workers: C++ code builds the batches on other threads.

    Args:
        dataset: A loaded `InMemoryDataset`, or a `QueueDataset`. It sets the batch size.
        fleet: The default is the dataset's own.
        seed: As for `Loader`.
        shuffle: As for `Loader`.
        transform: A function of a `TensorBatch` that is on `device`.
        device: Where the batches go. "cuda" is the current device when a pass begins. For a CUDA
            device, another thread pins and copies the next batch while this one is trained on.
        **torch_options: Lightning passes torch's own arguments when it rebuilds a loader. From
            anyone else they are refused.

    Raises:
        ConfigError: An argument is wrong, or the dataset's files are not loaded.
        FleetError: A trainer failed, or the ranks differ in their arguments or batches.

    Examples:
        >>> loader = ff.torch.DataLoader(ds, shuffle=False, device="cpu")
        >>> [batch["label"] for batch in loader]
        [tensor([1, 0]), tensor([1, 0]), tensor([0])]
    """

    use_stateful_dataloader = True  # Accelerate's `save_state` and `load_state` then include it.

    def __init__(
        self,
        dataset: Dataset,
        fleet: object = None,
        *,
        seed: int | None = None,
        shuffle: bool = True,
        transform: Callable[[TensorBatch], Any] | None = None,
        device: Any = None,
        **torch_options: Any,
    ) -> None:
        parts = [
            each for each in (dataset, torch_options.get("sampler")) if isinstance(each, StandIn)
        ]
        if parts:  # Lightning rebuilds a loader to predict.
            self.__dict__.update(vars(parts[0].loader))
        else:
            self._device, self._torch_options = device, torch_options
            self._accelerate = accelerate.Link()
            Loader.__init__(self, dataset, fleet, seed=seed, shuffle=shuffle, transform=transform)
            torch.utils.data.DataLoader.__init__(
                self, [], batch_size=None, collate_fn=itemgetter(0)
            )
        self.__dict__["dataset"] = StandIn(self)  # torch allows no later assignment.

    def __len__(self) -> int:
        self._accelerate.note_length_asked()
        return super().__len__()

    def __iter__(self) -> Generator[Any, None, None]:
        self._accelerate.require_true_schedules()
        refusals.require_fitting_trainer(self)
        batches = super().__iter__()
        with closing(batches):
            for given, batch in enumerate(batches):
                if given == 1:
                    refusals.refuse_long_peek()
                yield batch

    @property
    def sampler(self) -> StandIn:
        """For frameworks. It tells them that the rows are shared out already."""
        refusals.require_fitting_fabric(self)
        stand_in: StandIn = self.dataset
        return stand_in

    @sampler.setter
    def sampler(self, torchs_own: object) -> None:
        pass

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate's `prepare` then returns the loader as it is, and does not share it out."""
        self._accelerate.note_accelerator(self._fleet)
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, is_prepared: bool) -> None:
        pass

    def _check_options(self, transform: object) -> None:
        super()._check_options(transform)
        if self._torch_options:
            raise ConfigError(
                f"fleetfeed.torch.DataLoader takes no {' or '.join(self._torch_options)}: set "
                "batch_size and last_batch on the dataset, use transform for collate_fn and device "
                "for pin_memory, and for workers see fleetfeed.torch.IterableDataset"
            )
        self._device = checked_device(self._device)

    def _staged(self, batches: Iterator[Batch]) -> Iterator[TensorBatch]:
        tensors = map(TensorBatch, batches)
        return tensors if self._device is None else on_device(tensors, self._device)

    def _as_saved(self, position: Position) -> Position:
        """Keras tells the sampler of each epoch, and cannot begin with an empty pass."""
        is_for_keras = "keras" in sys.modules and self.dataset.announced_epoch is not None
        is_in_pass = self._tracker.cursor.has_begun and not self._tracker.framework
        return position.onward if is_for_keras and is_in_pass else position
