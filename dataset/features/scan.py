"""Passes over a trainer's rows in no particular order, for a call that counts their values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.exchange import Exchange, SendPace
from fleetfeed.dataset.shuffle.grouping import form_groups
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.routing import routing_of
from fleetfeed.dataset.shuffle.terms import argument_terms
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.rows import Rows, sliced
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.errors import ConfigError
from fleetfeed.proto.terms_pb2 import Terms

_SLICE_BYTES = 4 << 20
Reading = AbstractContextManager[Iterator[_native.Store]]


@dataclass
class Scan:
    """The stored rows, for one call. `Values` gives what expressions make of them."""

    schema: Schema  # Of a single row.
    settings: Settings
    budget: Budget
    # What the ranks must agree on, and should. A stream learns some of it as it reads.
    terms: Callable[[], tuple[Terms, Terms]]
    # Each call makes a pass. Files that can be read only once then fail with the given cure.
    read: Callable[[str], Reading]
    shard: Shard | None = None  # With any groups that it has. A stream has no shard.
    _formed: Shard | None = None

    @classmethod
    def of(
        cls, shard: Shard, settings: Settings, budget: Budget, terms: tuple[Terms, Terms]
    ) -> "Scan":
        rows = shard.ungrouped.rows
        return cls(
            rows.schema, settings, budget, lambda: terms, lambda _: reading(rows), shard=shard
        )

    def schema_of_groups(self) -> Schema:
        if self.shard is None:
            raise ConfigError(
                "history and later_rows look at a group's other rows, which a QueueDataset does "
                "not bring together: load the rows into an InMemoryDataset"
            )
        if not (grouping := routing_of(self.shard.ungrouped, self.settings).grouping):
            raise ConfigError(
                "history and later_rows look at a group's other rows, so they need the settings "
                "group_by and order_by"
            )
        is_formed = self.shard.has_groups_for(grouping, world_size=1)
        return self.shard.schema if is_formed else self.schema.in_groups(grouping.order_by)

    def grouping_terms(self, exchange: Exchange) -> Terms:
        """What the ranks must agree on before they call `groups`."""
        grouping = self.settings.grouping
        is_formed = self.shard and self.shard.has_groups_for(grouping, exchange.world_size)
        return argument_terms(group_by=f"{grouping}, {'' if is_formed else 'not yet '}formed")

    def groups(self, exchange: Exchange) -> Shard:
        """The rows in whole groups. If those must be formed, they last as long as the scan.

        Every rank calls it.
        """
        shard, settings = self._formed or self.shard, self.settings
        assert shard
        if shard.has_groups_for(settings.grouping, exchange.world_size):
            return shard
        request = Request(
            shard=shard.ungrouped,
            routing=routing_of(shard.ungrouped, settings),
            budget=self.budget,
            pace=SendPace(rows_per_message=settings.rows_per_message),
            may_share_memory=settings.may_share_memory,
            ignores_spelling=True,
        )
        formed, _ = form_groups(exchange, request)
        self._formed, self.budget = formed.shard, formed.budget
        return formed.shard

    def draws(self, exchange: Exchange, groups: Shard | None) -> _native.Draws:
        """For the negatives of the rows, or of their groups. Every rank calls it."""
        if self.shard is None:
            return draws_with(None)
        plan = agree(exchange, Request(shard=self.shard.ungrouped, ignores_spelling=True))
        return draws_with(member_starts(groups, plan) if groups else plan.piece_starts)


def draws_with(piece_starts: Sequence[int] | None) -> _native.Draws:
    """A scan belongs to no epoch."""
    return _native.Draws(0, 0, piece_starts)


def member_starts(groups: Shard, of_rows: Plan) -> list[int]:
    """The piece starts by which rows keep their numbers in a group, whichever rank has that."""
    assert groups.groups
    return groups.groups.member_origin.piece_starts(of_rows.agreement.source_starts)


def reading(rows: Rows) -> Reading:
    return nullcontext(small_parts(rows))


def small_parts(rows: Rows, in_order: bool = False) -> Iterator[_native.Store]:
    return cut(rows.slices(_SLICE_BYTES, in_order), rows.schema)


def cut(stores: Iterable[_native.Store], schema: Schema) -> Iterator[_native.Store]:
    """Into parts whose columns take at most 8 times a slice's bytes, unless one row is larger.

    An id of one byte grows as much, and an empty slot from a bit to 8 bytes.
    """
    return sliced(stores, _SLICE_BYTES, schema.least_batch_bytes // 8)
