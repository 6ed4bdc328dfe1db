"""Where one rank's rows go in a shuffle, once the ranks have agreed on a seed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed import _native
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.errors import DataError, FleetError
from fleetfeed.proto.coordinator_pb2 import Agreement

Tallies = Sequence[tuple[int, int]]  # For each rank, a number of rows and their bytes.


class Plan:
    def __init__(self, shard: Shard, routing: Routing, agreement: Agreement, ranks: int) -> None:
        self.shard, self.routing, self.agreement = shard, routing, agreement
        self.order = _native.Permutation(agreement.numbers, agreement.seed, agreement.epoch)
        self.piece_starts = shard.origin.piece_starts(agreement.source_starts)
        self.neighbours = list(agreement.neighbours)
        self.maps_rows = ranks > 1 and agreement.on_one_host
        self.copies_rows = not agreement.on_one_host
        self.is_partial = shard.is_partial(ranks)
        self.outgoing: Tallies = [(len(shard.store), shard.store.memory - shard.index_memory)]
        # Alone, all rows stay here, but keys are checked so that a bad one fails as in a fleet.
        if ranks > 1 or routing.key:
            self.outbox = self._route(ranks)
            self.outgoing = self.outbox.tallies

    def inbox(self, rank: int, incoming: Tallies) -> _native.Inbox:
        """Room for the rows that this rank will receive, which checks them as they come."""
        schema, key = self.shard.schema.native, self.routing.key_number
        try:
            return _native.Inbox(schema, self.order, rank, incoming, key, self.neighbours)
        except MemoryError:
            needed = sum(size + rows * _native.INDEX_BYTES_PER_ROW for rows, size in incoming)
            message = f"the system refused rank {rank} the {needed} bytes for its new rows"
            raise FleetError(message, ranks=[rank]) from None

    def shared_inbox(self, rank: int, incoming: Tallies) -> _native.SharedInbox:
        """The same for rows that stay where they are."""
        key = self.routing.key_number
        return _native.SharedInbox(self.shard.store, self.order, rank, incoming, key)

    def in_order(self, store: _native.Store, piece_starts: Sequence[int]) -> _native.Store:
        """The same rows by rising position. Only the index is new."""
        if self.is_partial:
            order = _native.Permutation(len(store), self.agreement.seed, self.agreement.epoch)
            return _native.permute(store, order, None)
        return _native.permute(store, self.order, piece_starts)

    def _route(self, ranks: int) -> _native.Outbox:
        store, routing = self.shard.store, self.routing
        try:
            return _native.Outbox(store, self.piece_starts, self.order, ranks, routing.key_number)
        except _native.InvalidKey as error:
            slot = routing.key.name if routing.key else None
            raise DataError(f"cannot shuffle by uid: {error}", slot=slot) from None


def encode_tallies(tallies: ArrayLike) -> bytes:
    return np.asarray(tallies, "<u8").tobytes()


def decode_tallies(data: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(data, "<u8").reshape(-1, 2)
