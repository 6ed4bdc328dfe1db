"""`slots_shuffle`: the rows stay as they are, and batches take some slots from other rows."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any, NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.batching.shard_pass import ShardPass
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.rows import RunReader
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.dataset.store.spill_space import SpillSpace
from fleetfeed.errors import ConfigError


class ShuffledSlots(NamedTuple):
    names: tuple[str, ...]
    seed: int
    candidates: int

    def require_room(self, shard: Shard, space: SpillSpace | None) -> None:
        """The donors of spilled rows are copied into memory."""
        if space and (rows := shard.rows).disk:
            needed = rows.disk * min(self.candidates, len(rows)) // len(rows)
            if needed > space.room:
                raise ConfigError(
                    f"candidate_size={self.candidates} needs about {needed} bytes of memory, and "
                    f"the spilled rows leave {space.room} of memory_limit"
                )


class ShuffledSlotsPass(ShardPass):
    """Features are computed last, so that they show the donors' values too."""

    def __init__(
        self, slots: ShuffledSlots, shard: Shard, settings: Settings, *arguments: Any
    ) -> None:
        if shard.groups:
            raise ConfigError("slots_shuffle swaps values between rows, and these are in groups")
        plain = replace(settings, features=None)
        super().__init__(shard, plain, *arguments)
        self._slots, self._donors = slots, _DonorsPass(slots, shard, plain, *arguments)
        self._features = features = settings.features
        self._computed = (
            features._adopt(self.schema, False).schema.computed if features else frozenset()
        )

    def batches(self, least_ahead: int = 0) -> Generator[Batch, None, None]:
        donated = self._donors.batches(least_ahead)
        for batch, donor in zip(super().batches(least_ahead), donated, strict=True):
            for name in self._slots.names:
                batch._put(name, donor[name])
            if self._features:
                for name, values in self._features(batch).items():
                    batch._put(name, values)
                batch._computed = self._computed
            yield batch


class _DonorsPass(ShardPass):
    """The same steps, with each row's donor in its place."""

    def __init__(self, slots: ShuffledSlots, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._slots = slots

    def _run_reader(self) -> RunReader:
        rows, (_, seed, candidates) = self._shard.rows, self._slots
        donors = _native.Donors(self.schema.native, len(rows), seed, candidates)
        for part in rows.piles():
            donors.consider(part)
        return lambda first, end: [(donors.of(first, end), 0, end - first)]
