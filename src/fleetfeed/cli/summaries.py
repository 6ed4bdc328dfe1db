"""What each slot holds in all the files."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.features.scan import cut
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.ragged import Ragged


@dataclass
class SlotSummary:
    name: str
    dtype: str
    hashed: bool
    values: int = 0
    shortest: int | None = None
    longest: int | None = None
    empty_rows: int = 0
    least: float | None = None
    greatest: float | None = None
    not_finite: int = 0

    def add(self, values: NDArray[Any], lengths: NDArray[np.int64]) -> None:
        self.values += len(values)
        self.empty_rows += int((lengths == 0).sum())
        self.shortest, self.longest = _widened(self.shortest, self.longest, lengths)
        if self.dtype != "string":
            usable = (
                values.view(np.uint64) if self.dtype == "int64" else values[np.isfinite(values)]
            )
            self.not_finite += len(values) - len(usable)
            self.least, self.greatest = _widened(self.least, self.greatest, usable)


def summarise(stream: Stream, skips_empty_rows: bool) -> tuple[int, int, list[SlotSummary]]:
    """Returns the number of rows, their memory, and the slots."""
    variables = stream.schema.variables.values()
    slots = [SlotSummary(each.name, each.dtype, bool(each.hashed)) for each in variables]
    rows = held = 0
    with stream:
        for store in cut(stream.stores(), stream.schema):
            batch = Batch(stream.schema, Columns.of(stream.schema, store))
            lengths = [_lengths_of(batch[slot.name]) for slot in slots]
            rows, held = rows + len(store), held + store.memory
            if skips_empty_rows:
                is_filled = np.any(lengths, axis=0)
                rows, lengths = (
                    rows - int((~is_filled).sum()),
                    [each[is_filled] for each in lengths],
                )
            for slot, own in zip(slots, lengths, strict=True):
                found = batch[slot.name]
                slot.add(found.values if isinstance(found, Ragged) else found.ravel(), own)
    return rows, held, slots


def _lengths_of(slot: NDArray[Any] | Ragged) -> NDArray[np.int64]:
    return slot.lengths if isinstance(slot, Ragged) else np.full(len(slot), slot[:1].size)


def _widened(least: Any, greatest: Any, values: Any) -> tuple[Any, Any]:
    known = [] if least is None else [least, greatest]
    known += [values.min().item(), values.max().item()] if len(values) else []
    return min(known, default=None), max(known, default=None)
