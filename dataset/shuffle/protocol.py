"""One rank's part in a global shuffle: agree, exchange, verify, commit.

Whatever can fail does so before the vote, while the old shard still stands. docs/architecture.md
has the sequence, and docs/faults.md the guarantees.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.common.background import Background
from fleetfeed.dataset.shuffle.exchange import Exchange, SendPace
from fleetfeed.dataset.shuffle.plan import Plan, Tallies, decode_tallies, encode_tallies
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.shuffle.terms import combined
from fleetfeed.dataset.store import memory
from fleetfeed.dataset.store.shard import (
    FleetOrigin,
    Shard,
    ShuffledShard,
    ShuffleLayout,
    draw_seed,
)
from fleetfeed.errors import FleetError, ShuffleInDoubt
from fleetfeed.proto.coordinator_pb2 import Agree, Barrier, Contribution, Count, Source, Vote
from fleetfeed.proto.terms_pb2 import Terms

_log = logging.getLogger("fleetfeed")
_SORT_BYTES_PER_ROW = 40


class Outcomes(NamedTuple):
    """Each makes an outcome the dataset's state. After a Ctrl-C, one may be called twice."""

    undecided: Callable[[], None]  # This rank's yes may have been sent.
    aborted: Callable[[], None]
    committed: Callable[[], None]


@dataclass(frozen=True, kw_only=True)
class Request:
    shard: Shard
    routing: Routing
    seed: int | None  # Rank 0 draws one if there is none.
    epoch: int
    terms: Terms
    hints: Terms
    memory_limit: int | None
    pace: SendPace
    may_share_memory: bool
    # Given the number and the checksum of all instances, raises if a loaded state is not of them.
    check_data: Callable[[int, int], None] | None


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
    exchange.step(Contribution(barrier=Barrier(), is_last=True))
    return staged


def _await(exchange: Exchange, request: Request, prepared: Background[Staged]) -> Staged:
    exchange.phase = "agree"
    # A rank that prepared nothing is found out now, and not by waiting for its rows.
    terms = combined(request.terms, Terms(preparation=prepared.name))
    exchange.step(Contribution(terms=terms, barrier=Barrier()))
    exchange.phase = "transfer"
    return prepared.result()


def _stage(exchange: Exchange, request: Request) -> Staged:
    """Builds the new shard beside the old one."""
    old, routing = request.shard, request.routing
    exchange.phase = "agree"
    plan = _agree(exchange, request)
    incoming, checksum = _count(exchange, request, plan)

    exchange.phase = "transfer"
    received = exchange.transfer(plan, incoming, request.pace)

    exchange.phase = "verify"
    agreement, is_alone = plan.agreement, exchange.world_size == 1
    origin = old.origin if is_alone else FleetOrigin(exchange.name, agreement.numbers)
    piece_starts = origin.piece_starts(agreement.source_starts)
    store, groups_dropped, instances_dropped = routing.merge(received.store, piece_starts)
    if routing.merges or is_alone:
        store = plan.in_order(store, piece_starts)
    layout = _layout(exchange, plan, checksum, len(store))
    shard = ShuffledShard(old.schema, store, origin, routing.merge_size_after(old), layout=layout)

    kept, _ = incoming[exchange.rank]
    report = ShuffleReport(
        seed=layout.seed,
        epoch=layout.epoch,
        instances=len(store),
        instances_sent=len(old.store) - kept,
        instances_received=len(received.store) - kept,
        bytes_sent=received.bytes_sent,
        bytes_shared=received.bytes_shared,
        messages_sent=received.messages_sent,
        seconds=0,
        dropped=groups_dropped,
        instances_dropped=instances_dropped,
    )
    metrics.add(sent_rows=report.instances_sent, received_rows=report.instances_received)
    return Staged(shard, report)


def _agree(exchange: Exchange, request: Request) -> Plan:
    """Compares the ranks' terms, takes rank 0's seed and epoch, and numbers all instances."""
    old = request.shard
    offer = Agree(
        seed=draw_seed() if request.seed is None else request.seed,
        epoch=request.epoch,
        numbered=old.origin.numbers if isinstance(old.origin, FleetOrigin) else 0,
        sources=[Source(path=s.path, start=s.start, rows=s.rows) for s in old.origin.sources],
        neighbours=exchange.neighbours() if request.may_share_memory else [],
    )
    terms = combined(request.terms, Terms(preparation="nothing"))
    agreed = exchange.step(Contribution(terms=terms, hints=request.hints, agree=offer))
    return Plan(old, request.routing, agreed.agreement, exchange.world_size)


def _count(exchange: Exchange, request: Request, plan: Plan) -> tuple[Tallies, int]:
    """What each rank will send to this one, and the checksum of all ranks' rows."""
    old, routing = request.shard, request.routing
    # An earlier shuffle of the same rows has already summed their checksum.
    is_of_all = exchange.world_size == 1 or isinstance(old.origin, FleetOrigin)
    known = old.layout.checksum if isinstance(old, ShuffledShard) and is_of_all else None
    copies = [plan.copies_rows, routing.merges].count(True)
    working_bytes = _SORT_BYTES_PER_ROW if routing.key and (copies or plan.maps_rows) else 0
    # Routing the rows takes a second index of them, and handing that to the neighbours a third.
    held = old.store.memory + old.index_memory * (2 if plan.maps_rows else 1)
    count = Count(
        outgoing=encode_tallies(plan.outgoing),
        budgets=memory.budgets(request.memory_limit, held),
        copies=copies,
        working_bytes_per_row=working_bytes + plan.maps_rows * _native.INDEX_BYTES_PER_ROW,
        maps_rows=plan.maps_rows,
        checksum=_native.checksum(old.store, plan.piece_starts) if known is None else 0,
    )
    counts = exchange.step(Contribution(count=count)).incoming
    checksum = counts.checksum if known is None else known
    if request.check_data:
        request.check_data(plan.agreement.numbers, checksum)
    return decode_tallies(counts.tallies).tolist(), checksum


def _layout(exchange: Exchange, plan: Plan, checksum: int, rows: int) -> ShuffleLayout:
    old, routing, agreement = plan.shard, plan.routing, plan.agreement
    if plan.is_partial and isinstance(old, ShuffledShard) and not routing.merges:
        # Each rank of the larger fleet holds as many rows as before, so their steps stay equal.
        return replace(old.layout, seed=agreement.seed, epoch=agreement.epoch, in_order=False)
    sizes = exchange.step(Contribution(size=rows)).sizes if routing.key else None
    return ShuffleLayout(
        seed=agreement.seed,
        epoch=agreement.epoch,
        rank=exchange.rank,
        world_size=exchange.world_size,
        numbers=agreement.numbers,
        checksum=checksum,
        key=routing.key_of(old),
        keyed_sizes=(sizes.smallest, sizes.largest) if sizes else None,
        in_order=not plan.is_partial,
    )


def _vote(exchange: Exchange, become: Outcomes) -> None:
    """After a yes only rank 0's word settles the matter: a rank that guessed could lose rows."""
    exchange.phase = "commit"
    exchange.require_coordinator()
    try:
        become.undecided()
        exchange.step(Contribution(vote=Vote(), is_last=True))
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
