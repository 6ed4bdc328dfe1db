"""`slots_shuffle`: the rows stay as they are, and batches take some slots from other rows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.batching.room import Room
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.errors import ConfigError


class ShuffledSlots(NamedTuple):
    names: tuple[str, ...]
    seed: int
    candidates: int

    def require_room(self, shard: Shard, budget: Budget) -> None:
        """The donors have an index, and those of spilled rows are copied into memory."""
        rows, donors = shard.rows, min(self.candidates, len(shard.rows))
        needed = donors * _native.INDEX_BYTES_PER_ROW + rows.disk * donors // max(1, len(rows))
        if needed > (headroom := (budget if rows.disk else budget.for_work()).tightest()).available:
            raise ConfigError(
                f"candidate_size={self.candidates} needs about {needed} bytes of memory, and "
                f"{headroom.name} leaves {headroom.available}; lower it"
            )

    def __call__(self, shard: Shard, settings: Settings) -> Callable[[Batch, range], None]:
        """As the editor of a pass."""
        if shard.groups:
            raise ConfigError("slots_shuffle swaps values between rows, and these are in groups")
        # A shuffle may have changed the rows since the call, or moved them to disk.
        self.require_room(shard, Budget.of(settings, shard.rows.memory, 1))
        schema, features = shard.schema, settings.features
        output = features._adopt(schema).schema if features else schema
        donors = _native.Donors(schema.native, len(shard.rows), self.seed, self.candidates)
        for pile in shard.rows.piles():
            donors.consider(pile)
        pad_to = settings.batching.size if settings.last_batch == "pad" else 0
        maker, room = _native.BatchMaker(schema.native, pad_to, None), Room()

        def edit(batch: Batch, places: range) -> None:
            runs = [(donors.of(places.start, places.stop), 0, len(places))]
            donated = Columns(schema, room.made(partial(maker.make, runs)))
            for name in self.names:
                batch._put(name, donated.slot(schema.slots[name]))
            if features:
                for name, values in features(batch).items():
                    batch._put(name, values)
                batch._computed, batch._variables = output.computed, output.variables

        return edit
