"""Giving each rank an equal part of the rows, without changing their order."""

from collections.abc import Sequence
from dataclasses import replace

from fleetfeed import _native
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.moving import move
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.store.rows import Rows
from fleetfeed.dataset.store.shard import FleetOrigin, LoadedShard
from fleetfeed.dataset.store.spill import copied

_SLICE_BYTES = 4 << 20


def evened(exchange: Exchange, request: Request, sizes: Sequence[int]) -> Rows:
    """A copy. `sizes` are all ranks' rows, which keep their order, one rank after another."""
    old, budget, total = request.shard.rows, request.budget, sum(sizes)
    first = sum(sizes[: exchange.rank])
    numbered = copied(old.slices(_SLICE_BYTES), old.schema, budget, first)
    request = replace(
        request,
        shard=LoadedShard(numbered, FleetOrigin(exchange.name, total)),
        budget=budget.holding(numbered.memory),
    )
    exchange.phase = "agree"
    plan = agree(exchange, request)
    plan.order = _native.Permutation.in_runs(total, exchange.world_size)
    rows, moved = move(exchange, request, plan)
    return rows if moved.is_in_order else rows.permuted(plan.new_order(len(rows)), request.budget)
