"""Moving rows in rounds, when some rank cannot hold both its old rows and its new ones.

A round moves a slice of each rank's rows, just as a shuffle in memory moves all of them. Each
recipient then adds them to its piles on disk or, if it has the room, keeps them in memory.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.common.background import Background
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.shuffle.exchange import Exchange, Traffic
from fleetfeed.dataset.shuffle.plan import (
    SORT_BYTES_PER_ROW,
    Plan,
    Tallies,
    encode_tallies,
)
from fleetfeed.dataset.shuffle.relay import Relay
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.reserving import portion
from fleetfeed.dataset.store.piles import ByHash
from fleetfeed.dataset.store.rows import MemoryRows, Rows
from fleetfeed.dataset.store.spill import Spill
from fleetfeed.dataset.store.spill_writers import KeyTooLarge, PileSorter
from fleetfeed.errors import DataError, FleetError
from fleetfeed.proto.coordinator_pb2 import Contribution, Count

# A slice should be worth a sync's wait, and give each peer a good message.
_GOOD_SLICE_BYTES, _GOOD_BYTES_PER_PEER = 8 << 20, 256 << 10
# At worst a rank holds its slice, the copies for its neighbours and what comes, of two rounds, and
# the slice that it reads ahead.
_SLICES_HELD = 9
_LEAST_SPARE_BYTES = 32 << 20  # This much may come on top of the limit.


class Moved(NamedTuple):
    """How a rank's new rows came."""

    is_in_order: bool
    rows_kept: int  # Those that it had before.
    checksum: int  # Of all ranks' rows.
    traffic: Traffic


class _Destination(NamedTuple):
    """Piles on disk or, on a rank that has the room, memory."""

    add: Callable[[_native.Store], None]
    finish: Callable[[], Rows]
    puts_in_order: bool


class Rounds:
    def __init__(self, exchange: Exchange, request: Request, plan: Plan) -> None:
        self._exchange, self._request, self._plan = exchange, request, plan
        self._disk_needed = 0

    def run(self, outgoing: Tallies, incoming: Tallies) -> tuple[Rows, Moved]:
        """The tallies may be estimates."""
        plan = self._plan
        rows, size = map(sum, zip(*incoming, strict=True))
        destination, slice_bytes = self._reserve(outgoing, rows, size)
        self._exchange.phase = "transfer"
        relay = Relay(self._exchange, plan, self._request.pace)
        with progress_bar("shuffle", plan.shard.rows.bytes) as show:
            for arrived in relay.arrivals(self._own_slices(slice_bytes, show), slice_bytes):
                with self._writing():
                    destination.add(arrived)
                del arrived  # It may be a giant group.
        self._exchange.phase = "verify"
        checksum = self._request.checked(plan, relay.checksum)
        try:
            with self._writing():
                new_rows = destination.finish()
        except KeyTooLarge as error:
            assert plan.routing.key
            raise DataError(str(error), slot=plan.routing.key.name) from None
        positions = None if plan.routing.gathers else plan.new_order(len(new_rows)).positions
        if positions is not None and len(positions) != len(new_rows):
            raise _native.InvalidRows("the rows that came do not add up to this rank's shard")
        is_in_order = destination.puts_in_order
        return new_rows, Moved(is_in_order, relay.rows_kept, checksum, relay.traffic)

    def _reserve(self, outgoing: Tallies, rows: int, size: int) -> tuple[_Destination, int]:
        """Checks on all ranks that the new rows have room, and agrees on the size of a slice."""
        plan, budget = self._plan, self._request.budget
        schema, space = plan.shard.schema, portion(self._exchange, budget).space
        count = Count(outgoing=encode_tallies(outgoing), copies=1 + plan.routing.gathers)
        copies_bytes = count.copies * (size + rows * _native.INDEX_BYTES_PER_ROW)
        memory_needed = copies_bytes + rows * SORT_BYTES_PER_ROW
        if space and memory_needed > space.room:
            self._disk_needed, spare = copies_bytes, space.room - space.buffer_bytes
            count.headrooms.append(space.disk_headroom())
            key = plan.routing.key if plan.routing.gathers else None
            order = plan.new_order(rows) if key is None else ByHash(key)
            if key and plan.shard.rows.store is None:
                # What spilled rows set aside for a pass is free for a large group.
                space = space._replace(held=space.held - plan.shard.rows.memory)
            with self._writing():
                sorter = PileSorter(space, schema, order, rows, size)
            destination = _Destination(sorter.add, lambda: Spill(sorter.finish()), key is None)
        else:
            count.headrooms.extend(budget.headrooms())
            count.working_bytes_per_row = SORT_BYTES_PER_ROW
            spare = min(each.available for each in count.headrooms) - memory_needed
            writer = _native.RowWriter(schema.native, False)
            destination = _Destination(
                writer.copy_all, lambda: MemoryRows(schema, writer.take()), False
            )
        spare = max(spare, min(_LEAST_SPARE_BYTES, budget.limit or _LEAST_SPARE_BYTES))
        wanted = max(_GOOD_SLICE_BYTES, plan.world_size * _GOOD_BYTES_PER_PEER)
        count.slice_bytes = min(wanted, spare // _SLICES_HELD)
        return destination, self._exchange.sync(Contribution(count=count)).incoming.slice_bytes

    def _own_slices(
        self, slice_bytes: int, show: Callable[[int], object]
    ) -> Iterator[tuple[_native.Store, int]]:
        """Each with its checksum. The next is read and summed while this one moves."""
        plan = self._plan
        # A partial shuffle permutes the present order, and any other needs none.
        own = plan.shard.rows.slices(slice_bytes, in_order=plan.is_partial)
        read = partial(next, ((rows, plan.checksum_of(rows)) for rows in own), None)
        present, done = read(), 0
        while present is not None:
            is_giant = present[0].bytes > slice_bytes  # The next may be one too.
            coming = read if is_giant else Background("the next slice", read).result
            yield present
            show(done := done + present[0].bytes)
            present = coming()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A disk that fills up fails the shuffle on this rank as it does on the others."""
        space, rank = self._request.budget.space, self._plan.rank
        try:
            with space.writing(self._disk_needed) if space else nullcontext():
                yield
        except DataError as error:
            raise FleetError(f"rank {rank}: {error}", ranks=[rank]) from None
