"""Puts our classes, with Paddle's defaults, under Paddle's own names."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, wraps
from importlib import import_module
from typing import Any

import paddle

from fleetfeed.dataset.base import Dataset
from fleetfeed.dataset.paddle import datasets, factory, generator, in_memory
from fleetfeed.loader import Loader
from fleetfeed.paddle import ps_gpu
from fleetfeed.paddle.data_loader import DatasetLoader

_PADDLES_FACTORY = paddle.base.DatasetFactory
_PADDLES_LEGACY = {
    name: getattr(paddle.base.dataset, name) for name in ("InMemoryDataset", "FileInstantDataset")
}


class InMemoryDataset(in_memory.InMemoryDataset):
    """It removes zeros from ragged slots, as Paddle's does. With PIR on, that one has none."""

    def __init__(self) -> None:
        super().__init__()
        self._settings = replace(self._settings, drop_zeros=not paddle.framework.use_pir_api())

    def _finish_load(self, load: Any, is_shuffle: bool) -> None:
        super()._finish_load(load, is_shuffle)
        ps_gpu.note_load(self)


class LegacyInMemoryDataset(factory.LegacyInMemoryDataset, InMemoryDataset):
    pass


class DatasetFactory(factory.DatasetFactory):
    _classes: Mapping[str, Any] = {
        **factory.DatasetFactory._classes,
        "InMemoryDataset": LegacyInMemoryDataset,
        "BoxPSDataset": paddle.base.dataset.BoxPSDataset,
    }


_CURRENT = {
    "InMemoryDataset": InMemoryDataset,
    "QueueDataset": datasets.QueueDataset,
    "FileInstantDataset": datasets.FileInstantDataset,
    "MultiSlotDataGenerator": generator.MultiSlotDataGenerator,
    "MultiSlotStringDataGenerator": generator.MultiSlotStringDataGenerator,
}
_LEGACY = {
    "InMemoryDataset": LegacyInMemoryDataset,
    "QueueDataset": factory.LegacyQueueDataset,
    "FileInstantDataset": factory.LegacyFileInstantDataset,
    "DatasetFactory": DatasetFactory,
}
_MODULES: dict[str, Mapping[str, Any]] = {
    "paddle.distributed": _CURRENT,
    # Only here the base class too: Paddle's loader looks it up below, to check its own datasets.
    "paddle.distributed.fleet": {**_CURRENT, "DatasetBase": datasets.DatasetBase},
    "paddle.distributed.fleet.dataset": _CURRENT,
    "paddle.distributed.fleet.dataset.dataset": _CURRENT,
    "paddle.distributed.fleet.data_generator": _CURRENT,
    "paddle.distributed.fleet.data_generator.data_generator": _CURRENT,
    "paddle.base": _LEGACY,
    "paddle.base.dataset": _LEGACY,
}


@cache
def install(train: Callable[..., None], infer: Callable[..., None]) -> None:
    for path, classes in _MODULES.items():
        names = vars(import_module(path))
        names.update({name: classes[name] for name in classes if name in names})
    executor, loader = paddle.static.Executor, paddle.base.reader.DataLoader
    executor.train_from_dataset = _taking_ours(executor.train_from_dataset, train)
    executor.infer_from_dataset = _taking_ours(executor.infer_from_dataset, infer)
    for name in "_run_from_dataset", "_prepare_pipeline_ctx":
        setattr(executor, name, _with_paddles_factory()(getattr(executor, name)))
    paddles_from_dataset = loader.from_dataset

    @wraps(paddles_from_dataset)
    def from_dataset(dataset: Any, places: Any, drop_last: bool = True) -> Any:
        make = DatasetLoader if isinstance(dataset, Dataset) else paddles_from_dataset
        return make(dataset, places, drop_last)

    loader.from_dataset = staticmethod(from_dataset)
    ps_gpu.install()


def _taking_ours(paddles: Callable[..., Any], ours: Callable[..., None]) -> Callable[..., Any]:
    @wraps(paddles)
    def method(exe: Any, program: Any = None, dataset: Any = None, *rest: Any, **named: Any) -> Any:
        run = ours if isinstance(dataset, (Dataset, Loader)) else paddles
        return run(exe, program, dataset, *rest, **named)

    return method


@contextmanager
def _with_paddles_factory() -> Iterator[None]:
    """For pipelines, the executor makes a dataset without rows for itself, by the public names."""
    before = paddle.base.DatasetFactory, vars(paddle.base.dataset).copy()
    paddle.base.DatasetFactory = _PADDLES_FACTORY
    vars(paddle.base.dataset).update(_PADDLES_LEGACY)
    try:
        yield
    finally:
        paddle.base.DatasetFactory = before[0]
        vars(paddle.base.dataset).update(before[1])
