"""The matrix of ranks in a batch of Paddle's page views. docs/paddle/names.md defines it."""

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.errors import ConfigError

_RANKED_CMATCHES, _RANKS = (222, 223), (1, 2, 3)


def add_rank_offset(name: str, needs_groups: bool, batch: Batch) -> None:
    if batch.group_offsets is None:
        if needs_groups:
            raise ConfigError("phase 1 reads page views: call preprocess_instance() to form them")
        batch._columns.group_offsets = np.arange(batch.size + 1)
    if batch.ranks is None:
        raise ConfigError("page views need logkeys: set parse_logkey before the load")
    if name in batch:
        raise ConfigError(f"rank_offset is {name!r}, the name of a slot")
    batch._put(name, _rank_offset(batch))


def _rank_offset(batch: Batch) -> NDArray[np.int32]:
    ranks, cmatches, offsets = batch.ranks, batch.cmatches, batch.group_offsets
    assert ranks is not None
    assert cmatches is not None
    assert offsets is not None
    ranked = np.flatnonzero(np.isin(cmatches, _RANKED_CMATCHES) & np.isin(ranks, _RANKS))
    views = np.searchsorted(offsets, ranked, "right") - 1
    row_by_rank = np.full((len(offsets) - 1, len(_RANKS)), -1)
    np.maximum.at(row_by_rank, (views, ranks[ranked] - 1), ranked)  # The later row stands.
    matrix = np.full((batch.size, 1 + 2 * len(_RANKS)), -1, np.int32)
    matrix[ranked, 0] = ranks[ranked]
    matrix[ranked, 1::2] = np.where(row_by_rank[views] < 0, -1, _RANKS)
    matrix[ranked, 2::2] = row_by_rank[views]
    return matrix
