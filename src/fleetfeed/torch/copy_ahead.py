"""Moving batches to a device while the batch before them is trained on."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from fleetfeed.errors import ConfigError
from fleetfeed.torch.tensors import TensorBatch


def checked_device(device: Any) -> Any:
    """It makes no tensor there, since the rank may not have chosen its GPU yet."""
    if device is None:
        return None
    try:
        parsed = torch.device(device)
        if parsed.type != "cuda":
            torch.empty(0, device=parsed)
        elif (parsed.index or 0) >= torch.cuda.device_count():
            raise RuntimeError(f"torch finds {torch.cuda.device_count()} GPUs")
    except (AssertionError, RuntimeError, TypeError) as error:
        raise ConfigError(f"device={device!r} cannot be used: {error}") from None
    return parsed


def on_device(batches: Iterator[TensorBatch], device: Any) -> Iterator[TensorBatch]:
    if device.type != "cuda":
        return (batch.to(device) for batch in batches)
    index = torch.cuda.current_device() if device.index is None else device.index
    return _copied_ahead(batches, torch.device("cuda", index))


def _copied_ahead(batches: Iterator[TensorBatch], device: Any) -> Iterator[TensorBatch]:
    side = torch.cuda.Stream(device)

    def copy(batch: TensorBatch) -> tuple[TensorBatch, Any]:
        # A new thread's device is the first. torch reuses pinned memory once its copies are done.
        with torch.cuda.device(device), torch.cuda.stream(side):
            return batch.pin_memory().to(device, non_blocking=True), side.record_event()

    def start_copy() -> "Future[tuple[TensorBatch, Any]] | None":
        # The batch is taken here, since a stream's collective calls must stay in order.
        batch = next(batches, None)
        return None if batch is None else copier.submit(copy, batch)

    with ThreadPoolExecutor(1, "fleetfeed-pin") as copier:
        coming = start_copy()
        while coming:
            present, coming = coming, start_copy()
            batch, copied = present.result()
            training = torch.cuda.current_stream(device)
            training.wait_event(copied)
            # Or the side stream could reuse the batch's memory while the step still reads it.
            batch.record_stream(training)
            yield batch
