"""The middle of a shuffle: counting the rows, and moving them."""

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.plan import (
    SORT_BYTES_PER_ROW,
    Plan,
    Tallies,
    decode_tallies,
    encode_tallies,
)
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.rounds import Moved, Rounds
from fleetfeed.dataset.store.rows import MemoryRows, Rows
from fleetfeed.dataset.store.shard import ShuffledShard
from fleetfeed.proto.coordinator_pb2 import Contribution, Count, Counts

_SLICE_BYTES = 8 << 20


def move(exchange: Exchange, request: Request, plan: Plan) -> tuple[Rows, Moved]:
    """All rows go at once if every rank has the memory for that, and otherwise in rounds."""
    if (store := plan.shard.rows.store) is None or not request.can_route_at_once():
        outgoing = _estimated_outgoing(plan, plan.shard.rows)
        counts = _count(exchange, Count(outgoing=encode_tallies(outgoing), needs_rounds=True))
    else:
        dispatch = Dispatch(plan, store, is_whole=True, sums_checksum=plan.known_checksum is None)
        outgoing, counts = dispatch.outgoing, _count(exchange, _needs(request, plan, dispatch))
        if not counts.in_rounds:
            return _move_at_once(exchange, request, plan, dispatch, counts)
        del dispatch
    return Rounds(exchange, request, plan).run(outgoing, decode_tallies(counts.tallies).tolist())


def _count(exchange: Exchange, count: Count) -> Counts:
    return exchange.sync(Contribution(count=count)).incoming


def _needs(request: Request, plan: Plan, dispatch: Dispatch) -> Count:
    store, routing, maps_rows = dispatch.store, plan.routing, dispatch.maps_rows
    receives_copies = plan.world_size > 1 and not plan.agreement.on_one_host
    copies = [receives_copies, routing.gathers].count(True)
    working_bytes = SORT_BYTES_PER_ROW if routing.key and (copies or maps_rows) else 0
    # Routing the rows has taken a second index of them, and handing that over takes a third.
    indices = len(store) * _native.INDEX_BYTES_PER_ROW * (dispatch.has_outbox + maps_rows)
    if maps_rows or not copies:  # The new shard is only an index.
        working_bytes += _native.INDEX_BYTES_PER_ROW
    return Count(
        outgoing=encode_tallies(dispatch.outgoing),
        headrooms=request.budget.holding(indices).headrooms(),
        copies=copies,
        working_bytes_per_row=working_bytes,
        maps_rows=maps_rows,
        checksum=dispatch.checksum,
        may_spill=request.budget.spill_dir is not None,
        forms_groups=routing.gathers and not routing.merges,
    )


def _move_at_once(
    exchange: Exchange, request: Request, plan: Plan, dispatch: Dispatch, counts: Counts
) -> tuple[Rows, Moved]:
    checksum = request.checked(plan, counts.checksum)
    incoming = decode_tallies(counts.tallies).tolist()
    exchange.phase = "transfer"
    store, traffic = exchange.transfer(dispatch, incoming, request.pace)
    kept, _ = incoming[plan.rank]
    return MemoryRows(plan.shard.schema, store), Moved(plan.world_size > 1, kept, checksum, traffic)


def _estimated_outgoing(plan: Plan, rows: Rows) -> Tallies:
    """It only sizes the piles and checks for room. That spares reading the rows."""
    ranks, old = plan.world_size, plan.shard
    if ranks == 1 or plan.routing.key is None:
        return [(-(-len(rows) // ranks), -(-rows.bytes // ranks))] * ranks
    tallies = np.zeros((ranks, 2), np.uint64)
    if isinstance(old, ShuffledShard) and old.layout.routes_by(plan.routing.key.name, ranks):
        tallies[plan.rank] = len(rows), rows.bytes
    else:  # Keys can be as skewed as they like.
        for part in rows.slices(_SLICE_BYTES, in_order=False):
            tallies += np.array(Dispatch(plan, part, is_whole=False).outgoing, np.uint64)
    return [(count, size) for count, size in tallies.tolist()]
