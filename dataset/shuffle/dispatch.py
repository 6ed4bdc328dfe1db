"""Rows in memory that are ready to go to their ranks: a whole shard, or one round of it."""

from fleetfeed import _native
from fleetfeed.dataset.shuffle.plan import Plan, Tallies
from fleetfeed.errors import DataError, FleetError

_SPARE = 1.05  # A window that is larger than this, beside the mean, takes a second segment.


class Dispatch:
    def __init__(
        self,
        plan: Plan,
        store: _native.Store,
        is_whole: bool,
        window_bits: int = _native.ONE_WINDOW,
        sums_checksum: bool = False,
    ) -> None:
        """If it `sums_checksum`, `checksum` is these rows' part of that of all. Else it is 0."""
        self._plan, self.store, self._is_whole = plan, store, is_whole
        self.neighbours = list(plan.agreement.neighbours)
        self.maps_rows = is_whole and plan.world_size > 1 and plan.agreement.on_one_host
        self.outgoing: Tallies = [(len(store), store.bytes)]
        # Alone, all rows stay here, but keys are checked so that a bad one fails as in a fleet.
        self.has_outbox = plan.world_size > 1 or plan.routing.key is not None
        if self.has_outbox:
            self.outbox = self._route(window_bits, sums_checksum)
            self.outgoing, self.checksum = self.outbox.tallies, self.outbox.checksum
        else:
            self.checksum = _native.checksum(store, plan.piece_starts) if sums_checksum else 0

    def inbox(self, incoming: Tallies) -> _native.Inbox:
        """Room for the rows that this rank will receive, which checks them as they come."""
        plan, rank = self._plan, self._plan.rank
        schema, key = plan.shard.schema.native, plan.routing.key_number
        try:
            return _native.Inbox(
                schema, plan.order, rank, incoming, key, self.neighbours, self._is_whole
            )
        except MemoryError:
            needed = sum(size + rows * _native.INDEX_BYTES_PER_ROW for rows, size in incoming)
            message = f"the system refused rank {rank} the {needed} bytes for its new rows"
            raise FleetError(message, ranks=[rank]) from None

    def window_inbox(self, places: range) -> _native.Inbox:
        """The same for some places of the new shard."""
        plan = self._plan
        copied_share = 1 - len(self.neighbours) / plan.world_size
        likely_bytes = int(_SPARE * copied_share * plan.row_bytes * len(places))
        schema, order = plan.shard.schema.native, plan.order
        return _native.Inbox.for_window(
            schema, order, plan.rank, plan.world_size, places.start, places.stop, likely_bytes
        )

    def shared_inbox(self, incoming: Tallies) -> _native.SharedInbox:
        """The same for rows that stay where they are."""
        plan = self._plan
        key = plan.routing.key_number
        return _native.SharedInbox(self.store, plan.order, plan.rank, incoming, key)

    def _route(self, window_bits: int, sums_checksum: bool) -> _native.Outbox:
        plan, routing = self._plan, self._plan.routing
        try:
            return _native.Outbox(
                self.store,
                plan.piece_starts,
                plan.order,
                plan.world_size,
                routing.key_number,
                window_bits,
                sums_checksum,
            )
        except _native.InvalidKey as error:
            slot = routing.key.name if routing.key else None
            action = "form groups" if routing.grouping else "shuffle by uid"
            raise DataError(f"cannot {action}: {error}", slot=slot) from None
