"""One rank's part in a global shuffle: agree, exchange, verify, commit.

Whatever can fail does so before the vote, while the old shard still stands. docs/architecture.md
has the sequence, and docs/faults.md the guarantees.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fleetfeed.common import metrics
from fleetfeed.common.background import Background
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.grouping import form_groups
from fleetfeed.dataset.shuffle.merging import Merger
from fleetfeed.dataset.shuffle.moving import move
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.terms import combined
from fleetfeed.dataset.store.shard import (
    ShuffledShard,
    ShuffleLayout,
)
from fleetfeed.errors import FleetError, ShuffleInDoubt
from fleetfeed.proto.coordinator_pb2 import Barrier, Contribution, Vote
from fleetfeed.proto.terms_pb2 import Terms

_log = logging.getLogger("fleetfeed")


class Outcomes(NamedTuple):
    """Each makes an outcome the dataset's state. After a Ctrl-C, one may be called twice."""

    undecided: Callable[[], None]  # This rank's yes may have been sent.
    aborted: Callable[[], None]
    committed: Callable[[], None]


class Staged(NamedTuple):
    """A verified new shard, which only needs the vote."""

    shard: ShuffledShard
    report: ShuffleReport


def shuffle(
    exchange: Exchange,
    request: Request,
    prepared: Background[Staged] | None,
    outcomes_for: Callable[[ShuffledShard], Outcomes],
) -> ShuffleReport:
    staged = _await(exchange, request, prepared) if prepared else _stage(exchange, request)
    _vote(exchange, outcomes_for(staged.shard))
    return staged.report


def prepare(request: Request, exchange: Exchange) -> Staged:
    """All of a shuffle but its vote."""
    staged = _stage(exchange, request)
    exchange.sync(Contribution(barrier=Barrier(), is_last=True))
    return staged


def _await(exchange: Exchange, request: Request, prepared: Background[Staged]) -> Staged:
    exchange.phase = "agree"
    # A rank that prepared nothing is found out now, and not by waiting for its rows.
    terms = combined(request.terms, Terms(preparation=prepared.name))
    exchange.sync(Contribution(terms=terms, barrier=Barrier()))
    exchange.phase = "transfer"
    return prepared.result()


def _stage(exchange: Exchange, request: Request) -> Staged:
    """Builds the new shard beside the old one."""
    if request.routing.grouping and not request.shard.groups:
        request, forming = form_groups(exchange, request)
        shard, report = _stage(exchange, request)
        return Staged(shard, forming.added_to(report))
    old, routing = request.shard, request.routing
    exchange.phase = "agree"
    plan = agree(exchange, request)
    rows, moved = move(exchange, request, plan)

    exchange.phase = "verify"
    merger, arrived, spilled = Merger(plan), len(rows), rows.disk
    if routing.merges:
        rows = merger.merge(rows, request.budget.space)
        spilled += rows.disk
    if routing.merges or not moved.is_in_order:
        rows = rows.permuted(plan.new_order(len(rows)), request.budget.space)
        spilled += rows.disk
    origin = plan.origin_after(exchange.name)
    layout = _layout(exchange, plan, moved.checksum, len(rows))
    if request.counts_members and not plan.is_partial:
        sizes = exchange.sync(Contribution(size=len(rows.members()))).sizes
        layout = replace(layout, member_sizes=(sizes.smallest, sizes.largest))
    merge_size = routing.merge_size_after(old)
    shard = ShuffledShard(rows, origin, merge_size, old.groups, layout=layout)

    report = ShuffleReport(
        seed=layout.seed,
        epoch=layout.epoch,
        instances=len(rows),
        instances_sent=len(old.rows) - moved.rows_kept,
        instances_received=arrived - moved.rows_kept,
        **moved.traffic._asdict(),
        bytes_spilled=spilled,
        seconds=0,
        dropped=dict(merger.groups_dropped),
        instances_dropped=merger.rows_dropped,
    )
    metrics.add(sent_rows=report.instances_sent, received_rows=report.instances_received)
    return Staged(shard, report)


def _layout(exchange: Exchange, plan: Plan, checksum: int, rows: int) -> ShuffleLayout:
    old, routing, agreement = plan.shard, plan.routing, plan.agreement
    if plan.is_partial and isinstance(old, ShuffledShard) and not routing.merges:
        # Each rank of the larger fleet holds as many rows as before, so their steps stay equal.
        return replace(old.layout, seed=agreement.seed, epoch=agreement.epoch, in_order=False)
    is_uneven = routing.key or plan.is_partial
    sizes = exchange.sync(Contribution(size=rows)).sizes if is_uneven else None
    return plan.layout(checksum, (sizes.smallest, sizes.largest) if sizes else None)


def _vote(exchange: Exchange, become: Outcomes) -> None:
    """After a yes only rank 0's word settles the matter: a rank that guessed could lose rows."""
    exchange.phase = "commit"
    exchange.require_coordinator()
    try:
        become.undecided()
        exchange.sync(Contribution(vote=Vote(), is_last=True))
        become.committed()
    except BaseException as error:
        ending = exchange.abort(error)  # If rank 0 has decided, this only asks how.
        if ending is None:
            if isinstance(error, FleetError):
                raise ShuffleInDoubt(str(error), ranks=error.ranks) from None
            raise
        if ending.HasField("fault"):
            become.aborted()
            raise
        become.committed()
        if not isinstance(error, FleetError):
            _log.warning("global_shuffle was committed before %s reached it", type(error).__name__)
            raise
