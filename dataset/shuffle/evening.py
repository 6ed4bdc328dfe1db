"""Giving each rank an equal part of the rows, without changing their order."""

from collections.abc import Sequence
from dataclasses import replace

from fleetfeed import _native
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.moving import move
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.reserving import space_for_copy
from fleetfeed.dataset.store.copying import Copier
from fleetfeed.dataset.store.rows import Rows
from fleetfeed.dataset.store.shard import FleetOrigin, LoadedShard

_SLICE_BYTES = 4 << 20


def evened(exchange: Exchange, request: Request, sizes: Sequence[int]) -> Rows:
    """A copy. `sizes` are all ranks' rows, which keep their order, one rank after another."""
    old, budget, total = request.shard.rows, request.budget, sum(sizes)
    first = sum(sizes[: exchange.rank])
    work = "giving the trainers equal parts"
    space = space_for_copy(exchange, budget, len(old), old.bytes, work, old.store is None)
    numbered = Copier(old.schema, space, old.bytes).copy(old.slices(_SLICE_BYTES), first)
    request = replace(
        request,
        shard=LoadedShard(numbered, FleetOrigin(exchange.name, total)),
        budget=budget.holding(numbered.memory),
    )
    exchange.phase = "agree"
    plan = agree(exchange, request)
    plan.order = _native.Permutation.in_runs(total, exchange.world_size)
    rows, moved = move(exchange, request, plan)
    return rows if moved.is_in_order else rows.permuted(plan.new_order(len(rows)), budget.space)
