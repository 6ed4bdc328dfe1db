"""One pass over a share."""

from collections.abc import Iterator
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.batching.prefetch import Span, columns_ahead
from fleetfeed.dataset.batching.resume import Bookmark, Place
from fleetfeed.dataset.batching.steps import Steps
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.shard import Share


class ShuffledSlots(NamedTuple):
    """What `slots_shuffle` asked for. The rows stay as they are, and batches borrow from others."""

    names: tuple[str, ...]
    seed: int
    candidates: int


class Pass:
    """Any step of it can be made by itself, in any thread or process."""

    def __init__(
        self, share: Share, settings: Settings, shuffled_slots: ShuffledSlots | None, start: Place
    ) -> None:
        self.share, self.settings = share, settings
        self.shuffled_slots, self.start = shuffled_slots, start
        self._first_row = 0
        fewest = most = len(share.store)
        if (deal := share.deal) and deal.keyed_sizes:
            fewest, most = deal.keyed_sizes
        elif deal:
            self._first_row = len(range(deal.rank, start.position, deal.world_size))
            fewest, spare = divmod(deal.numbers - start.position, deal.world_size)
            most = fewest + bool(spare)
        self._rows = len(share.store) - self._first_row
        self._steps = Steps(settings.batch_size, settings.last_batch, fewest, most)

    def __len__(self) -> int:
        return max(0, len(self._steps) - self.start.step)

    @property
    def left_out(self) -> int:
        return self._rows - self._steps.taken(self._rows, len(self._steps))

    def batches(self, first: int = 0, stride: int = 1, ahead: int = 0) -> Iterator[Batch]:
        schema, store, settings = self.share.schema, self.share.store, self.settings
        size = settings.batch_size if settings.last_batch == "pad" else 0
        steps = range(self.start.step + first, len(self._steps), stride)

        def columns_of(rows: _native.Store) -> Iterator[Columns]:
            return columns_ahead(schema, rows, map(self._span_of, steps), size, ahead)

        if shuffled := self.shuffled_slots:
            donors = columns_of(_native.draw_donors(store, shuffled.seed, shuffled.candidates))
        for step, columns in zip(steps, columns_of(store), strict=True):
            replaced = {}
            if shuffled:
                borrowed = next(donors)
                replaced = {name: borrowed.slot(schema.slots[name]) for name in shuffled.names}
            yield Batch(schema, columns, replaced, self._bookmark_after(step + 1))

    def _span_of(self, step: int) -> Span:
        return (
            self._first_row + self._steps.taken(self._rows, step),
            self._first_row + self._steps.taken(self._rows, step + 1),
        )

    def _bookmark_after(self, step: int) -> Bookmark | None:
        if (deal := self.share.deal) is None:
            return None
        steps = self._steps
        if deal.key:
            place = Place(step=step)
        elif step == len(steps):
            place = Place(deal.numbers)  # What "drop" left out belongs to this epoch too.
        else:
            longer = (deal.numbers - self.start.position) % deal.world_size
            taken = longer * steps.taken(steps.most, step)
            taken += (deal.world_size - longer) * steps.taken(steps.fewest, step)
            place = Place(self.start.position + taken)
        return Bookmark(deal, place, steps.batch_size, steps.last_batch)
