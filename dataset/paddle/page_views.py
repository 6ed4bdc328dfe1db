"""Paddle's page views: groups by search id, which each phase reads in a way of its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.batching.resume import Progress
from fleetfeed.dataset.batching.shard_pass import ShardPass
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.errors import ConfigError

_RANKED_CMATCHES, _RANKS = (222, 223), (1, 2, 3)


def reads_page_views(shard: Shard, settings: Settings) -> bool:
    are_formed = shard.groups is not None or not settings.merge_by_sid
    return settings.enable_pv_merge and settings.phase == 1 and are_formed


def reads_their_instances(shard: Shard, settings: Settings) -> bool:
    return settings.enable_pv_merge and settings.phase != 1 and shard.groups is not None


def pass_opener(shard: Shard, settings: Settings, start: Progress) -> Callable[..., ShardPass]:
    """For any shard: without page views, a pass is a plain one."""
    if reads_page_views(shard, settings):
        return partial(_PageViewPass, shard, settings, start)
    if settings.enable_pv_merge and settings.phase == 1:
        raise ConfigError("phase 1 reads page views: call preprocess_instance() to form them")
    if not reads_their_instances(shard, settings):
        return partial(ShardPass, shard, settings, start)
    if start != Progress():
        raise ConfigError("the state is of page views, so call set_current_phase(1) to resume")
    return partial(_InstancePass, shard.ungrouped, settings, start)


class _PageViewPass(ShardPass):
    def __init__(self, shard: Shard, settings: Settings, *arguments: Any) -> None:
        super().__init__(shard, replace(settings, batch_size=settings.pv_batch_size), *arguments)
        if "logkey" not in shard.schema.texts:
            raise ConfigError("page views need logkeys: set parse_logkey before the load")
        if settings.rank_offset in self._batch_schema.slots:
            raise ConfigError(f"rank_offset is {settings.rank_offset!r}, the name of a slot")

    def batch_of(self, *arguments: Any) -> Batch:
        batch = super().batch_of(*arguments)
        if batch.group_offsets is None:
            batch._columns.group_offsets = np.arange(batch.size + 1)
        batch._put(self.settings.rank_offset, _rank_offset(batch))
        return batch


class _InstancePass(ShardPass):
    def _bookmark_after(self, steps: int) -> None:
        """A state counts whole page views, and these steps do not."""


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
