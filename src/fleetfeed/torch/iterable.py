"""A dataset as torch's own `DataLoader` takes it, with or without workers."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.utils.data._utils.collate import default_collate_fn_map

from fleetfeed.common import checks, parcels
from fleetfeed.dataset.base import Dataset
from fleetfeed.dataset.batching.workers import MAX_WORKERS
from fleetfeed.dataset.in_memory import MemoryDataset
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.errors import ConfigError
from fleetfeed.torch.accelerate import refuse_second_sharing
from fleetfeed.torch.resumable import ResumablePass
from fleetfeed.torch.tensors import TensorBatch, register_with_torchrec


class IterableDataset(torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Wraps a dataset for a `DataLoader`, which then yields `TensorBatch`es.

    The dataset makes the batches, so the loader's `batch_size` must be None or 1. torchdata's
    `StatefulDataLoader` can save and resume its passes.

    Args:
        dataset: One of fleetfeed's datasets.

    Raises:
        ConfigError: It is anything else.

    Examples:
        >>> from torch.utils.data import DataLoader
        >>> loader = DataLoader(ff.torch.IterableDataset(ds), batch_size=None)
        >>> [batch.size for batch in loader]
        [2, 2, 1]
    """

    def __init__(self, dataset: Dataset) -> None:
        if not isinstance(dataset, Dataset):
            raise ConfigError(f"dataset must be one of fleetfeed's, not {dataset!r:.200}")
        self._dataset: Any = dataset
        self._counters = dataset._workers
        self._counters.open()
        self._for_workers: Any = None
        self._has_worked = False
        self._can_seek = isinstance(dataset, MemoryDataset)

    def __len__(self) -> int:
        return len(self._dataset)

    def __iter__(self) -> Iterator[TensorBatch]:
        refuse_second_sharing()
        if (info := torch.utils.data.get_worker_info()) is None:
            from_step: Callable[[int], Iterator[Batch]] = self._read_here
            batches = iter(self._dataset)
        else:
            workers = checks.integer("num_workers", info.num_workers, 1, MAX_WORKERS)
            from_step = partial(self._work, info.id, workers)
            batches = from_step(0)
        return ResumablePass(batches, from_step if self._can_seek else None)

    def __getattr__(self, name: str) -> Any:
        # Accelerate looks for this on every rank, before it fails with an error that explains less.
        if name == "set_epoch":
            refuse_second_sharing()
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> Mapping[str, Any]:
        refuse_second_sharing()  # A spawned worker cannot see who started it.
        return {**vars(self), "_dataset": None, "_for_workers": self._dataset._for_workers()}

    def _read_here(self, skip: int) -> Iterator[Batch]:
        yield from self._dataset._for_workers().batches(0, 1, skip)

    def _work(self, worker: int, workers: int, skip: int) -> Iterator[Batch]:
        if self._has_worked and self._counters.is_stale:
            raise ConfigError(
                "the dataset has changed since these workers took their copy of it: "
                "use persistent_workers=False"
            )
        self._has_worked = True
        self._for_workers = self._for_workers or self._dataset._for_workers()
        yield from self._for_workers.batches(worker, workers, skip)


def _collate(batches: list[TensorBatch], **options: object) -> TensorBatch:
    """A DataLoader's default batch_size of 1 then changes nothing."""
    if len(batches) != 1:
        raise ConfigError("the dataset makes the batches: give the DataLoader batch_size=None")
    return batches[0]


default_collate_fn_map[TensorBatch] = _collate


def _pack_in_worker(batch: TensorBatch) -> tuple[Any, ...]:
    """How multiprocessing pickles a batch. Anywhere but in a worker, torch shares its tensors."""
    is_plain = all(each.is_cpu and not each.requires_grad for each in batch._buffers)
    if is_plain and torch.utils.data.get_worker_info():
        parcel = parcels.send([buffer.numpy() for buffer in batch._buffers])
        return _unpack, ({**vars(batch), "_buffers": None} if parcel else vars(batch), parcel)
    return _unpack, (vars(batch), None)


def _unpack(attributes: dict[str, Any], parcel: parcels.Parcel | None) -> TensorBatch:
    batch = TensorBatch.__new__(TensorBatch)
    vars(batch).update(attributes)
    register_with_torchrec()
    if parcel:
        batch._buffers = [torch.from_numpy(array) for array in parcel.open()]
    return batch


ForkingPickler.register(TensorBatch, _pack_in_worker)
