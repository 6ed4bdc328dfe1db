"""Puts our classes, with Paddle's defaults, under Paddle's own names."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any

import paddle

from fleetfeed.dataset.paddle import datasets, factory, generator, in_memory
from fleetfeed.paddle import ps_gpu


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


def install() -> None:
    for path, classes in _MODULES.items():
        names = vars(import_module(path))
        names.update({name: classes[name] for name in classes if name in names})
