"""What decides a row's rank in a shuffle, and the merging that may follow."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Column
from fleetfeed.dataset.settings import ANY_GROUP_SIZE, Settings
from fleetfeed.dataset.store.shard import Key, Share
from fleetfeed.errors import ConfigError, DataError

_log = logging.getLogger("fleetfeed")
_SORT_BYTES_PER_ROW = 40


@dataclass(frozen=True)
class Dropped:
    groups: dict[str, int] = field(default_factory=dict)  # By reason.
    instances: int = 0


class Routing(NamedTuple):
    key: Column | None = None  # Without one, a row goes by its position.
    merge_size: int | None = None  # Unless this shuffle merges nothing.

    @property
    def key_place(self) -> int | None:
        return self.key.place if self.key else None

    @property
    def copies(self) -> int:
        """Of the rows that a rank receives, held at once."""
        return 1 if self.merge_size is None else 2

    @property
    def working_bytes_per_row(self) -> int:
        return _SORT_BYTES_PER_ROW if self.key else 0

    def merge_size_after(self, share: Share) -> int | None:
        return share.merge_size if self.merge_size is None else self.merge_size

    def key_of(self, share: Share) -> Key | None:
        """The same in the shuffle that merges and in those after it."""
        return Key(self.key.name, self.merge_size_after(share)) if self.key else None

    def __str__(self) -> str:
        route = f"by {self.key.name!r}" if self.key else "by position"
        if self.merge_size is None:
            return route
        size = "any size" if self.merge_size == ANY_GROUP_SIZE else self.merge_size
        return f"{route}, merging groups of {size}"

    def outbox(
        self, store: _native.Store, starts: Sequence[int], order: _native.Permutation, ranks: int
    ) -> _native.Outbox:
        try:
            return _native.Outbox(store, starts, order, ranks, self.key_place)
        except _native.InvalidKey as error:
            slot = self.key.name if self.key else None
            raise DataError(f"cannot shuffle by uid: {error}", slot=slot) from None

    def merge(self, store: _native.Store, starts: Sequence[int]) -> tuple[_native.Store, Dropped]:
        """The merged rows, in no particular order."""
        if self.key is None or self.merge_size is None:
            return store, Dropped()
        merged, wrong_size, conflicting, rows = _native.merge(
            store, starts, self.key.place, self.merge_size
        )
        reasons = {"group_size": wrong_size, "slot_conflict": conflicting}
        groups = {reason: count for reason, count in reasons.items() if count}
        if groups:
            _log.warning("merging dropped %d instances, in these groups: %s", rows, groups)
        return merged, Dropped(groups, rows)


def routing_of(share: Share, settings: Settings) -> Routing:
    settings.require_consistent()
    schema = share.schema
    if settings.merges and not share.merged:
        if schema.ins_id is None or schema.line_is_batch:
            raise ConfigError("set merge_size before the load, which must read the instance ids")
        return Routing(schema.ins_id, settings.merge_size)
    if settings.shuffle_by_uid and not settings.merges:
        if not settings.uid_slot:
            raise ConfigError("shuffle_by_uid needs a uid_slot")
        return Routing(schema.id_slot("uid_slot", settings.uid_slot))
    # The numbers of merged rows have gaps, so their positions cannot say where they go.
    return Routing(schema.ins_id if share.merged else None)
