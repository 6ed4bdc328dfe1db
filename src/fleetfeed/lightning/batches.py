"""Lightning cannot see into a `TensorBatch`, to cast its floats or to weigh its metrics."""

import sys
from functools import partial
from typing import Any


def cast_batches(precision_plugin: Any) -> None:
    """In the plugin, and not in a hook, since the tuner trains without callbacks."""
    if precision_plugin.precision != "32-true" and "convert_input" not in vars(precision_plugin):
        precision_plugin.convert_input = partial(_converted, precision_plugin)


def stop_casting(precision_plugin: Any) -> None:
    if getattr(precision_plugin.convert_input, "func", None) is _converted:
        del precision_plugin.convert_input


def tell_batch_size(trainer: Any, batch: Any) -> None:
    for found in _tensor_batches_in(batch):
        if (results := trainer._results) is not None and results.batch_size is None:
            results.batch_size = found.size


def _converted(precision_plugin: Any, batch: Any) -> Any:
    convert = partial(type(precision_plugin).convert_input, precision_plugin)
    for found in _tensor_batches_in(batch):
        found._buffers = convert(found._buffers)
    return convert(batch)


def _tensor_batches_in(batch: Any) -> list[Any]:
    if (tensors := sys.modules.get("fleetfeed.torch.tensors")) is None:
        return []
    if isinstance(batch, (dict, list, tuple)):
        items = batch.values() if isinstance(batch, dict) else batch
        return [found for item in items for found in _tensor_batches_in(item)]
    return [batch] if isinstance(batch, tensors.TensorBatch) else []
