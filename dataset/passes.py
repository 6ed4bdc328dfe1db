"""One pass over a share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from fleetfeed.dataset import _native
from fleetfeed.dataset.ahead import prepared_ahead
from fleetfeed.dataset.batch import Batch
from fleetfeed.dataset.columns import Columns
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.share import Share
from fleetfeed.dataset.steps import batch_bounds, step_count
from fleetfeed.errors import ConfigError


class ShuffledSlots(NamedTuple):
    """What `slots_shuffle` asked for. The rows stay as they are, and batches borrow from others."""

    names: tuple[str, ...]
    seed: int
    candidates: int


@dataclass(frozen=True)
class Pass:
    share: Share
    settings: Settings
    shuffled_slots: ShuffledSlots | None

    def __len__(self) -> int:
        rows = self.share.largest_share or len(self.share.store)
        return step_count(rows, self.settings.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        if self.share.schema.line_is_batch and self.settings.batch_size != 1:
            raise ConfigError("the data was loaded with input_type=1, so batch_size must be 1")
        return prepared_ahead(self._batches_from, self.settings.prefetch_batches)

    def _batches_from(self, step: int) -> Iterator[Batch]:
        schema, store = self.share.schema, self.share.store
        if shuffled := self.shuffled_slots:
            donors = _native.draw_donors(store, shuffled.seed, shuffled.candidates)
        bounds = batch_bounds(len(store), self.settings.batch_size, len(self))
        for first, last in islice(bounds, step, None):
            replaced = {}
            if shuffled:
                borrowed = Columns(schema, [(donors, first, last)])
                replaced = {name: borrowed.slot(schema.slots[name]) for name in shuffled.names}
            yield Batch(schema, Columns(schema, [(store, first, last)]), replaced)
