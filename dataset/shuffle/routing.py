"""What decides a row's rank in a shuffle."""

from typing import NamedTuple

from fleetfeed.dataset.schema.schema import Column
from fleetfeed.dataset.setting_values import ANY_GROUP_SIZE
from fleetfeed.dataset.settings import Grouping, Settings
from fleetfeed.dataset.store.shard import Key, Shard
from fleetfeed.errors import ConfigError


class Routing(NamedTuple):
    key: Column | None = None  # Without one, a row goes by its position.
    merge_size: int | None = None  # None if this shuffle merges nothing.
    grouping: Grouping | None = None  # With a key too, this is the move that forms the groups.

    @property
    def key_number(self) -> int | None:
        return self.key.number if self.key else None

    @property
    def merges(self) -> bool:
        return self.merge_size is not None

    @property
    def gathers(self) -> bool:
        """Whether rows with the same key only come together, for new rows to be made of them."""
        return self.merges or bool(self.key and self.grouping)

    def merge_size_after(self, shard: Shard) -> int | None:
        return shard.merge_size if self.merge_size is None else self.merge_size

    def key_of(self, shard: Shard) -> Key | None:
        """For a saved state. It is the same in the shuffle that merges and in later ones."""
        return Key(self.key.name, self.merge_size_after(shard)) if self.key else None

    def __str__(self) -> str:
        route = f"by {self.key.name!r}" if self.key else "by position"
        if self.merge_size is None:
            return f"{route}, of {self.grouping}" if self.grouping else route
        size = "any size" if self.merge_size == ANY_GROUP_SIZE else self.merge_size
        return f"{route}, merging groups of {size}"


def routing_of(shard: Shard, settings: Settings) -> Routing:
    settings.require_consistent()
    schema = shard.schema
    if grouping := settings.grouping:
        if shard.merge_size is not None or schema.line_is_batch:
            raise ConfigError(
                "rows that are merged, or loaded with input_type=1, cannot be grouped"
            )
        schema.key("group_by", grouping.by)
        if grouping.order_by:
            schema.numeric_slot("order_by", grouping.order_by)
        return Routing(grouping=grouping)
    if settings.merges and shard.merge_size is None:
        if schema.ins_id is None or schema.line_is_batch:
            raise ConfigError("set merge_size before the load, which must read the instance ids")
        return Routing(schema.ins_id, settings.merge_size)
    if settings.shuffle_by_uid and not settings.merges:
        if not settings.uid_slot:
            raise ConfigError("shuffle_by_uid needs a uid_slot")
        return Routing(schema.key_slot("uid_slot", settings.uid_slot))
    # The numbers of merged rows have gaps, so their positions cannot say where they go.
    return Routing(None if shard.merge_size is None else schema.ins_id)
