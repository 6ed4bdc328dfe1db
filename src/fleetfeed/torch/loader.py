"""The loader as a `torch.utils.data.DataLoader`."""

import weakref
from collections.abc import Callable, Generator, Iterator
from itertools import islice
from typing import Any, NoReturn

import torch

from fleetfeed.common.callers import is_called_by
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.fleets import peers_of
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.errors import ConfigError
from fleetfeed.loader.loader import Loader
from fleetfeed.loader.source import OPERATION
from fleetfeed.torch.copy_ahead import on_device
from fleetfeed.torch.tensors import TensorBatch

_KERAS_PEEKS = [
    ("keras.src.trainers.trainer", "_symbolic_build"),
    ("keras.src.backend.jax.trainer", "_maybe_symbolic_build"),
]


class DataLoader(Loader, torch.utils.data.DataLoader):  # type: ignore[misc]
    """A [`Loader`][fleetfeed.Loader] of `TensorBatch`es, which is also torch's `DataLoader`.

    It has no workers: C++ code builds the batches on other threads.

    Args:
        dataset: A loaded `InMemoryDataset`, or a `QueueDataset`. It sets the batch size.
        fleet: The fleet. Every trainer must make the loader, and begin each pass.
        seed: As for `Loader`.
        shuffle: As for `Loader`.
        transform: A function of a `TensorBatch` that is on `device`.
        device: Where the batches go. For a CUDA device, the next batch is pinned and copied on a
            side stream while this one is trained on.
        **torch_options: Lightning passes torch's own arguments when it rebuilds a loader. From
            anyone else they are refused.

    Raises:
        ConfigError: An argument is wrong, or the dataset's files are not loaded.
        FleetError: A trainer failed, or the ranks differ in their arguments or batches.

    Examples:
        >>> loader = ff.torch.DataLoader(ds, fleet, shuffle=False, device="cpu")
        >>> [batch["label"] for batch in loader]
        [tensor([1, 0]), tensor([1, 0]), tensor([0])]
    """

    # Accelerate's `prepare` then returns the loader as it is, instead of sharing it out again, and
    # its `save_state` and `load_state` include it.
    _is_accelerate_prepared = use_stateful_dataloader = True

    def __init__(
        self,
        dataset: DatasetBase,
        fleet: object = None,
        *,
        seed: int | None = None,
        shuffle: bool = True,
        transform: Callable[[TensorBatch], Any] | None = None,
        device: Any = None,
        **torch_options: Any,
    ) -> None:
        if isinstance(original := torch_options.get("sampler", dataset), _StandIn):
            self.__dict__.update(vars(original.loader))
        else:
            with peers_of(fleet, OPERATION).refusing_on_error(OPERATION):
                _refuse_options(torch_options)
                self._device = _checked_device(device)
            Loader.__init__(self, dataset, fleet, seed=seed, shuffle=shuffle, transform=transform)
            torch.utils.data.DataLoader.__init__(self, _StandIn(self), batch_size=None)
        # torch allows neither a sampler beside an iterable dataset, nor a later assignment.
        self.__dict__.update(dataset=_StandIn(self), sampler=_StandIn(self))

    def __iter__(self) -> Generator[Any, None, None]:
        batches = super().__iter__()
        # Keras looks at the data before it trains, and that must not use up a short pass.
        if any(is_called_by(*caller) for caller in _KERAS_PEEKS):
            return self._peek(batches)
        return batches

    def _peek(self, batches: Iterator[Any]) -> Generator[Any, None, None]:
        first = list(islice(batches, 1))
        self._reading.gave_all = False
        yield from first

    def _staged(self, batches: Iterator[Batch]) -> Iterator[TensorBatch]:
        tensors = map(TensorBatch, batches)
        return tensors if self._device is None else on_device(tensors, self._device)


class _StandIn(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """The loader's `dataset` and `sampler`.

    Lightning adds no `DistributedSampler` to an iterable dataset, and tells samplers the epoch.
    """

    def __init__(self, loader: DataLoader) -> None:
        self.loader = weakref.proxy(loader)  # A cycle would keep the rows until a collection.

    def set_epoch(self, epoch: int) -> None:
        # Keras counts from 0 in each call of `fit`, and some epochs twice.
        if not is_called_by(".torch_data_loader_adapter", "on_epoch_begin"):
            self.loader.set_epoch(epoch)

    def __len__(self) -> int:
        """Without it, Keras would cut every epoch to the length of a resumed one."""
        return len(self.loader)

    def __iter__(self) -> NoReturn:
        raise ConfigError(
            "another loader was built from the parts of a fleetfeed.torch.DataLoader, and could "
            "share out or skip its rows a second time: use it as it is, and resume it with "
            "load_state_dict in place of Accelerate's skip_first_batches"
        )


def _refuse_options(options: dict[str, Any]) -> None:
    if options:
        raise ConfigError(
            f"fleetfeed.torch.DataLoader takes no {' or '.join(options)}: set batch_size and "
            "last_batch on the dataset, use transform for collate_fn and device for pin_memory, "
            "and for workers see fleetfeed.torch.IterableDataset"
        )


def _checked_device(device: Any) -> Any:
    if device is None:
        return None
    try:
        return torch.empty(0, device=device).device  # With its index, and known to work.
    except (AssertionError, RuntimeError, TypeError) as error:
        raise ConfigError(f"device={device!r} cannot be used: {error}") from None
