"""Finding each slice of the left side the entries that it needs, wherever they are.

Entries and questions go to the rank that owns their key, which sorts both into bins by the key's
hash. It answers one bin at a time, and the asker sorts the answers into a bin for each slice. So no
row of the left side moves, and a rank holds only one bin's table at a time.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.joins.matching import KeyedSchema, Matching
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.relay import Relay
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.growing import Bins, Purpose
from fleetfeed.dataset.store.piles import WORKING_BYTES_PER_ROW, working_bytes
from fleetfeed.dataset.store.rows import MemoryRows, Rows, sliced
from fleetfeed.dataset.store.shard import FleetOrigin, LoadedShard
from fleetfeed.proto.coordinator_pb2 import Contribution

JOIN = Purpose("the join", "set spill_dir on its left side")
_QUESTIONS = KeyedSchema([])
_LAST_HASH = 2**64 - 1
# The room for one slice or bin. They grow beyond the best size only so as not to be too many.
_LEAST_ROOM, _BEST_ROOM, _MOST_BINS = 2 << 20, 8 << 20, 1000
ROOMS_HELD = 8  # By a round, or by the tables and slices of a few threads.


class Asking:
    """Every rank makes one. The request has the budget, and the way that rows travel."""

    def __init__(
        self, exchange: Exchange, request: Request, matching: Matching, left: Rows, right: Rows
    ) -> None:
        self._exchange, self._request, self._matching = exchange, request, matching
        self._left, ranks = left, exchange.world_size
        # A question's number says which rank asks it, and for which slice.
        self._slices_per_rank = (1 << _native.RECORD_BITS) // ranks
        self._by_asker = _native.Permutation.in_runs(self._slices_per_rank * ranks, ranks)
        self._sizes = np.zeros(64, np.uint64)  # How many entries take up to 2^index bytes.

        weight = working_bytes(len(right), right.bytes)
        own_weight = exchange.sync(Contribution(size=weight)).sizes.total // ranks
        wanted = max(_BEST_ROOM, own_weight // _MOST_BINS, left.bytes // _MOST_BINS)
        room = max(_LEAST_ROOM, min(wanted, request.budget.at_hand() // (2 * ROOMS_HELD)))
        self.room = exchange.sync(Contribution(size=room)).sizes.smallest
        self._bin_count = max(2, -(-own_weight // self.room))
        self._purpose = JOIN._replace(
            likely_bytes=own_weight + working_bytes(len(left), left.bytes)
        )

    def run(self, entries: Iterable[_native.Store]) -> None:
        budget = self._request.budget.for_work().beside_buffers(ROOMS_HELD * self.room)
        owned = self._by_key(self._matching.entry_schema, self._measured(entries), budget)
        collectives.add_up(self._exchange, self._sizes)
        budget = budget.holding(owned.memory)
        asked = self._by_key(_QUESTIONS, self._questions(), budget)

        schema, count = self._matching.entry_schema, self._slice_count
        budget = budget.holding(asked.memory)
        self._answers = Bins(schema, count, max(0, count - 1), budget, self._purpose)
        for rows in self._delivered(schema, Routing(), self._answered(owned, asked)):
            with self._answers.adding(rows) as writer:
                writer.add_by_position(rows, self._by_asker, [0], self._exchange.world_size)
        self._answers.finish()

    @property
    def memory(self) -> int:
        return self._answers.memory

    def tables(self) -> Iterator[tuple[_native.Store, _native.JoinTable]]:
        """Each slice of the left side, with its entries."""
        for number, rows in enumerate(self._slices()):
            yield rows, _native.JoinTable(self._answers.whole(number), None)

    def _by_key(self, schema: KeyedSchema, slices: Iterable[_native.Store], budget: Budget) -> Bins:
        bins = Bins(schema, self._bin_count, _LAST_HASH, budget, self._purpose)
        for rows in self._delivered(schema, Routing(schema.key_column), slices):
            with bins.adding(rows) as writer:
                writer.add_by_hash(rows, schema.key_column.number)
        bins.finish()
        return bins

    def _measured(self, entries: Iterable[_native.Store]) -> Iterator[_native.Store]:
        """A key that many rows have must not crowd its bin, so each slice has it once."""
        for rows in entries:
            rows = self._matching.repeats.table_of(rows).distinct()
            _, exponents = np.frexp(working_bytes(1, _native.row_sizes(rows)))
            self._sizes += np.bincount(exponents, minlength=len(self._sizes)).astype(np.uint64)
            yield rows

    def _slices(self) -> Iterator[_native.Store]:
        """Each has so few rows that their answers fit the room, even if those are the largest."""
        rows, spare, answer_bytes = 0, self.room, 0
        for exponent, count in reversed(list(enumerate(self._sizes.tolist()))):
            taken = min(count, spare >> exponent)
            rows, spare = rows + taken, spare - (taken << exponent)
            if taken < count:
                answer_bytes = self.room // max(1, rows)
                break
        return sliced(self._left.piles(), self.room, max(answer_bytes, WORKING_BYTES_PER_ROW))

    def _questions(self) -> Iterator[_native.Store]:
        first, self._slice_count = self._exchange.rank * self._slices_per_rank, 0
        for rows in self._slices():
            number, self._slice_count = first + self._slice_count, self._slice_count + 1
            questions = _native.make_questions(
                rows, self._matching.left_key, number, _QUESTIONS.native
            )
            yield _native.JoinTable(questions, None).distinct()

    def _answered(self, owned: Bins, asked: Bins) -> Iterator[_native.Store]:
        """Every bin gets its table, since a repeated key is an error even if no row asks for it."""
        writer, room = _native.RowWriter(self._matching.entry_schema.native, False), self.room // 2
        for number in range(self._bin_count):
            table = self._matching.repeats.table_of(owned.whole(number))
            for questions in asked.parts(number, self.room):
                first = 0
                while (first := table.answer(questions, first, room, writer)) < len(questions):
                    yield writer.take()
        yield writer.finish()

    def _delivered(
        self, schema: Schema, routing: Routing, slices: Iterable[_native.Store]
    ) -> Iterator[_native.Store]:
        """Without a key, a row goes to the rank that asked for it."""
        exchange = self._exchange
        if exchange.world_size == 1:
            return iter(slices)
        numbers = self._by_asker.size if routing.key is None else 1 << _native.RECORD_BITS
        shard = LoadedShard(MemoryRows.empty(schema), FleetOrigin(exchange.name, numbers))
        plan = agree(exchange, replace(self._request, shard=shard, routing=routing))
        if routing.key is None:
            plan.order = self._by_asker
        # An empty slice would tell the others that this rank has no more.
        offers = ((rows, 0) for rows in slices if len(rows))
        return Relay(exchange, plan, self._request.pace).arrivals(offers, self.room)
