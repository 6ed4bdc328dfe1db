"""The distinct ids in a shard."""

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.store.shard import Shard

_BYTES_AT_ONCE = 4 << 20


def unique_ids_by_shard(shard: Shard, shard_count: int) -> list[NDArray[np.int64]]:
    """Ids are sharded and sorted as unsigned numbers."""
    ids = _unique_ids(shard)
    shards = ids % np.uint64(shard_count)
    by_shard = ids[np.argsort(shards, kind="stable")].view(np.int64)
    sizes = np.bincount(shards.view(np.int64), minlength=shard_count)
    return np.split(by_shard, np.cumsum(sizes)[:-1])


def _unique_ids(shard: Shard) -> NDArray[np.uint64]:
    schema = shard.schema
    slots = [
        column for column in schema.slots.values() if schema.variables[column.name].dtype == "int64"
    ]
    known = np.empty(0, np.uint64)
    fresh: list[NDArray[np.uint64]] = []
    for store in shard.rows.slices(_BYTES_AT_ONCE, in_order=False):
        columns = Columns.of(schema, store)
        for column in slots:
            ids = columns.flat(column).view(np.uint64)
            # With drop_zeros, a zero in a ragged slot is only the mark of an empty one.
            fresh.append(ids[ids != 0] if schema.drop_zeros and column.dims is None else ids)
        # Sorting everything again only once it has doubled keeps the total near one sort.
        if sum(map(len, fresh)) > len(known):
            known, fresh = _distinct([known, *fresh]), []
    return _distinct([known, *fresh])


def _distinct(parts: list[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """np.unique hashes in recent releases, which is many times slower for this."""
    ids = np.concatenate(parts)
    ids.sort()
    is_first = np.ones(len(ids), np.bool_)
    is_first[1:] = ids[1:] != ids[:-1]
    return ids[is_first]
