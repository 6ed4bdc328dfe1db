"""What each step of a collective call computes from all ranks' contributions."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.shuffle import tallies
from fleetfeed.dataset.store.shard import Source, memory_for, number_sources
from fleetfeed.errors import FleetError
from fleetfeed.proto.coordinator_pb2 import (
    Agreement,
    Budget,
    Contribution,
    Count,
    Counts,
    ShareSizes,
    StepResult,
)
from fleetfeed.proto.value_pb2 import Values
from fleetfeed.server.control import reduction
from fleetfeed.server.wire import values
from fleetfeed.server.wire.faults import name_ranks, printable

# By rank, like the results.
Contributions = Sequence[Contribution]


def complete(contributions: Contributions) -> tuple[list[StepResult], bool]:
    """Each rank's result, and whether this step ends its call."""
    _compare_terms(contributions)
    step = contributions[0].WhichOneof("step") or ""
    return _STEPS[step](contributions), step not in ("agree", "count", "census")


def _compare_terms(contributions: Contributions) -> None:
    ranks_by_value: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for rank, contribution in enumerate(contributions):
        for term in contribution.terms:
            ranks_by_value[term.name][term.value].append(rank)
    for name, groups in ranks_by_value.items():
        if len(groups) > 1:
            # The largest group is taken to be right; among equals, that of the lowest rank.
            majority = max(groups.values(), key=len)
            odd = [rank for ranks in groups.values() if ranks is not majority for rank in ranks]
            raise FleetError(f"the ranks differ in {name}: {_show(groups)}", ranks=odd)


def _show(ranks_by_value: dict[str, list[int]]) -> str:
    return "; ".join(f"{value} on {name_ranks(ranks)}" for value, ranks in ranks_by_value.items())


def _release(contributions: Contributions) -> list[StepResult]:
    return [StepResult()] * len(contributions)


def _reduce(contributions: Contributions) -> list[StepResult]:
    arrays = [values.decode_array(each.reduce.array) for each in contributions]
    reduced = reduction.combine(contributions[0].reduce.mode, arrays)
    return [StepResult(reduced=values.encode_array(reduced))] * len(contributions)


def _gather(contributions: Contributions) -> list[StepResult]:
    items = [each.gather for each in contributions]
    values.require_within_limit("the result", sum(item.ByteSize() for item in items))
    return [StepResult(gathered=Values(items=items))] * len(contributions)


def _agree(contributions: Contributions) -> list[StepResult]:
    sources = [[Source(s.path, s.start, s.rows) for s in c.agree.sources] for c in contributions]
    numbers = contributions[0].agree.numbers_dealt + sum(s.rows for own in sources for s in own)
    if numbers > 1 << _native.RECORD_BITS:
        raise FleetError(f"{numbers} instances are over the limit of 2^{_native.RECORD_BITS}")
    differing_lists = _differing_lists(contributions)
    return [
        StepResult(
            agreement=Agreement(
                seed=contributions[0].agree.seed,
                epoch=contributions[0].agree.epoch,
                numbers=numbers,
                source_starts=starts,
                warnings=[*differing_lists, *warnings],
            )
        )
        for starts, warnings in zip(number_sources(sources), _shared_files(sources), strict=True)
    ]


def _differing_lists(contributions: Contributions) -> list[str]:
    """Only a warning, since ranks may reach the same files by different paths."""
    ranks_by_list = defaultdict(list)
    for rank, contribution in enumerate(contributions):
        if contribution.agree.file_list:
            ranks_by_list[contribution.agree.file_list].append(rank)
    if len(ranks_by_list) < 2:
        return []
    return [
        "the ranks passed different lists to get_file_shard, so files may be left out or "
        f"repeated: {_show(ranks_by_list)}. Pass the same sorted list on every rank"
    ]


def _shared_files(sources_by_rank: Sequence[Sequence[Source]]) -> list[list[str]]:
    """For each rank, a warning if another loaded one of its files too."""
    readers: dict[Source, set[int]] = defaultdict(set)
    for rank, sources in enumerate(sources_by_rank):
        for source in filter(attrgetter("path"), sources):
            readers[source].add(rank)
    warnings: list[list[str]] = [[] for _ in sources_by_rank]
    for rank, sources in enumerate(sources_by_rank):
        if shared := [source for source in sources if source.rows and len(readers[source]) > 1]:
            more = f" (and {len(shared) - 1} more)" if len(shared) > 1 else ""
            warnings[rank].append(
                f"{name_ranks(readers[shared[0]])} loaded the same file "
                f"{printable(os.fsdecode(shared[0].path))}{more}, so its instances are repeated; "
                "fleet.util.get_file_shard(files) gives each rank its own files"
            )
    return warnings


def _count(contributions: Contributions) -> list[StepResult]:
    checksum = sum(each.count.checksum for each in contributions) % 2**64
    incoming = np.stack([tallies.decode(each.count.outgoing) for each in contributions], axis=1)
    totals = incoming.sum(axis=1).tolist()
    needs = [_need(own.count, *total) for own, total in zip(contributions, totals, strict=True)]
    pools: dict[str | int, dict[int, Budget]] = defaultdict(dict)
    for rank, contribution in enumerate(contributions):
        for budget in contribution.count.budgets:
            pools[budget.pool or rank][rank] = budget
    for pool in pools.values():
        needed = sum(needs[rank] for rank in pool)
        tightest = min(pool.values(), key=lambda budget: budget.available)
        if needed > tightest.available:
            raise FleetError(
                f"{name_ranks(pool)} would need {needed} more bytes of memory to receive the new "
                f"rows beside the old, and {tightest.name} leaves {tightest.available}",
                ranks=pool,
            )
    return [
        StepResult(incoming=Counts(tallies=tallies.encode(each), checksum=checksum))
        for each in incoming
    ]


def _need(count: Count, rows: int, size: int) -> int:
    return count.copies * memory_for([(rows, size)]) + count.working_bytes_per_row * rows


def _census(contributions: Contributions) -> list[StepResult]:
    rows = [each.census.rows for each in contributions]
    return [StepResult(sizes=ShareSizes(smallest=min(rows), largest=max(rows)))] * len(rows)


_STEPS: dict[str, Callable[[Contributions], list[StepResult]]] = {
    "barrier": _release,
    "reduce": _reduce,
    "gather": _gather,
    "agree": _agree,
    "count": _count,
    "census": _census,
    "vote": _release,
}
