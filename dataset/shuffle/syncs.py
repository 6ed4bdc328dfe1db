"""What rank 0 computes from all ranks' contributions to a sync. It is pure, and does no I/O."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.shuffle.plan import decode_tallies, encode_tallies
from fleetfeed.dataset.shuffle.pools import grants, pools_of
from fleetfeed.dataset.shuffle.same_files import require_disjoint
from fleetfeed.dataset.shuffle.terms import differences
from fleetfeed.dataset.store.budget import SPILL
from fleetfeed.dataset.store.file_order import normal_path
from fleetfeed.dataset.store.load import Source
from fleetfeed.dataset.store.piles import working_bytes
from fleetfeed.dataset.store.spill_space import MORE_DISK
from fleetfeed.errors import FleetError
from fleetfeed.proto import coordinator_pb2 as pb

Contributions = Sequence[pb.Contribution]  # By rank, like the results.
Syncs = Mapping[str, Callable[[Contributions], list[pb.SyncResult]]]


def _agree(contributions: Contributions) -> list[pb.SyncResult]:
    first, sources = contributions[0].agree, [each.agree.sources for each in contributions]
    numbers = first.numbered + sum(source.rows for own in sources for source in own)
    if numbers > 1 << _native.RECORD_BITS:
        raise FleetError(f"{numbers} instances are over the limit of 2^{_native.RECORD_BITS}")
    agreement = partial(pb.Agreement, seed=first.seed, epoch=first.epoch, numbers=numbers)
    neighbours = _mutual([set(each.agree.neighbours) for each in contributions])
    on_one_host = all(len(own) == len(contributions) - 1 for own in neighbours)
    must_copy = any(each.agree.must_copy for each in contributions)
    # One folder for all, or the order would depend on which rank read a file.
    folder = next(filter(None, (each.agree.folder for each in contributions)), b"")
    normal = numbered(sources, partial(normal_path, folder))
    starts_by_rank = normal if first.ignores_spelling else numbered(sources, bytes)
    agreement = partial(
        agreement,
        on_one_host=on_one_host and not must_copy,
        follows_spelling=starts_by_rank != normal,
        in_windows=not on_one_host and all(each.agree.may_stay for each in contributions),
        bytes=sum(each.agree.bytes for each in contributions),
    )
    return [
        pb.SyncResult(agreement=agreement(source_starts=starts, neighbours=own))
        for starts, own in zip(starts_by_rank, neighbours, strict=True)
    ]


def _mutual(named_by_rank: Sequence[set[int]]) -> list[list[int]]:
    """For each rank, those that it named and that named it."""
    return [
        sorted(other for other in named if rank in named_by_rank[other])
        for rank, named in enumerate(named_by_rank)
    ]


def numbered(
    sources_by_rank: Sequence[Sequence[pb.Source | Source]], key_of: Callable[[bytes], bytes]
) -> list[list[int]]:
    """The number of each source's first instance: by path, then start, then rank."""
    starts = [[0] * len(sources) for sources in sources_by_rank]
    total = 0
    for _, _, rank, index, rows in sorted(
        (key_of(source.path), source.start, rank, index, source.rows)
        for rank, sources in enumerate(sources_by_rank)
        for index, source in enumerate(sources)
    ):
        starts[rank][index] = total
        total += rows
    return starts


def _count(contributions: Contributions) -> list[pb.SyncResult]:
    """Tells each rank what it will receive, unless some rank lacks the room for that."""
    counts = [each.count for each in contributions]
    incoming = _by_recipient(each.outgoing for each in counts)
    in_rounds = any(each.needs_rounds for each in counts)
    shortages = [] if in_rounds else list(_shortages(counts, incoming))
    if any(counts[rank].may_spill for shortage in shortages for rank in shortage.ranks):
        in_rounds = True  # The ranks count again, for what that takes.
    elif shortages:
        raise shortages[0]
    result = partial(
        pb.Counts,
        checksum=sum(each.checksum for each in counts) % 2**64,
        in_rounds=in_rounds,
        slice_bytes=min(each.slice_bytes for each in counts),
    )
    return [pb.SyncResult(incoming=result(tallies=encode_tallies(each))) for each in incoming]


def _by_recipient(outgoing_by_sender: Iterable[bytes]) -> NDArray[np.uint64]:
    return np.stack([decode_tallies(each) for each in outgoing_by_sender], axis=1)


def _shortages(counts: Sequence[pb.Count], incoming: NDArray[np.uint64]) -> Iterator[FleetError]:
    work = "forming the groups" if counts[0].forms_groups else "the shuffle"
    totals = incoming.sum(axis=1).tolist()
    needs = [_need(count, *total) for count, total in zip(counts, totals, strict=True)]
    for pool in pools_of(each.headrooms for each in counts):
        needed, first = sum(needs[rank] for rank in pool.ranks), pool.ranks[0]
        if not pool.headroom.pool and counts[first].maps_rows:
            needed += max(0, totals[first][1] - int(incoming[:, first, 1].sum()))
        if needed > pool.headroom.available:
            yield pool.refusal(work, needed, MORE_DISK if pool.headroom.is_disk else SPILL)


def _need(count: pb.Count, rows: int, size: int) -> int:
    copy = size + rows * _native.INDEX_BYTES_PER_ROW
    return count.copies * copy + count.working_bytes_per_row * rows


def _round(contributions: Contributions) -> list[pb.SyncResult]:
    """Lets as many ranks send as the recipients have room for, and always one that has rows."""
    offers = [each.round for each in contributions]
    incoming = _by_recipient(each.outgoing for each in offers)
    weights = working_bytes(incoming[..., 0], incoming[..., 1])
    taken, may_send = np.zeros(len(offers), np.uint64), []
    for sender, offer in enumerate(offers):
        more = taken + weights[:, sender]
        may_send.append(not taken.any() or bool(more.max() <= max(offer.room, taken.max())))
        if may_send[-1]:
            taken = more
        else:
            incoming[:, sender] = 0
    checksum = sum(each.checksum for each in offers) % 2**64
    result = partial(pb.RoundResult, is_over=not taken.any(), checksum=checksum)
    return [
        pb.SyncResult(round=result(incoming=encode_tallies(own), may_send=may))
        for own, may in zip(incoming, may_send, strict=True)
    ]


def _grant(contributions: Contributions) -> list[pb.SyncResult]:
    return [pb.SyncResult(grant=each) for each in grants([each.need for each in contributions])]


def _sizes(contributions: Contributions) -> list[pb.SyncResult]:
    every = [each.size for each in contributions]
    sizes = pb.Sizes(smallest=min(every), largest=max(every), total=sum(every))
    return [pb.SyncResult(sizes=sizes)] * len(every)


def _release(contributions: Contributions) -> list[pb.SyncResult]:
    return [pb.SyncResult()] * len(contributions)


SYNCS: Syncs = {
    "agree": _agree,
    "count": _count,
    "round": _round,
    "need": _grant,
    "size": _sizes,
    "barrier": _release,
    "vote": _release,
}


def complete(contributions: Contributions, syncs: Syncs = SYNCS) -> list[pb.SyncResult]:
    """Each rank's result. Terms that differ fail the sync, and hints that differ only warn."""
    for difference in differences([each.terms for each in contributions]):
        raise difference
    require_disjoint([each.terms for each in contributions])
    results = syncs[contributions[0].WhichOneof("sync") or ""](contributions)
    if len(readings := {frozenset(each.readings) for each in contributions}) > 1:
        for result in results:
            result.readings[:] = sorted(frozenset().union(*readings))
    for difference in differences([each.hints for each in contributions]):
        warning = f"{difference}. Unless that is meant, rows may be misread, left out or repeated"
        for result in results:
            if warning not in result.warnings:  # Ranks may share one result.
                result.warnings.append(warning)
    return results
