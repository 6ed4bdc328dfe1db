"""Moving batches to a device while the batch before them is trained on."""

from collections.abc import Iterator
from typing import Any

import torch

from fleetfeed.torch.tensors import TensorBatch


def on_device(batches: Iterator[TensorBatch], device: Any) -> Iterator[TensorBatch]:
    if device.type == "cuda":
        return _copied_ahead(batches, device)
    return (batch.to(device) for batch in batches)


def _copied_ahead(batches: Iterator[TensorBatch], device: Any) -> Iterator[TensorBatch]:
    side = torch.cuda.Stream(device)

    def start_copy() -> tuple[TensorBatch, Any] | None:
        if (batch := next(batches, None)) is None:
            return None
        # torch reuses pinned memory only when the copies from it are done.
        with torch.cuda.stream(side):
            return batch.pin_memory().to(device, non_blocking=True), side.record_event()

    coming = start_copy()
    while coming:
        (batch, copied), coming = coming, start_copy()
        training = torch.cuda.current_stream(device)
        training.wait_event(copied)
        # Or the side stream could reuse the batch's memory while the step still reads it.
        batch.record_stream(training)
        yield batch
