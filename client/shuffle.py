"""A shuffle across trainers: agree, transfer, verify, commit. docs/faults.md has the guarantees."""

import logging
import time
import warnings
from dataclasses import replace

from fleetfeed.client.call import Call
from fleetfeed.client.remote_ledger import RemoteLedger
from fleetfeed.client.transfer import Transfer
from fleetfeed.dataset import _native, memory
from fleetfeed.dataset.frames import caller_level
from fleetfeed.dataset.peers import Custody, ShuffleRequest
from fleetfeed.dataset.report import ShuffleReport
from fleetfeed.dataset.share import Share, draw_seed, memory_for
from fleetfeed.dataset.steps import step_count
from fleetfeed.errors import FleetError, ShuffleInDoubt
from fleetfeed.proto.common_pb2 import Tally
from fleetfeed.proto.coordinator_pb2 import Agree, Agreement, Budget, Census, Count, Source, Vote
from fleetfeed.server.faults import error_of

_log = logging.getLogger("fleetfeed")


def shuffle(call: Call, request: ShuffleRequest, custody: Custody, file_list: str) -> ShuffleReport:
    started = time.perf_counter()
    try:
        agreement = _agree(call, request, file_list)
        share, report = _stage(call, request, agreement)
        _vote(call, custody, share, report)
    finally:
        # Not before the decision: until then a sender may still need its receipt.
        call.loop.submit(_close_delivery(call))
    return replace(report, seconds=time.perf_counter() - started)


def _agree(call: Call, request: ShuffleRequest, file_list: str) -> Agreement:
    call.phase = "agree"
    offer = Agree(
        seed=draw_seed() if request.seed is None else request.seed,
        epoch=request.epoch,
        numbers_dealt=request.share.numbers_dealt,
        sources=[Source(**source._asdict()) for source in request.share.sources],
        file_list=file_list,
    )
    agreement = call.step(request.terms, agree=offer).agreement
    for warning in agreement.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=caller_level())
    return agreement


def _count(call: Call, request: ShuffleRequest, outbox: _native.Outbox) -> list[tuple[int, int]]:
    """The rows and bytes that each rank will send to this one."""
    store = request.share.store
    held = store.memory + len(store) * _native.INDEX_BYTES_PER_ROW  # With the outbox's index.
    budgets = memory.budgets(request.settings.memory_limit, held)
    count = Count(
        outgoing=[Tally(rows=rows, bytes=size) for rows, size in outbox.tallies],
        budgets=[Budget(**budget._asdict()) for budget in budgets],
        copies=request.routing.copies,
        working_bytes_per_row=request.routing.working_bytes_per_row,
    )
    return [(tally.rows, tally.bytes) for tally in call.step({}, count=count).incoming.tallies]


def _stage(
    call: Call, request: ShuffleRequest, agreement: Agreement
) -> tuple[Share, ShuffleReport]:
    """Builds the new share beside the old one. Whatever can fail does so here, before the vote."""
    old, routing, config = request.share, request.routing, call.node.config
    order = _native.Permutation(agreement.numbers, agreement.seed, agreement.epoch)
    starts = old.piece_starts(agreement.source_starts)
    outbox = routing.outbox(old.store, starts, order, config.world_size)
    incoming = _count(call, request, outbox)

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
    largest = step_count(agreement.numbers, config.world_size)
    if routing.key:
        largest = call.step({}, census=Census(rows=len(store))).sizes.largest
    share = Share(
        old.schema,
        store,
        generation=f"shuffled in collective call {call.number} of job {call.node.identity.job[:8]}",
        largest_share=largest,
        numbers_dealt=agreement.numbers,
        merged=old.merged or routing.merge_size is not None,
    )
    kept, _ = incoming[config.rank]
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


def _vote(call: Call, custody: Custody, share: Share, report: ShuffleReport) -> None:
    """After a yes only rank 0's word settles the matter: a rank that guessed could lose rows."""
    call.phase = "commit"
    if isinstance(call.node.ledger, RemoteLedger) and call.node.ledger.gone:
        raise error_of(call.node.ledger.gone)
    try:
        custody.doubt()
        call.step({}, vote=Vote())
        custody.commit(share, report.seed, report.epoch)
    except BaseException as error:
        call.abort(error)
        if call.ending is None:
            if isinstance(error, FleetError):
                raise ShuffleInDoubt(str(error), ranks=error.ranks) from None
            raise
        if call.ending.HasField("fault"):
            custody.abort()
            raise
        custody.commit(share, report.seed, report.epoch)
        if not isinstance(error, FleetError):
            _log.warning("global_shuffle was committed before %s reached it", type(error).__name__)
            raise


async def _close_delivery(call: Call) -> None:
    call.node.peer.expect(call.number, None)
