"""Merging the rows that have the same instance id, once a shuffle has brought them together."""

import logging
from collections import Counter

from fleetfeed import _native
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.store.rows import Rows
from fleetfeed.dataset.store.spill import Spill
from fleetfeed.dataset.store.spill_space import LEAST_BUFFER_BYTES, SpillSpace
from fleetfeed.dataset.store.spilling import SpillWriter
from fleetfeed.errors import DataError

_log = logging.getLogger("fleetfeed")


class Merger:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.groups_dropped: Counter[str] = Counter()  # By reason.
        self.rows_dropped = 0

    def merge(self, rows: Rows, space: SpillSpace | None) -> Rows:
        """The result is in the order of the ids' hashes. A spill must be in piles by those."""
        if isinstance(rows, Spill):
            assert space
            rows = self._merge_piles(rows, space)
        else:
            rows = self._merge(rows)
        if self.groups_dropped:
            message = "merging dropped %d instances, in these groups: %s"
            _log.warning(message, self.rows_dropped, dict(self.groups_dropped))
        return rows

    def _merge_piles(self, spill: Spill, space: SpillSpace) -> Spill:
        if 2 * spill.largest_pile > max(space.room, LEAST_BUFFER_BYTES):
            raise DataError(
                f"so many rows have one instance id that merging them needs "
                f"{2 * spill.largest_pile} bytes of memory, and the limit leaves {space.room}"
            )
        with space.writing(2 * spill.disk):
            writer = SpillWriter(space, self._plan.shard.schema)
            for pile in spill.piles():
                writer.add(self._merge(pile))
            return writer.finish()

    def _merge(self, store: _native.Store) -> _native.Store:
        key, size = self._plan.routing.key_number, self._plan.routing.merge_size
        assert key is not None
        assert size is not None
        merged, wrong_size, clashing, rows = _native.merge(
            store, self._plan.new_piece_starts, key, size
        )
        self.groups_dropped += Counter(group_size=wrong_size, slot_conflict=clashing)
        self.rows_dropped += rows
        return merged
