"""The distinct ids in a shard."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.features.ledger import Ledger
from fleetfeed.dataset.features.overflow import Overflow
from fleetfeed.dataset.features.scan import small_parts
from fleetfeed.dataset.features.tally import Tally, memory_needed
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.store.budget import SPILL, Budget, shortage
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.dataset.store.spill_space import LEAST_BUFFER_BYTES
from fleetfeed.errors import DataError

_ID_BYTES = 8


def unique_ids_by_shard(shard: Shard, shard_count: int, budget: Budget) -> list[NDArray[np.int64]]:
    """Ids are sharded and sorted as unsigned numbers."""
    tally = _counted(shard, budget.for_work())

    def sharded() -> Iterator[tuple[NDArray[np.uint64], NDArray[np.int64]]]:
        for ids, _ in tally.entries(1, LEAST_BUFFER_BYTES):
            yield ids.view(np.uint64), (ids.view(np.uint64) % np.uint64(shard_count)).view(np.int64)

    # The ids are gone through twice, so that the result can be made in place.
    sizes = np.zeros(shard_count, np.int64)
    for _, shards in sharded():
        sizes += np.bincount(shards, minlength=shard_count)
    total, starts = int(sizes.sum()), np.cumsum(sizes) - sizes
    budget.for_result().require(total * _ID_BYTES, "the distinct ids", "load fewer files at once")
    every = np.empty(total, np.uint64)
    by_shard = np.split(every, starts[1:])
    for ids, shards in sharded():
        sizes = np.bincount(shards, minlength=shard_count)
        order = np.argsort(shards.astype(np.min_scalar_type(shard_count)), kind="stable")
        every[(starts + sizes - np.cumsum(sizes)).repeat(sizes) + np.arange(len(ids))] = ids[order]
        starts += sizes
    for each in by_shard:
        each.sort()
    return [each.view(np.int64) for each in by_shard]


def _counted(shard: Shard, budget: Budget) -> Tally:
    schema, headroom = shard.schema, budget.tightest()
    slots = [
        column for column in schema.slots.values() if schema.variables[column.name].dtype == "int64"
    ]
    overflow = Overflow(budget.space)
    tally = Tally(Ledger(headroom.available), overflow)
    for store in small_parts(shard.rows):
        columns = Columns.of(schema, store)
        for column in slots:
            ids = columns.flat(column)
            # With drop_zeros, a zero in a ragged slot is only the mark of an empty one.
            real = ids[ids != 0] if schema.drop_zeros and column.dims is None else ids
            tally.table.add(real, None, tally.make_room)
    if overflow.is_used:
        if not overflow.space:
            raise DataError(
                shortage("counting the ids", memory_needed([tally], 1), headroom, SPILL)
            )
        tally.spill()
    overflow.finish()
    return tally
