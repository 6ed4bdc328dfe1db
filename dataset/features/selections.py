"""Choosing rows by their instance numbers, which do not depend on who holds them.

Each rank marks the numbers of the rows that it keeps, and the ranks unite their marks. A row's new
number is then its old one's place among all that are kept.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.common.frames import caller_level
from fleetfeed.dataset.features import key_ranges
from fleetfeed.dataset.features.conditions import Condition, Predicate
from fleetfeed.dataset.features.key_ranges import KeyRanges
from fleetfeed.dataset.features.scan import small_parts
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.terms import argument_terms, combined
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.rows import MemoryRows
from fleetfeed.dataset.store.shard import FileOrigin, FleetOrigin, LoadedShard, Shard
from fleetfeed.dataset.store.spill import copied
from fleetfeed.errors import ConfigError, DataError
from fleetfeed.proto.terms_pb2 import Terms

# A split and a sample with one seed must be unrelated, so each has an epoch of its own.
_SPLIT_EPOCH, _SAMPLE_EPOCH = 0, 1
_DEFAULT_SEED = 0  # A job that restarts must choose the same rows.
Numbers = NDArray[np.uint64]
# Given some rows and their numbers, tells the part that each goes to. Any other is left out.
Chooser = Callable[[_native.Store, Numbers], NDArray[np.integer] | NDArray[np.bool_]]


class Candidates(NamedTuple):
    """A dataset's rows, and what the ranks must and should agree on about them."""

    shard: Shard
    terms: Terms
    hints: Terms
    key_ranges: KeyRanges


class Selection(NamedTuple):
    shard: Shard
    key_ranges: KeyRanges


class _Kept(NamedTuple):
    shard: Shard
    piece_starts: Sequence[int]
    numbers: _native.NumberSet


@dataclass(frozen=True)
class Selector:
    exchange: Exchange
    budget: Budget

    def split(
        self, source: Candidates, shares: object, seed: int | None, by: str | None
    ) -> list[Selection]:
        ends, seed = _ends_of(shares), checks.optional_uint64("seed", seed) or _DEFAULT_SEED
        key = None if by is None else source.shard.schema.key("by", by)
        plan = self._numbered(source, seed, shares=ends, by=by)
        total = plan.agreement.numbers
        if by is None:
            cuts = [round(end * total) for end in ends[:-1]]
            ranges = [source.key_ranges] * len(ends)
        else:
            cuts, ranges = key_ranges.divided(source.key_ranges, by, seed, ends)
        cut_at = np.array(cuts, np.uint64)

        def part_of(rows: _native.Store, numbers: Numbers) -> NDArray[np.integer]:
            if key:
                return cut_at.searchsorted(
                    _native.seeded_key_hashes(rows, key.number, seed), "right"
                )
            positions = _native.selection_positions(numbers, total, seed, _SPLIT_EPOCH)
            return cut_at.searchsorted(positions, "right")

        try:
            parts = self._marked(plan, part_of, range(len(ends)))
        except _native.InvalidKey as error:
            raise DataError(f"cannot split: {error}", slot=by) from None
        has_share = np.diff([0, *ends]) > 0
        if key and total and any(not len(part.numbers) for part in compress(parts, has_share)):
            message = f"a part of the split by {by!r} is empty, as there are too few ids"
            warnings.warn(message, RuntimeWarning, stacklevel=caller_level())
        return [
            Selection(self._shard_of([kept]), own) for kept, own in zip(parts, ranges, strict=True)
        ]

    def filter(self, source: Candidates, predicate: Predicate) -> Selection:
        condition = Condition("condition", predicate, source.shard.schema, self.budget)
        plan = self._numbered(source, _DEFAULT_SEED, condition=condition)
        kept = self._marked(plan, lambda rows, _: condition.holds(rows))
        return Selection(self._shard_of(kept), source.key_ranges)

    def downsample(
        self,
        source: Candidates,
        rate: float,
        where: Predicate | None,
        seed: int | None,
        weight: str | None,
    ) -> Selection:
        schema, seed = source.shard.schema, checks.optional_uint64("seed", seed) or _DEFAULT_SEED
        if not _is_share(rate) or rate == 0:
            raise ConfigError(f"rate must be above 0 and at most 1, not {rate!r:.200}")
        condition = None if where is None else Condition("where", where, schema, self.budget)
        if weight is not None:
            _with_weight(schema, checks.text("weight", weight))
        plan = self._numbered(source, seed, rate=float(rate), where=condition, weight=weight)
        total = plan.agreement.numbers

        def is_sampled(rows: _native.Store) -> NDArray[np.bool_]:
            return condition.holds(rows) if condition else np.ones(len(rows), bool)

        def is_kept(rows: _native.Store, numbers: Numbers) -> NDArray[np.bool_]:
            positions = _native.selection_positions(numbers, total, seed, _SAMPLE_EPOCH)
            return (positions < round(float(rate) * total)) | ~is_sampled(rows)

        sample = self._shard_of(self._marked(plan, is_kept))
        if weight is not None:
            sample = self._weighted(
                sample, weight, lambda rows: np.where(is_sampled(rows), 1 / rate, 1)
            )
        return Selection(sample, source.key_ranges)

    def concat(self, sources: Sequence[Candidates]) -> Selection:
        variables = [each for s in sources for each in s.shard.schema.variables.values()]
        weights = dict.fromkeys(each.name for each in variables if each.is_weight)
        parts: list[_Kept] = []
        for source in sources:
            plan = self._numbered(source, _DEFAULT_SEED, datasets=len(sources))
            (kept,) = self._marked(plan, lambda rows, _: np.ones(len(rows), bool))
            shard = source.shard
            for name in [name for name in weights if name not in shard.schema.slots]:
                shard = self._weighted(shard, name, lambda rows: np.ones(len(rows)))
            _require_same_kind(parts[0].shard if parts else shard, shard, len(parts))
            if any(_overlap(earlier.shard, shard) for earlier in parts):
                shard = self._copy(shard, shard.schema, small_parts(shard.rows, in_order=True))
            parts.append(kept._replace(shard=shard))
        ranges = key_ranges.united([source.key_ranges for source in sources])
        return Selection(self._shard_of(parts), ranges)

    def _numbered(self, source: Candidates, seed: int, **arguments: object) -> Plan:
        if isinstance(origin := source.shard.origin, FleetOrigin) and origin.follows_spelling:
            raise ConfigError(
                "the shuffle numbered these rows by paths that are spelt in different ways, which "
                "would decide what is chosen: spell them alike, or select before the shuffle"
            )
        terms = combined(source.terms, argument_terms(seed=seed, **arguments))
        request = Request(
            shard=source.shard, seed=seed, terms=terms, hints=source.hints, ignores_spelling=True
        )
        return agree(self.exchange, request)

    def _marked(self, plan: Plan, choose: Chooser, parts: Sequence[int] = (True,)) -> list[_Kept]:
        bits = [collectives.no_numbers(plan.agreement.numbers) for _ in parts]
        for rows in filter(len, small_parts(plan.shard.rows)):
            numbers = _native.instance_numbers(rows, plan.piece_starts)
            chosen = choose(rows, numbers)
            for part, of_part in zip(parts, bits, strict=True):
                _native.mark(of_part, numbers[chosen == part])
        for of_part in bits:
            collectives.add_up(self.exchange, of_part)
        return [_Kept(plan.shard, plan.piece_starts, _native.NumberSet(each)) for each in bits]

    def _shard_of(self, parts: Sequence[_Kept]) -> Shard:
        """Rows in memory are shared. Those on disk are read, and the kept ones are copied."""
        first, count = parts[0].shard, sum(len(part.numbers) for part in parts)
        call = self.exchange.name if self.exchange.world_size > 1 else ""
        schema, origin = first.schema, first.origin_of_renumbered(call, count)
        empty = MemoryRows.empty(schema)
        shard = LoadedShard(empty, origin, first.merge_size)

        def selected(stores: Sequence[_native.Store]) -> _native.Store:
            sources = [(s, p.piece_starts, p.numbers) for s, p in zip(stores, parts, strict=False)]
            return _native.select(schema.native, sources)

        in_memory = [store for part in parts if (store := part.shard.rows.store) is not None]
        if len(in_memory) == len(parts):
            return replace(shard, rows=MemoryRows(schema, selected(in_memory)))
        pieces = (
            selected([empty.store] * index + [rows])
            for index, part in enumerate(parts)
            for rows in small_parts(part.shard.rows, in_order=True)
        )
        return self._copy(shard, schema, pieces, from_disk=True)

    def _weighted(
        self, shard: Shard, name: str, factors_of: Callable[[_native.Store], NDArray[np.floating]]
    ) -> Shard:
        schema = _with_weight(shard.schema, name)
        column = schema.slots[name].number
        pieces = (
            _native.weighted(rows, schema.native, column, factors_of(rows).astype(np.float32))
            for rows in filter(len, small_parts(shard.rows, in_order=True))
        )
        return self._copy(shard, schema, pieces)

    def _copy(
        self, shard: Shard, schema: Schema, pieces: Iterator[_native.Store], from_disk: bool = False
    ) -> Shard:
        budget = replace(self.budget, held=0)
        if budget.space and (from_disk or shard.rows.disk):
            # Each part of a split might fit in memory, but together they do not.
            budget = budget.holding(budget.space.limit)
        return replace(shard, rows=copied(pieces, schema, budget))


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1


def _ends_of(shares: object) -> list[float]:
    """Shares that do not add up to 1 would lose rows in silence."""
    given: list[Any] = checks.sequence("shares", shares)
    if not all(map(_is_share, given)) or not math.isclose(math.fsum(given), 1, abs_tol=1e-6):
        raise ConfigError(f"shares must be from 0 to 1 and add up to 1, not {shares!r:.200}")
    return [math.fsum(given[:end]) for end in range(1, len(given) + 1)]


def _with_weight(schema: Schema, name: str) -> Schema:
    if (present := schema.variables.get(name)) is None:
        return schema.with_slots([Variable(name, "float32", (-1,), is_weight=True)])
    if (present.dtype, present.width) != ("float32", 1) or schema.slots[
        name
    ].ragged_number is not None:
        raise ConfigError(f"weight must be a new name or a dense slot of one float, not {present}")
    return schema


def _require_same_kind(first: Shard, other: Shard, index: int) -> None:
    def kind_of(shard: Shard) -> dict[str, object]:
        schema = shard.schema
        return {
            "slots": schema.descriptions,
            "hashed slots": [name for name, each in schema.variables.items() if each.hashed],
            "input_type": int(schema.line_is_batch),
            "merging": shard.merge_size,
        }

    expected, found = kind_of(first), kind_of(other)
    bases = [s.origin.id_base for s in (first, other) if isinstance(s.origin, FileOrigin)]
    if len(bases) == 2 and all(bases):
        name = "the base that their files' ids seem to have (set id_base)"
        expected[name], found[name] = bases
    for name in expected:
        if expected[name] != found[name]:
            raise ConfigError(
                f"datasets 0 and {index} differ in {name}: {expected[name]} and {found[name]}"
            )


def _overlap(earlier: Shard, later: Shard) -> bool:
    first, second = earlier.rows.store, later.rows.store
    return first is not None and second is not None and _native.have_a_row_in_common(first, second)
