"""Where one rank's rows go in a shuffle, once the ranks have agreed on a seed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed import _native
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.store.file_order import FileStart
from fleetfeed.dataset.store.piles import ByPosition
from fleetfeed.dataset.store.shard import FleetOrigin, Origin, Shard, ShuffledShard, ShuffleLayout
from fleetfeed.proto.coordinator_pb2 import Agreement

SORT_BYTES_PER_ROW = 40
Tallies = Sequence[tuple[int, int]]  # For each rank, a number of rows and their bytes.


class Plan:
    def __init__(
        self, shard: Shard, routing: Routing, agreement: Agreement, rank: int, world_size: int
    ) -> None:
        self.shard, self.routing, self.agreement = shard, routing, agreement
        self.rank, self.world_size = rank, world_size
        self.order = _native.Permutation(agreement.numbers, agreement.seed, agreement.epoch)
        self.piece_starts = shard.origin.piece_starts(agreement.source_starts)
        # Rows get their final numbers as they are sent, which alone they are not.
        self.new_piece_starts = self.piece_starts if world_size == 1 else [0]
        self.is_partial = shard.is_partial(world_size)
        # An earlier shuffle of the same rows has already summed it.
        self.known_checksum = shard.groups.checksum if shard.groups else None
        if isinstance(shard, ShuffledShard) and (world_size == 1 or shard.layout.world_size > 1):
            self.known_checksum = shard.layout.checksum

    @property
    def row_bytes(self) -> float:
        """The mean over all ranks."""
        return max(1, self.agreement.bytes / max(1, self.agreement.numbers))

    @property
    def file_starts(self) -> tuple[FileStart, ...]:
        return self.shard.origin.file_starts(self.agreement.source_starts, self.rank)

    def origin_after(self, call: str) -> Origin:
        """Of the rows once that call has moved them."""
        old = self.shard.origin
        if self.world_size == 1:
            return old
        inherited = isinstance(old, FleetOrigin) and old.follows_spelling
        return FleetOrigin(
            call,
            self.agreement.numbers,
            inherited or self.agreement.follows_spelling,
            self.file_starts,
        )

    def checksum_of(self, rows: _native.Store) -> int:
        """These rows' part of the checksum of all, unless that is known."""
        return _native.checksum(rows, self.piece_starts) if self.known_checksum is None else 0

    def layout(self, checksum: int, keyed_sizes: tuple[int, int] | None = None) -> ShuffleLayout:
        return ShuffleLayout(
            seed=self.agreement.seed,
            epoch=self.agreement.epoch,
            rank=self.rank,
            world_size=self.world_size,
            numbers=self.agreement.numbers,
            checksum=checksum,
            key=self.routing.key_of(self.shard),
            keyed_sizes=keyed_sizes,
            in_order=not self.is_partial,
        )

    def new_order(self, rows: int) -> ByPosition:
        """That of the new shard, which has so many rows."""
        agreement = self.agreement
        if self.is_partial:
            order = _native.Permutation(rows, agreement.seed, agreement.epoch)
            return ByPosition(order, None, range(rows))
        own = None if self.routing.key else range(self.rank, agreement.numbers, self.world_size)
        return ByPosition(self.order, self.new_piece_starts, own)


def encode_tallies(tallies: ArrayLike) -> bytes:
    return np.asarray(tallies, "<u8").tobytes()


def decode_tallies(data: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(data, "<u8").reshape(-1, 2)
