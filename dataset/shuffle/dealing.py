"""The shuffle while training: the rows stay where they are, and each rank fetches its windows.

It begins as a global shuffle does, and gives the same order. No shard changes, so it has no vote.
"""

import math
from dataclasses import dataclass
from operator import attrgetter

from fleetfeed import _native
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.exchange import Exchange, WindowSource
from fleetfeed.dataset.shuffle.plan import Plan, encode_tallies
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.windows import WINDOWS_HELD
from fleetfeed.dataset.store.shard import ShuffleLayout
from fleetfeed.proto.coordinator_pb2 import Barrier, Contribution, Count

# Windows are small beside the shard, but must be worth a message from each rank.
_WINDOWS_PER_SHARD = 64
_LEAST_WINDOW_BYTES, _MOST_WINDOW_BYTES = 1 << 20, 64 << 20
_LEAST_BYTES_PER_RANK, _MOST_BYTES_PER_RANK = 32 << 10, 1 << 20


@dataclass
class Deal:
    """One epoch's order of a shard. A pass that goes on in that epoch need not scan the rows."""

    plan: Plan
    layout: ShuffleLayout
    window_rows: int
    own_checksum: int
    dispatch: Dispatch | None  # None once another shuffle needs its memory.


def deal(
    exchange: Exchange, request: Request, may_stay: bool, batch_size: int, earlier: Deal | None
) -> tuple[Deal, WindowSource] | None:
    """None on all ranks if the rows of any must move, or if all are on one host.

    Rows `may_stay` only if they have the groups that the request asks for.
    """
    may_stay &= request.routing.key is None and request.shard.rows.store is not None
    may_stay = may_stay and (earlier is not None or request.can_route_at_once())
    exchange.phase = "agree"
    plan = agree(exchange, request, may_stay)
    if plan.agreement.in_windows:
        window_rows = _window_rows(plan, batch_size)
        dispatch, own_checksum = _scan(plan, window_rows, earlier)
        count = _needs(request, plan, dispatch, window_rows)
        count.checksum = own_checksum
        counts = exchange.sync(Contribution(count=count, lasts=True)).incoming
        if not counts.in_rounds:
            layout = plan.layout(request.checked(plan, counts.checksum))
            exchange.phase = "transfer"
            source = exchange.serve(dispatch, request.pace)
            return Deal(plan, layout, window_rows, own_checksum, dispatch), source
    exchange.sync(Contribution(barrier=Barrier(), is_last=True))
    return None


def _window_rows(plan: Plan, batch_size: int) -> int:
    """A power of two, and the same on all ranks."""
    ranks = plan.world_size
    size = min(plan.agreement.bytes / ranks / _WINDOWS_PER_SHARD, ranks * _MOST_BYTES_PER_RANK)
    size = min(max(size, ranks * _LEAST_BYTES_PER_RANK, _LEAST_WINDOW_BYTES), _MOST_WINDOW_BYTES)
    return 1 << (max(int(size / plan.row_bytes / math.sqrt(2)), batch_size) - 1).bit_length()


def _scan(plan: Plan, window_rows: int, earlier: Deal | None) -> tuple[Dispatch, int]:
    """Finds each row's window, and sums the checksum, unless the earlier deal knows them."""
    store, checksum = plan.shard.rows.store, None
    assert store is not None
    if earlier and earlier.plan.shard is plan.shard:
        terms = attrgetter("agreement", "rank", "world_size")
        is_same = terms(earlier.plan) == terms(plan)
        if earlier.dispatch and is_same and earlier.window_rows == window_rows:
            return earlier.dispatch, earlier.own_checksum
        earlier.dispatch = None  # Two indices would exist at once.
        if earlier.plan.piece_starts == plan.piece_starts:
            checksum = earlier.own_checksum
    is_unknown = checksum is None and plan.known_checksum is None
    dispatch = Dispatch(
        plan,
        store,
        is_whole=False,
        window_bits=window_rows.bit_length() - 1,
        sums_checksum=is_unknown,
    )
    return dispatch, checksum or dispatch.checksum


def _needs(request: Request, plan: Plan, dispatch: Dispatch, window_rows: int) -> Count:
    """Rank 0 counts memory by the new shard's rows, so that of the windows is spread over them."""
    index = _native.INDEX_BYTES_PER_ROW
    share_held = min(1, WINDOWS_HELD * window_rows * plan.world_size / (plan.agreement.numbers + 1))
    return Count(
        outgoing=encode_tallies(dispatch.outgoing),
        headrooms=request.budget.holding(len(dispatch.store) * index).headrooms(),
        working_bytes_per_row=math.ceil(share_held * (plan.row_bytes + index)),
        may_spill=request.budget.spill_dir is not None,
    )
