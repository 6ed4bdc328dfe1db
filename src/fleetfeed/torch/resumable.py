"""The position of a worker's pass, for torchdata's `StatefulDataLoader`."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from fleetfeed.dataset.batching.position import WORKER, Position
from fleetfeed.dataset.schema import strings
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.errors import ConfigError
from fleetfeed.torch.tensors import TensorBatch


class ResumablePass(Iterator[TensorBatch]):
    """Counts the batches that it gives. The checksum of the first tells one pass from another.

    A worker cannot shuffle, so the trainer must have put the dataset in the saved order.
    """

    def __init__(
        self, batches: Iterator[Batch], from_step: Callable[[int], Iterator[Batch]] | None
    ) -> None:
        """Without `from_step`, a resume reads the batches that it skips."""
        self._batches, self._from_step = batches, from_step
        self._steps = self._checksum = 0
        self._must_seek = False

    def __next__(self) -> TensorBatch:
        # Not when the state is loaded: that of a finished epoch is loaded too, and never used.
        if self._must_seek:
            self._seek()
        batch = TensorBatch(next(self._batches))
        if not self._steps:
            self._checksum = _checksum_of(batch)
        self._steps += 1
        return batch

    def state_dict(self) -> dict[str, Any]:
        return Position(
            step=self._steps, basis={"kind": WORKER, "first": self._checksum}
        ).as_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        position = Position.parse(state)
        position.require({"kind": WORKER})
        self._steps, self._checksum = position.step, position.basis.get("first", 0)
        self._must_seek = self._steps > 0

    def _seek(self) -> None:
        first = next(self._from_step(0) if self._from_step else self._batches, None)
        if first is None or _checksum_of(TensorBatch(first)) != self._checksum:
            raise ConfigError(
                "the state is of a pass that began with another batch: shuffle with the saved seed "
                "and epoch first, and load each trainer's own state. To resume on another number "
                "of trainers, use fleetfeed.torch.DataLoader"
            )
        if self._from_step:
            self._batches = self._from_step(self._steps)
        else:
            self._batches = islice(self._batches, self._steps - 1, None)
        self._must_seek = False


def _checksum_of(batch: TensorBatch) -> int:
    checksum = 0
    for value in batch.values():
        tensors: list[Any] = [value.values, value.offsets] if isinstance(value, Ragged) else [value]
        for tensor in tensors:
            data = (
                strings.packed(tensor.flat) if strings.are_strings(tensor) else np.asarray(tensor)
            )
            checksum = zlib.crc32(data.data, checksum)
    return checksum
