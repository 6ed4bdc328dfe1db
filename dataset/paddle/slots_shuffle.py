"""`slots_shuffle`: the rows stay as they are, and batches take some slots from other rows."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any, NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.batching.shard_pass import ShardPass
from fleetfeed.dataset.schema.batch import Batch


class ShuffledSlots(NamedTuple):
    names: tuple[str, ...]
    seed: int
    candidates: int


class ShuffledSlotsPass(ShardPass):
    def __init__(self, slots: ShuffledSlots, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._slots = slots

    def batches(self, least_ahead: int = 0) -> Generator[Batch, None, None]:
        names, seed, candidates = self._slots
        shard = self._shard
        donors = replace(shard, store=_native.draw_donors(shard.store, seed, candidates))
        donated = ShardPass(donors, self.settings, self._start, self._part).batches(least_ahead)
        for batch, donor in zip(super().batches(least_ahead), donated, strict=True):
            batch._built.update({name: donor[name] for name in names})
            yield batch
