"""`slots_shuffle`: the rows stay as they are, and batches take some slots from other rows."""

from collections.abc import Generator
from typing import Any, NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.batching.shard_pass import ShardPass
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.store.rows import RunReader, in_parts
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.dataset.store.spill import Spill
from fleetfeed.dataset.store.spill_space import SpillSpace
from fleetfeed.errors import ConfigError


class ShuffledSlots(NamedTuple):
    names: tuple[str, ...]
    seed: int
    candidates: int

    def require_room(self, shard: Shard, space: SpillSpace | None) -> None:
        """The donors of spilled rows are copied into memory."""
        if space and isinstance(rows := shard.store, Spill) and len(rows):
            needed = rows.disk * min(self.candidates, len(rows)) // len(rows)
            if needed > space.room:
                raise ConfigError(
                    f"candidate_size={self.candidates} needs about {needed} bytes of memory, and "
                    f"the spilled rows leave {space.room}"
                )


class ShuffledSlotsPass(ShardPass):
    def __init__(self, slots: ShuffledSlots, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._slots, self._donors = slots, _DonorsPass(slots, *arguments)

    def batches(self, least_ahead: int = 0) -> Generator[Batch, None, None]:
        donated = self._donors.batches(least_ahead)
        for batch, donor in zip(super().batches(least_ahead), donated, strict=True):
            batch._built.update({name: donor[name] for name in self._slots.names})
            yield batch


class _DonorsPass(ShardPass):
    """The same steps, with each row's donor in its place."""

    def __init__(self, slots: ShuffledSlots, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._slots = slots

    def _run_reader(self) -> RunReader:
        rows, (_, seed, candidates) = self._shard.store, self._slots
        donors = _native.Donors(self.schema.native, len(rows), seed, candidates)
        for part in in_parts(rows):
            donors.consider(part)
        return lambda first, end: [(donors.of(first, end), 0, end - first)]
