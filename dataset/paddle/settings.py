"""The settings that only Paddle's programs use, and what they mean to the core."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from typing_extensions import Self

from fleetfeed.common import checks
from fleetfeed.dataset import setting_values as values
from fleetfeed.dataset.paddle import descriptor
from fleetfeed.dataset.paddle.rank_offset import add_rank_offset
from fleetfeed.dataset.setting import Compared, setting
from fleetfeed.dataset.settings import Batching, Grouping, Settings
from fleetfeed.errors import ConfigError


@dataclass(frozen=True)
class PaddleSettings(Settings):
    """Page views are groups by the search id in the logkey, and each phase batches them its way."""

    data_feed_desc: None = setting(
        None,
        "A Paddle descriptor, or its path, that supplies slots and other settings.",
        check=lambda name, value: None,
        accepts="Descriptor | str | os.PathLike[str] | None",
        in_cache_key=False,
        is_paddles=True,
    )
    enable_pv_merge: bool = setting(
        False,
        "Turns Paddle's page views on. False by default.",
        in_cache_key=False,
        is_paddles=True,
    )
    merge_by_sid: bool = setting(
        True,
        "Whether a page view is all rows with one search id, the default, or one row.",
        in_cache_key=False,
        is_paddles=True,
    )
    pv_batch_size: int = setting(
        32,
        "Page views per batch in phase 1. 32 by default.",
        check=values.integer(1),
        in_cache_key=False,
        compared=Compared.STEPS,
        is_paddles=True,
    )
    rank_offset: str = setting(
        "rank_offset",
        'The name of the matrix of ranks in phase 1. "rank_offset" by default.',
        in_cache_key=False,
        is_paddles=True,
    )
    fea_eval: bool = setting(
        False, "Allow `slots_shuffle`. False by default.", in_cache_key=False, is_paddles=True
    )
    candidate_size: int = setting(
        10000,
        "The number of donor rows in `slots_shuffle`. 10000 by default.",
        check=values.integer(1, 2**62),
        in_cache_key=False,
        is_paddles=True,
    )
    current_phase: int | None = None  # Only the methods for page views set it.

    @property
    def grouping(self) -> Grouping | None:
        if self.enable_pv_merge and self.merge_by_sid:
            return Grouping("search_id", self.order_by)
        return super().grouping

    @property
    def batches_page_views(self) -> bool:
        return self.enable_pv_merge and self.current_phase == 1

    @property
    def batching(self) -> Batching:
        if self.batches_page_views:
            finish = partial(add_rank_offset, self.rank_offset, self.merge_by_sid)
            return Batching(self.pv_batch_size, counts_members=True, finish=finish)
        return Batching(self.batch_size, self.enable_pv_merge, self.enable_pv_merge)

    def updated(self, changes: Mapping[str, object]) -> Self:
        given = dict(changes)
        if "queue_num" in given:
            count = _batches_ahead(given.pop("queue_num"))
            if given.setdefault("prefetch_batches", count) != count:
                raise ConfigError("prefetch_batches is given twice, under two names that differ")
        if (described := given.pop("data_feed_desc", None)) is None:
            return super().updated(given)
        return self.updated({"use_var": ()}).updated(descriptor.settings_from(described, given))

    def require_consistent(self) -> None:
        super().require_consistent()
        if self.enable_pv_merge and self.group_by not in (None, "search_id"):
            raise ConfigError("page views are groups by search id, so group_by cannot be another")

    def as_descriptor(self) -> str:
        names = ["pv_batch_size", "rank_offset"] if self.enable_pv_merge else []
        return descriptor.describe(self, {name: getattr(self, name) for name in names})


def _batches_ahead(queue_num: object) -> int:
    """Paddle's default is -1 in its docs, and None in its attribute."""
    count = checks.integer("queue_num", -1 if queue_num is None else queue_num, -1)
    return Settings().prefetch_batches if count == -1 else count
