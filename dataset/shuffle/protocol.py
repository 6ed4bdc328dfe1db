"""A shuffle across trainers: agree, transfer, verify, commit. docs/faults.md has the guarantees."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from fleetfeed import _native
from fleetfeed.client.control.call import Call
from fleetfeed.client.control.remote_ledger import RemoteLedger
from fleetfeed.client.exchange.transfer import Transfer
from fleetfeed.common import metrics
from fleetfeed.common.background import Preparation, Staged
from fleetfeed.common.frames import caller_level
from fleetfeed.dataset.shuffle import tallies
from fleetfeed.dataset.shuffle.peers import Custody, ShuffleRequest
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.store import memory
from fleetfeed.dataset.store.shard import Deal, Share, draw_seed, memory_for
from fleetfeed.errors import FleetError, ShuffleInDoubt
from fleetfeed.proto.coordinator_pb2 import (
    Agree,
    Agreement,
    Barrier,
    Budget,
    Census,
    Count,
    Counts,
    Source,
    Vote,
)
from fleetfeed.server.wire.faults import error_of

_log = logging.getLogger("fleetfeed")
_PREPARATION = "what prepare_shuffle has staged"


def shuffle(call: Call, request: ShuffleRequest, custody: Custody, file_list: str) -> ShuffleReport:
    with _closing_delivery(call):
        share, report = _stage(call, request, _agree(call, request, file_list))
        _vote(call, custody, share)
    return report


def prepare(call: Call, request: ShuffleRequest, file_list: str) -> Staged:
    """All of a shuffle but its vote."""
    with _closing_delivery(call):
        staged = _stage(call, request, _agree(call, request, file_list))
        call.step({}, barrier=Barrier())
    return staged


def commit(
    call: Call, request: ShuffleRequest, custody: Custody, prepared: Preparation
) -> ShuffleReport:
    call.phase = "agree"
    # A rank that prepared nothing is found out now, and not by waiting for its rows.
    call.step({**request.terms, _PREPARATION: prepared.name}, census=Census())
    call.phase = "transfer"
    share, report = prepared.result()
    _vote(call, custody, share)
    return report


@contextmanager
def _closing_delivery(call: Call) -> Iterator[None]:
    try:
        yield
    finally:
        # Not before the call's last step: until then a sender may still need its receipt.
        call.loop.submit(_close_delivery(call))


def _agree(call: Call, request: ShuffleRequest, file_list: str) -> Agreement:
    call.phase = "agree"
    old = request.share
    offer = Agree(
        seed=draw_seed() if request.seed is None else request.seed,
        epoch=request.epoch,
        numbers_dealt=old.deal.numbers if old.generation and old.deal else 0,
        sources=[Source(**source._asdict()) for source in old.sources],
        file_list=file_list,
    )
    agreement = call.step({**request.terms, _PREPARATION: "nothing"}, agree=offer).agreement
    for warning in agreement.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=caller_level())
    return agreement


def _count(call: Call, request: ShuffleRequest, outbox: _native.Outbox, checksum: int) -> Counts:
    """The rows and bytes that each rank will send to this one, and the sum of their checksums."""
    store = request.share.store
    held = store.memory + len(store) * _native.INDEX_BYTES_PER_ROW  # With the outbox's index.
    budgets = memory.budgets(request.settings.memory_limit, held)
    count = Count(
        outgoing=tallies.encode(outbox.tallies),
        budgets=[Budget(**budget._asdict()) for budget in budgets],
        copies=request.routing.copies,
        working_bytes_per_row=request.routing.working_bytes_per_row,
        checksum=checksum,
    )
    return call.step({}, count=count).incoming


def _stage(call: Call, request: ShuffleRequest, agreement: Agreement) -> Staged:
    """Builds the new share beside the old one. Whatever can fail does so here, before the vote."""
    old, routing, config = request.share, request.routing, call.node.config
    order = _native.Permutation(agreement.numbers, agreement.seed, agreement.epoch)
    starts = old.piece_starts(agreement.source_starts)
    outbox = routing.outbox(old.store, starts, order, config.world_size)
    if old.generation and old.deal:
        counts, checksum = _count(call, request, outbox, 0), old.deal.checksum
    else:
        counts = _count(call, request, outbox, _native.checksum(old.store, starts))
        checksum = counts.checksum
    if request.resumes:
        request.resumes.require_data(agreement.numbers, checksum)
    incoming = tallies.decode(counts.tallies).tolist()

    call.phase = "transfer"
    try:
        inbox = _native.Inbox(old.schema.native, order, config.rank, incoming, routing.key_place)
    except MemoryError:
        needed = memory_for(incoming)
        raise FleetError(
            f"the system refused rank {config.rank} the {needed} bytes of memory for its new rows",
            ranks=[config.rank],
        ) from None
    transfer = Transfer(call, request, outbox, inbox, [size for _, size in incoming])
    transfer.run()

    call.phase = "verify"
    store = inbox.finish()
    arrived = len(store)
    store, dropped = routing.merge(store, [0])
    if routing.merge_size is not None:
        store = _native.permute(store, order, [0])
    deal = Deal(
        agreement.seed,
        agreement.epoch,
        config.rank,
        config.world_size,
        agreement.numbers,
        checksum,
        routing.key_of(old),
        _share_sizes(call, len(store)) if routing.key else None,
    )
    share = Share(
        old.schema,
        store,
        generation=f"shuffled in {call.name} of job {call.node.identity.job[:8]}",
        deal=deal,
        merge_size=routing.merge_size_after(old),
    )
    kept, _ = incoming[config.rank]
    metrics.add(sent_rows=len(old.store) - kept, received_rows=arrived - kept)
    return share, ShuffleReport(
        seed=agreement.seed,
        epoch=agreement.epoch,
        instances=len(share.store),
        instances_sent=len(old.store) - kept,
        instances_received=arrived - kept,
        bytes_sent=sum(sender.bytes_sent for sender in transfer.senders),
        messages_sent=sum(sender.messages_sent for sender in transfer.senders),
        seconds=0,
        dropped=dropped.groups,
        instances_dropped=dropped.instances,
    )


def _share_sizes(call: Call, rows: int) -> tuple[int, int]:
    sizes = call.step({}, census=Census(rows=rows)).sizes
    return sizes.smallest, sizes.largest


def _vote(call: Call, custody: Custody, share: Share) -> None:
    """After a yes only rank 0's word settles the matter: a rank that guessed could lose rows."""
    call.phase = "commit"
    if isinstance(call.node.ledger, RemoteLedger) and call.node.ledger.gone:
        raise error_of(call.node.ledger.gone)
    try:
        custody.doubt()
        call.step({}, vote=Vote())
        custody.commit(share)
    except BaseException as error:
        call.abort(error)
        if call.ending is None:
            if isinstance(error, FleetError):
                raise ShuffleInDoubt(str(error), ranks=error.ranks) from None
            raise
        if call.ending.HasField("fault"):
            custody.abort()
            raise
        custody.commit(share)
        if not isinstance(error, FleetError):
            _log.warning("global_shuffle was committed before %s reached it", type(error).__name__)
            raise


async def _close_delivery(call: Call) -> None:
    call.node.peer.expect(call.number, None)
