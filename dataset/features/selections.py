"""Choosing rows by their instance numbers, which do not depend on who holds them.

Each rank marks the numbers of the rows that it keeps, and the ranks unite their marks. A row's new
number is then its old one's place among all that are kept.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.common.frames import caller_level
from fleetfeed.dataset.features import key_ranges, selected_rows
from fleetfeed.dataset.features.conditions import Condition, Predicate
from fleetfeed.dataset.features.key_ranges import KeyRanges
from fleetfeed.dataset.features.scan import Scan, member_starts, small_parts
from fleetfeed.dataset.features.selected_rows import Factors, Kept
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.marks import Marks
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.terms import argument_terms, combined
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.rows import Rows
from fleetfeed.dataset.store.shard import FileOrigin, FleetOrigin, LoadedShard, Shard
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


@dataclass(frozen=True)
class Selector:
    exchange: Exchange
    budget: Budget  # Of the source or, in a concat, of the result.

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
            parts, budget = self._marked([plan], part_of, range(len(ends)))
        except _native.InvalidKey as error:
            raise DataError(f"cannot split: {error}", slot=by) from None
        has_share = np.diff([0, *ends]) > 0
        if key and total and any(not len(part.numbers) for part in compress(parts, has_share)):
            message = f"a part of the split by {by!r} is empty, as there are too few ids"
            warnings.warn(message, RuntimeWarning, stacklevel=caller_level())
        shards = self._divided(source.shard, parts, budget)
        return [Selection(shard, own) for shard, own in zip(shards, ranges, strict=True)]

    def filter(self, source: Candidates, scan: Scan, predicate: Predicate) -> Selection:
        condition = Condition("condition", predicate, scan)
        plan = self._numbered(source, _DEFAULT_SEED, condition=condition)
        kept, budget = self._meeting(plan, scan, condition)
        return Selection(self._divided(source.shard, [kept], budget)[0], source.key_ranges)

    def downsample(
        self,
        source: Candidates,
        scan: Scan,
        rate: float,
        where: Predicate | None,
        seed: int | None,
        weight: str | None,
    ) -> Selection:
        schema, seed = source.shard.schema, checks.optional_uint64("seed", seed) or _DEFAULT_SEED
        if not _is_share(rate) or rate == 0:
            raise ConfigError(f"rate must be above 0 and at most 1, not {rate!r:.200}")
        condition = None if where is None else Condition("where", where, scan)
        if weight is not None:
            _with_weight(schema, checks.text("weight", weight))
        plan = self._numbered(source, seed, rate=float(rate), where=condition, weight=weight)
        total, sampled, budget = plan.agreement.numbers, None, self.budget
        if condition:
            met, budget = self._meeting(plan, scan, condition)
            sampled = met.numbers

        def is_sampled(numbers: Numbers) -> NDArray[np.bool_]:
            return np.ones(len(numbers), bool) if sampled is None else sampled.has(numbers)

        def is_kept(_: _native.Store, numbers: Numbers) -> NDArray[np.bool_]:
            positions = _native.selection_positions(numbers, total, seed, _SAMPLE_EPOCH)
            return (positions < round(float(rate) * total)) | ~is_sampled(numbers)

        def factors_of(rows: _native.Store) -> NDArray[np.floating]:
            old_numbers = kept.numbers.numbers_at(_native.instance_numbers(rows, [0]))
            return np.where(is_sampled(old_numbers), 1 / rate, 1)

        (kept,), budget = replace(self, budget=budget)._marked([plan], is_kept)
        (sample,) = self._divided(source.shard, [kept], budget)
        if weight is not None:
            # Until it is copied, the sample has an index and a table of its numbers.
            budget = budget.holding(2 * len(sample.rows) * _native.INDEX_BYTES_PER_ROW)
            sample = self._weighted(sample, budget, weight, factors_of)
        return Selection(sample, source.key_ranges)

    def concat(self, sources: Sequence[Candidates]) -> Selection:
        variables = [each for s in sources for each in s.shard.schema.variables.values()]
        weights = dict.fromkeys(each.name for each in variables if each.is_weight)
        plans = [self._numbered(each, _DEFAULT_SEED, datasets=len(sources)) for each in sources]
        parts, budget = self._marked(plans, lambda rows, _: np.ones(len(rows), bool))
        shards, with_copies = [], budget
        for source in sources:
            shard = source.shard
            for name in [name for name in weights if name not in shard.schema.slots]:
                shard = self._weighted(shard, with_copies, name, lambda rows: np.ones(len(rows)))
                with_copies = with_copies.holding(shard.rows.memory)
            shards.append(shard)
            _require_same_kind(shards[0], shard, len(shards) - 1)
        parts = [
            part._replace(source=each.rows, bytes=each.rows.bytes)
            for part, each in zip(parts, shards, strict=True)
        ]
        whole = self._shard_of(shards[0], selected_rows.joined(self.exchange, budget, parts), parts)
        return Selection(whole, key_ranges.united([source.key_ranges for source in sources]))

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

    def _meeting(self, plan: Plan, scan: Scan, condition: Condition) -> tuple[Kept, Budget]:
        """The rows that meet a condition, and the budget that is left beside their marks."""
        if condition.is_of_groups:
            # A scan of its own, so that any groups that it forms are freed at once.
            met, budget = self._members_meeting(plan, replace(scan), condition)
            (kept,), _ = replace(self, budget=budget)._marked([plan], lambda _, own: met.has(own))
        else:
            holds = condition.test_for(scan.schema, plan.piece_starts, self.budget)
            (kept,), budget = self._marked([plan], lambda rows, _: holds(rows))
        return kept, budget

    def _members_meeting(
        self, plan: Plan, scan: Scan, condition: Condition
    ) -> tuple[_native.NumberSet, Budget]:
        collectives.compare(self.exchange, scan.grouping_terms(self.exchange))
        shard = scan.groups(self.exchange)
        piece_starts = member_starts(shard, plan)
        marks = Marks(self.exchange, scan.budget, [plan.agreement.numbers])
        holds = condition.test_for(shard.schema, piece_starts, scan.budget.holding(marks.memory))
        for groups in small_parts(shard.rows):
            numbers = _native.instance_numbers(_native.members_of(groups), piece_starts)
            marks.add(0, numbers[holds(groups)])
        return marks.united()[0], self.budget.holding(marks.memory)

    def _marked(
        self, plans: Sequence[Plan], choose: Chooser, parts: Sequence[int] = (True,)
    ) -> tuple[list[Kept], Budget]:
        """Each part of each plan's rows, and the budget that is left beside their marks."""
        bounds = [plan.agreement.numbers for plan in plans for _ in parts]
        marks = Marks(self.exchange, self.budget, bounds)
        counts, sizes = [0] * len(bounds), [0] * len(bounds)
        for index, plan in enumerate(plans):
            for rows in filter(len, small_parts(plan.shard.rows)):
                numbers = _native.instance_numbers(rows, plan.piece_starts)
                chosen, row_sizes = choose(rows, numbers), _native.row_sizes(rows)
                for place, part in enumerate(parts, index * len(parts)):
                    (own,) = np.nonzero(chosen == part)
                    marks.add(place, numbers[own])
                    counts[place] += len(own)
                    sizes[place] += int(row_sizes[own].sum())
        sources = [plan for plan in plans for _ in parts]
        kept = [
            Kept(plan.shard.rows, plan.piece_starts, numbers, count, size, plan.file_starts)
            for plan, numbers, count, size in zip(
                sources, marks.united(), counts, sizes, strict=True
            )
        ]
        return kept, self.budget.holding(marks.memory)

    def _divided(self, source: Shard, parts: Sequence[Kept], budget: Budget) -> list[Shard]:
        made = zip(selected_rows.divided(self.exchange, budget, parts), parts, strict=True)
        return [self._shard_of(source, rows, [part]) for rows, part in made]

    def _shard_of(self, first: Shard, rows: Rows, parts: Sequence[Kept]) -> Shard:
        call = self.exchange.name if self.exchange.world_size > 1 else ""
        count = sum(len(part.numbers) for part in parts)
        origin = first.origin_of_renumbered(call, count, selected_rows.file_starts(parts))
        return LoadedShard(rows, origin, first.merge_size)

    def _weighted(self, shard: Shard, budget: Budget, name: str, factors_of: Factors) -> Shard:
        schema = _with_weight(shard.schema, name)
        rows = selected_rows.weighted(self.exchange, budget, shard.rows, schema, name, factors_of)
        return replace(shard, rows=rows)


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
    slots, others = first.schema.descriptions, other.schema.descriptions
    if slots != others and sorted(slots) == sorted(others):
        raise ConfigError(
            f"datasets 0 and {index} differ in the order of their slots, {slots} and {others}: "
            "declare and join them in the same order, and downsample with a weight after any join"
        )
    bases = [s.origin.id_base for s in (first, other) if isinstance(s.origin, FileOrigin)]
    if len(bases) == 2 and all(bases):
        name = "the base that their files' ids seem to have (set id_base)"
        expected[name], found[name] = bases
    for name in expected:
        if expected[name] != found[name]:
            raise ConfigError(
                f"datasets 0 and {index} differ in {name}: {expected[name]} and {found[name]}"
            )
