"""Making a selection's rows: in their sources' memory where the budget allows, or as copies."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.scan import small_parts
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import in_all_ways
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.reserving import reserve, space_for_copy
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.copying import Copier
from fleetfeed.dataset.store.file_order import FileStart
from fleetfeed.dataset.store.rows import MemoryRows, Rows

_WORK = "the selection"
# Rows are copied out of memory of which less than such a share is kept, so that it can be freed.
# A filter's source often lives on, so it copies only what is cheap. Joins are what piles up.
_LEAST_SHARE_OF_ONE, _LEAST_SHARE_OF_JOINED = 1 / 8, 0.6
Factors = Callable[[_native.Store], NDArray[np.floating]]


class Kept(NamedTuple):
    """The part of a source that goes into a selection."""

    source: Rows
    piece_starts: Sequence[int]
    numbers: _native.NumberSet  # On all ranks.
    rows: int  # On this one.
    bytes: int
    files: Sequence[FileStart]  # By the source's numbers.

    def of(self, store: _native.Store, first_number: int = 0) -> _native.Selected:
        return _native.Selected(store, self.piece_starts, self.numbers, first_number)

    def places_of(self, numbers: list[int]) -> list[int]:
        """How many kept rows come before each of the source's numbers."""
        wanted, size = np.array(numbers, np.uint64), len(self.numbers)
        places = np.zeros(len(wanted), np.uint64)
        for bit in reversed(range(size.bit_length())):
            further = np.minimum(places + np.uint64(1 << bit), np.uint64(size))
            is_before = self.numbers.numbers_at(further - np.uint64(1)) < wanted
            places = np.where(is_before, further, places)
        return list(map(int, places))


def file_starts(parts: Sequence[Kept]) -> tuple[FileStart, ...]:
    """By the numbers that these parts have one after another."""
    return tuple(
        file._replace(part=(index, *file.part), number=first + place)
        for index, (part, first) in enumerate(zip(parts, _firsts(parts), strict=True))
        for file, place in zip(
            part.files, part.places_of([each.number for each in part.files]), strict=True
        )
    )


def divided(exchange: Exchange, budget: Budget, parts: Sequence[Kept]) -> list[Rows]:
    """Each part of one source by itself."""
    source = parts[0].source
    if (store := source.store) is not None:
        least_share = _LEAST_SHARE_OF_ONE if len(parts) == 1 else 0  # A split uses all of it.
        plans = [_plan(source.schema, [part.of(store)], least_share, budget) for part in parts]
        if _fit(exchange, budget, plans):
            return [MemoryRows(source.schema, plan.make()) for plan in plans]
        del plans
    copiers = _copiers(exchange, budget, parts, len(parts), has_asked=store is not None)
    for rows in small_parts(source, in_order=True):
        for part, copier in zip(parts, copiers, strict=True):
            part.of(rows).copy_to(copier.writer)
            copier.flush()
    return [copier.finish() for copier in copiers]


def joined(exchange: Exchange, budget: Budget, parts: Sequence[Kept]) -> Rows:
    """The parts one after another. The budget is the result's, since each source has its own."""
    schema = _schema_of(parts)
    firsts = _firsts(parts)
    sources = [
        part.of(part.source.store, first)
        for part, first in zip(parts, firsts, strict=True)
        if part.source.store is not None
    ]
    if is_in_memory := len(sources) == len(parts):
        plan = _plan(schema, sources, _LEAST_SHARE_OF_JOINED, budget)
        if _fit(exchange, budget, [plan]):
            return MemoryRows(schema, plan.make())
        del plan
    (copier,) = _copiers(exchange, budget, parts, 1, has_asked=is_in_memory)
    for part, first in zip(parts, firsts, strict=True):
        for rows in small_parts(part.source, in_order=True):
            part.of(rows, first).copy_to(copier.writer)
            copier.flush()
    return copier.finish()


def weighted(
    exchange: Exchange,
    budget: Budget,
    source: Rows,
    schema: Schema,
    name: str,
    factors_of: Factors,
) -> Rows:
    """A copy in `schema`, whose slot of that name is new or is multiplied."""

    def weigh(rows: _native.Store, factors: NDArray[np.floating]) -> _native.Store:
        column = schema.slots[name].number
        return _native.weighted(rows, schema.native, column, factors.astype(np.float32))

    size = source.bytes
    # One more float may change how all of a row's floats are packed, so some rows are tried.
    if (tried := next(filter(len, small_parts(source)), None)) is not None:
        size = size * weigh(tried, np.full(len(tried), 0.1)).bytes // tried.bytes
    work, is_spilled = "a copy with weights", source.store is None
    space = space_for_copy(exchange, budget, len(source), size, work, is_spilled)
    parts = filter(len, small_parts(source, in_order=True))
    return Copier(schema, space, size).copy(weigh(rows, factors_of(rows)) for rows in parts)


def _firsts(parts: Sequence[Kept]) -> list[int]:
    return list(accumulate((len(part.numbers) for part in parts[:-1]), initial=0))


def _schema_of(parts: Sequence[Kept]) -> Schema:
    cut_times = (name for part in parts for name in part.source.schema.cut_times)
    slots = zip(*(part.source.schema.variables.values() for part in parts), strict=True)
    schema = parts[0].source.schema.with_slots(list(map(in_all_ways, slots)))
    return schema.with_cut_times(cut_times)


def _plan(
    schema: Schema, sources: list[_native.Selected], least_share: float, budget: Budget
) -> _native.Selection:
    plan = _native.Selection(schema.native, sources, least_share)
    if not least_share:
        return plan
    if budget.limit is not None and plan.memory > budget.limit:
        return _native.Selection(schema.native, sources, 1)  # It may fit without any dead row.
    if plan.new_memory > budget.free_memory():
        return _native.Selection(schema.native, sources, 0)
    return plan


def _fit(exchange: Exchange, budget: Budget, plans: Sequence[_native.Selection]) -> bool:
    """The system has already given what is shared, but each result's own limit counts all of it."""
    largest, own = max(plan.memory for plan in plans), replace(budget, held=0)
    if own.limit is not None and largest > own.limit:
        return reserve(exchange, own, largest, _WORK)
    return reserve(
        exchange, replace(own, limit=None), sum(each.new_memory for each in plans), _WORK
    )


def _copiers(
    exchange: Exchange, budget: Budget, parts: Sequence[Kept], count: int, has_asked: bool
) -> list[Copier]:
    """A rank that `has_asked` for memory was sent to the disk. Each asks exactly once."""
    rows, size = sum(part.rows for part in parts), sum(part.bytes for part in parts)
    space = budget.space if has_asked else space_for_copy(exchange, budget, rows, size, _WORK, True)
    return [Copier(_schema_of(parts), space, size) for _ in range(count)]
