"""Forming groups: a keyed move brings each key's rows together, and they become one instance."""

from dataclasses import replace
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Grouping, Settings
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.collectives import largest
from fleetfeed.dataset.shuffle.exchange import Exchange, Traffic
from fleetfeed.dataset.shuffle.marks import Marks
from fleetfeed.dataset.shuffle.moving import move
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.routing import routing_of
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.rows import Rows
from fleetfeed.dataset.store.shard import FileOrigin, Groups, LoadedShard, Shard, ShuffledShard
from fleetfeed.errors import DataError


class Forming(NamedTuple):
    """What it took."""

    traffic: Traffic
    bytes_spilled: int

    def added_to(self, report: ShuffleReport) -> ShuffleReport:
        costs = self.traffic._asdict() | {"bytes_spilled": self.bytes_spilled}
        return replace(report, **{name: getattr(report, name) + costs[name] for name in costs})


def form_groups(exchange: Exchange, request: Request) -> tuple[Request, Forming]:
    """Returns the same request for the groups, which are in no particular order yet."""
    old, grouping = request.shard, request.routing.grouping
    assert grouping
    routing = request.routing._replace(key=old.schema.key("group_by", grouping.by))
    by_key = replace(request, routing=routing, check_data=None)
    exchange.phase = "agree"
    plan = agree(exchange, by_key)
    rows, moved = move(exchange, by_key, plan)

    exchange.phase = "verify"
    schema = old.schema.in_groups(grouping.order_by)
    if grouping.order_by and largest(exchange, int(grouping.order_by in schema.cut_times)):
        schema = schema.with_cut_times([grouping.order_by])
    try:
        packed, count = _packed(exchange, plan, rows, schema, request.budget)
    except _native.GroupTooLarge as error:
        raise DataError(str(error), slot=grouping.by) from None
    except _native.InvalidKey as error:
        raise DataError(f"cannot order a group: {error}", slot=grouping.order_by) from None
    numbers, call = plan.agreement.numbers, exchange.name if exchange.world_size > 1 else ""
    groups = Groups(grouping, plan.origin_after(call), numbers, moved.checksum)
    origin = old.origin_of_renumbered(call, count)
    following = replace(
        request,
        shard=LoadedShard(packed, origin, groups=groups),
        seed=plan.agreement.seed,
        epoch=plan.agreement.epoch,
        budget=request.budget.holding(packed.memory),
    )
    return following, Forming(moved.traffic, rows.disk + packed.disk)


def grouped_locally(shard: Shard, settings: Settings, budget: Budget) -> Shard:
    """This trainer's rows in the groups that the settings ask for, or in none."""
    if shard.has_groups_for(settings.grouping, world_size=1):
        return shard
    if not settings.grouping:
        return shard.ungrouped
    request = Request(shard=shard.ungrouped, routing=routing_of(shard, settings), budget=budget)
    with ALONE.call("local_shuffle") as exchange:
        grouped = form_groups(exchange, request)[0].shard
    grouped.schema.has_partial_groups = _parts_groups(request.shard, settings.grouping)
    return grouped


def _parts_groups(shard: Shard, grouping: Grouping) -> bool:
    """Files that a user gave each trainer may hold whole groups, and so does a shuffle by key."""
    if isinstance(shard.origin, FileOrigin):
        return bool(shard.origin.shared_files)
    key = shard.layout.key if isinstance(shard, ShuffledShard) else None
    return key is None or key.name != grouping.by


def _packed(
    exchange: Exchange, plan: Plan, rows: Rows, schema: Schema, budget: Budget
) -> tuple[Rows, int]:
    """This rank's groups, and how many all ranks have. They are numbered by their first rows."""
    key, grouping = plan.routing.key, plan.routing.grouping
    assert key
    assert grouping
    order = schema.slots[grouping.order_by].number if grouping.order_by else None

    def grouper(pile: _native.Store) -> _native.Grouper:
        return _native.Grouper(pile, plan.new_piece_starts, key.number)

    marks = Marks(exchange, budget, [plan.agreement.numbers])
    for numbers in map(_native.Grouper.first_numbers, map(grouper, rows.piles())):
        marks.add(0, numbers)
    (firsts,) = marks.united()
    groups = rows.transformed(
        lambda pile: grouper(pile).groups(schema.native, firsts, order), schema, budget.space
    )
    return groups, len(firsts)
