"""One rank's part in a left join. Its rows stay where they are, in order and with their numbers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.joins.asking import JOIN, ROOMS_HELD, Asking
from fleetfeed.dataset.joins.matching import Matching
from fleetfeed.dataset.joins.workers import Job, Workers
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.store.growing import Collector
from fleetfeed.dataset.store.rows import MemoryRows, Rows
from fleetfeed.dataset.store.shard import FleetOrigin, LoadedShard, Shard, ShuffledShard
from fleetfeed.errors import ConfigError, DataError, FleetError
from fleetfeed.proto.terms_pb2 import Terms

_LEAST_PIECE_BYTES, _BEST_PIECE_BYTES = 2 << 20, 64 << 20
_KEY_BYTES = 16  # About what a key adds to its entry.


class RightSide(NamedTuple):
    shard: Shard
    terms: Terms  # As for a selection, should the ranks turn out to have a share each.
    hints: Terms
    is_shared: bool | None  # None if only its rows can tell.


@dataclass(frozen=True)
class Joiner:
    exchange: Exchange
    request: Request  # With the left side, its budget, and the way that rows travel.
    matching: Matching
    threads: int

    def join(self, right: RightSide) -> Shard:
        left, matching = self.request.shard, self.matching
        with matching.explaining_keys(), self._failing_alike(), ALONE.call("join") as alone:
            plan, owners = self._numbered(right, alone)
            matching.repeats = matching.repeats.among(plan, owners)
            free, rows = self.request.budget.at_hand(), right.shard.rows
            per_entry = _KEY_BYTES + _native.JoinTable.BYTES_PER_ENTRY + _native.INDEX_BYTES_PER_ROW
            if owners.world_size == 1 and rows.bytes + len(rows) * per_entry <= free // 2:
                joined = self._by_one_table(plan)
            else:
                joined = self._by_asking(plan, owners)
        return self._shard_of(LoadedShard(joined, left.origin, left.merge_size))

    def _numbered(self, right: RightSide, alone: Exchange) -> tuple[Plan, Exchange]:
        """With the ranks among which the right side is divided."""
        origin, exchange = right.shard.origin, self.exchange
        if (
            self.matching.repeats.keep
            and isinstance(origin, FleetOrigin)
            and origin.follows_spelling
        ):
            raise ConfigError(
                "a shuffle numbered the other dataset's rows by paths that are spelt in different "
                "ways, which would decide the row to keep: spell them alike, or join before it"
            )
        request = Request(shard=right.shard, seed=0, ignores_spelling=True)
        if exchange.world_size > 1 and not right.is_shared:
            plan = agree(alone, request)
            if len(set(collectives.gathered_numbers(exchange, _own_checksum(plan)))) == 1:
                return plan, alone
            if right.is_shared is not None:
                raise ConfigError(
                    "each trainer read the other dataset for itself, with ff.ALONE, but they have "
                    "different rows: read the same files on all, or share them among the fleet"
                )
        return agree(exchange, replace(request, terms=right.terms, hints=right.hints)), exchange

    def _by_one_table(self, right: Plan) -> Rows:
        budget, matching = self.request.budget, self.matching
        room = min(_BEST_PIECE_BYTES, budget.at_hand() // (8 * self.threads))
        workers = self._workers(max(_LEAST_PIECE_BYTES, room))
        entries = MemoryRows.of(matching.entry_schema, list(self._entries(right, workers)))
        table = matching.repeats.table_of(entries.store)
        held = entries.memory + len(entries) * table.BYTES_PER_ENTRY
        slices = ((pile, table) for pile in self.request.shard.rows.piles())
        return self._joined(slices, right, workers, held)

    def _by_asking(self, right: Plan, owners: Exchange) -> Rows:
        left = self.request.shard.rows
        asking = Asking(owners, self.request, self.matching, left, right.shard.rows)
        workers = self._workers(asking.room)
        asking.run(self._entries(right, workers))
        held = asking.memory + 2 * workers.memory  # Each piece has a slice and a table too.
        return self._joined(asking.tables(), right, workers, held)

    def _workers(self, room: int) -> Workers:
        affordable = self.request.budget.at_hand() // (ROOMS_HELD * room)
        return Workers(max(1, min(self.threads, affordable)), room)

    def _entries(self, right: Plan, workers: Workers) -> Iterator[_native.Store]:
        step = partial(self.matching.entries, right.piece_starts)
        jobs = (Job(step, pile, _KEY_BYTES) for pile in right.shard.rows.piles())
        return workers.run(jobs)

    def _joined(
        self,
        slices: Iterable[tuple[_native.Store, _native.JoinTable]],
        right: Plan,
        workers: Workers,
        held: int,
    ) -> Rows:
        left, schema = self.request.shard.rows, self.matching.schema
        budget = self.request.budget.beside_buffers(held + workers.memory)
        result = Collector(schema, len(left), budget, JOIN, on_disk=left.store is None)
        # All of a row's ids become as wide as its widest.
        added = int(right.row_bytes) + left.schema.least_batch_bytes
        jobs = (Job(partial(self.matching.join, table), rows, added) for rows, table in slices)
        for piece in workers.run(jobs):
            result.add(piece)
        return result.finish()

    def _shard_of(self, joined: Shard) -> Shard:
        """Rows that were shuffled still are, so their steps stay equal."""
        left, exchange = self.request.shard, self.exchange
        if not isinstance(left, ShuffledShard) or left.layout.world_size != exchange.world_size:
            return joined
        own = _own_checksum(agree(exchange, Request(shard=joined, seed=0)))
        checksum = sum(collectives.gathered_numbers(exchange, own)) % 2**64
        return replace(left, rows=joined.rows, layout=replace(left.layout, checksum=checksum))

    @contextmanager
    def _failing_alike(self) -> Iterator[None]:
        """A lack of memory or disk fails the call on this rank as it does on the others."""
        try:
            yield
        except DataError as error:
            if self.exchange.world_size == 1:
                raise
            rank = self.exchange.rank
            raise FleetError(f"rank {rank}: {error}", ranks=[rank]) from None


def _own_checksum(plan: Plan) -> int:
    piles = plan.shard.rows.piles()
    return sum(_native.checksum(pile, plan.piece_starts) for pile in piles) % 2**64
