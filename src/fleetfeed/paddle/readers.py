"""Makes Paddle's executor and `DataLoader.from_dataset` take our datasets beside their own."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import paddle

from fleetfeed.dataset.base import Dataset
from fleetfeed.loader import Loader
from fleetfeed.paddle.data_loader import DatasetLoader

# This module is imported before `install` runs, so these are Paddle's own.
_PADDLES_FACTORY = paddle.base.DatasetFactory
_PADDLES_LEGACY = {
    name: getattr(paddle.base.dataset, name) for name in ("InMemoryDataset", "FileInstantDataset")
}


def install(train: Callable[..., None], infer: Callable[..., None]) -> None:
    executor, loader = paddle.static.Executor, paddle.base.reader.DataLoader
    executor.train_from_dataset = _taking_ours(executor.train_from_dataset, train)
    executor.infer_from_dataset = _taking_ours(executor.infer_from_dataset, infer)
    for name in "_run_from_dataset", "_prepare_pipeline_ctx":
        setattr(executor, name, _with_paddles_factory(getattr(executor, name)))
    paddles_from_dataset = loader.from_dataset

    @wraps(paddles_from_dataset)
    def from_dataset(dataset: Any, places: Any, drop_last: bool = True) -> Any:
        make = DatasetLoader if isinstance(dataset, Dataset) else paddles_from_dataset
        return make(dataset, places, drop_last)

    loader.from_dataset = staticmethod(from_dataset)


def _taking_ours(paddles: Callable[..., Any], ours: Callable[..., None]) -> Callable[..., Any]:
    @wraps(paddles)
    def method(exe: Any, program: Any = None, dataset: Any = None, *rest: Any, **named: Any) -> Any:
        run = ours if isinstance(dataset, (Dataset, Loader)) else paddles
        return run(exe, program, dataset, *rest, **named)

    return method


def _with_paddles_factory(paddles: Callable[..., Any]) -> Callable[..., Any]:
    """A pipeline gets no dataset, and the executor makes one for it by the public names."""

    @wraps(paddles)
    def method(exe: Any, program: Any = None, dataset: Any = None, *rest: Any, **named: Any) -> Any:
        if dataset is not None:
            return paddles(exe, program, dataset, *rest, **named)
        factory, classes = paddle.base.DatasetFactory, vars(paddle.base.dataset).copy()
        paddle.base.DatasetFactory = _PADDLES_FACTORY
        vars(paddle.base.dataset).update(_PADDLES_LEGACY)
        try:
            return paddles(exe, program, dataset, *rest, **named)
        finally:
            paddle.base.DatasetFactory = factory
            vars(paddle.base.dataset).update(classes)

    return method
