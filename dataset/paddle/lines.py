"""Batches as the lines that Paddle's own datasets read back to the same tensors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.paddle.declared import as_declared
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.errors import ConfigError, DataError

_LEAST_KEPT_FLOAT = 1e-6
_ENDS_A_WORD = re.compile("[ \n\0]")


class ZerosWouldBeLost(DataError):
    """Paddle's QueueDataset could still take these rows."""


@dataclass(frozen=True)
class LineSlot:
    name: str
    dtype: str  # "int64" or "float32".
    shape: tuple[int, ...] | None  # Of a row. None if ragged.


@dataclass(frozen=True)
class Lines:
    slots: tuple[LineSlot, ...]
    texts: tuple[str, ...] = ()  # The batch's attributes that come first: "ins_ids", "contents".
    line_is_batch: bool = False
    loses_zeros: bool = False  # The reader removes them from ragged slots.

    def of(self, batch: Mapping[str, Any]) -> bytes:
        """Padding is left out, since no mask goes with it."""
        rows = real_rows(batch)
        text = _native.multislot_lines([self._flat(each, batch, rows) for each in self.slots], rows)
        if self.texts:
            words = zip(*(_words(batch, name)[:rows] for name in self.texts), strict=True)
            pairs = zip(words, text.splitlines(keepends=True), strict=True)
            text = b"".join(b"".join((*first, line)) for first, line in pairs)
        return text

    def _flat(
        self, slot: LineSlot, batch: Mapping[str, Any], rows: int
    ) -> tuple[NDArray[Any], NDArray[np.int64]]:
        given = batch[slot.name]
        array = given.values if isinstance(given, Ragged) else given
        values = as_declared(slot.name, array, slot.dtype).ravel()
        if self.line_is_batch:
            offsets = np.array([0, len(values)])
        elif isinstance(given, Ragged) and slot.shape is None and len(values) == len(array):
            offsets = given.offsets[: rows + 1]
        elif slot.shape is not None and array.shape == (size_of(batch), *slot.shape):
            offsets = np.arange(rows + 1) * (len(values) // len(array))
        else:
            raise ConfigError(
                f"Paddle's trainer makes the batches itself, so slot {slot.name!r} needs one shape "
                f"for each row, and a batch of {rows} has {list(array.shape)}"
            )
        if slot.shape is None:
            _require_readable(slot, values, offsets, self.loses_zeros)
        return values, offsets


def size_of(batch: Mapping[str, Any]) -> int:
    return int(batch.size if hasattr(batch, "size") else len(next(iter(batch.values()))))


def real_rows(batch: Mapping[str, Any]) -> int:
    return int(batch.mask.sum()) if hasattr(batch, "mask") else size_of(batch)


def _require_readable(
    slot: LineSlot, values: NDArray[Any], offsets: NDArray[np.int64], loses_zeros: bool
) -> None:
    cure = "set drop_zeros=True, which gives the rows that Paddle's InMemoryDataset would"
    lengths = offsets[1:] - offsets[:-1]
    if not lengths.all():
        raise DataError(f"Paddle's trainer cannot take an empty row: {cure}", slot=slot.name)
    if loses_zeros:
        real = values[offsets[0] : offsets[-1]]
        is_lost = np.abs(real.astype(np.float64)) < _LEAST_KEPT_FLOAT
        is_put_back = (real == 0) & (lengths == 1).repeat(lengths)
        if (is_lost & ~is_put_back).any():
            raise ZerosWouldBeLost(f"Paddle would remove this slot's zeros: {cure}", slot=slot.name)


def _words(batch: Any, name: str) -> list[bytes]:
    words = getattr(batch, name)
    if bad := next(filter(_ENDS_A_WORD.search, words), None):
        raise DataError(f"Paddle's dump takes one word for each of {name}, not {bad!r:.200}")
    return [b"1 %s " % word.encode(errors="surrogateescape") for word in words]
