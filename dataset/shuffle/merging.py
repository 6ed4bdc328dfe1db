"""Merging the rows that have the same instance id, once a shuffle has brought them together."""

import logging
from collections import Counter

from fleetfeed import _native
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.store.rows import Rows
from fleetfeed.dataset.store.spill_space import SpillSpace

_log = logging.getLogger("fleetfeed")


class Merger:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.groups_dropped: Counter[str] = Counter()  # By reason.
        self.rows_dropped = 0

    def merge(self, rows: Rows, space: SpillSpace | None) -> Rows:
        """The result is in the order of the ids' hashes. A spill must be in piles by those."""
        rows = rows.transformed(self._merge, rows.schema, space)
        if self.groups_dropped:
            message = "merging dropped %d instances, in these groups: %s"
            _log.warning(message, self.rows_dropped, dict(self.groups_dropped))
        return rows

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
