"""Counting the ids of some slots. Each id has an owner among the trainers, which adds it up."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.ledger import Ledger
from fleetfeed.dataset.features.overflow import Overflow
from fleetfeed.dataset.features.seen_strings import SeenStrings
from fleetfeed.dataset.features.tally import Tally, memory_needed
from fleetfeed.dataset.features.values import Values
from fleetfeed.dataset.schema.columns import Columns, Run
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.messages import keys_of_ranks, sent_by_key
from fleetfeed.dataset.shuffle.reserving import portion, refuse, reserve
from fleetfeed.dataset.store.budget import SPILL
from fleetfeed.proto.coordinator_pb2 import Contribution

# A quarter of the room is for buffers: the rows being counted, and the counts on their way.
_LEAST_BUFFER_BYTES, _MOST_BUFFER_BYTES = 12 << 20, 192 << 20
_LEAST_SYSTEM_BYTES = 12 << 20  # For the smallest tables and buffers, even with a disk.
_BUFFER_BYTES_PER_ID = 96  # Of a round: in a table, as rows, and for those of the rows in hand.
_BYTES_PER_ROUND = 512 << 20  # After so much a rank ends its round, so that none waits long.
_LEAST_RUN_BYTES = 128 << 10  # Fewer are not worth another thread.
_WORK = "counting the ids"
_LOAD = "load the rows into an InMemoryDataset"
# Adds the next ids to the tables. Those of a round grow freely, and it tells if they filled up.
_Count = Callable[[list[_native.IdTable], "_native._MakeRoom"], bool]
Pieces = Iterator[tuple[int, NDArray[np.int64]]]  # Some ids, and the index of their table.
_IdsIn = Callable[[_native.Store], Pieces]
_COUNTS = Schema.of(
    [
        Variable("key", "int64", (-1,)),  # Of the owner.
        Variable("slot", "int64", (-1,)),
        Variable("pairs", "int64", None),
    ]
)


class Counting:
    """One rank's part. After `run`, `owned` has the counts of its ids, by slot as `strings` is."""

    def __init__(
        self, exchange: Exchange, values: Values, are_strings: Sequence[bool] | None = None
    ) -> None:
        """With `are_strings` it has so many tallies, of the ids that `run` is given."""
        scan, settings = values.scan, values.scan.settings
        columns = [values.schema.slots[name] for name in values.expressions]
        self._exchange, self._values, self._columns = exchange, values, columns
        system = scan.budget.for_result()
        reserve(exchange, system, _LEAST_SYSTEM_BYTES, _WORK, "give the trainers more memory")
        spare = portion(exchange, system).tightest().available
        budget = portion(exchange, scan.budget.for_work())
        self._headroom = budget.tightest()
        buffers = min(self._headroom.available // 4, _MOST_BUFFER_BYTES)
        # The least buffers may come on top of a limit, but not of the system's memory.
        wanted = max(buffers, min(_LEAST_BUFFER_BYTES, spare // 2))
        # A rank receives about as much as the others send, so all go by the least.
        self.buffer_bytes = exchange.sync(Contribution(size=wanted)).sizes.smallest
        # A byte of rows can take four as columns, and in a fleet many more as counts.
        bytes_in_hand = self.buffer_bytes // (4 if exchange.world_size == 1 else 24)
        self.threads = max(1, min(settings.thread_num, bytes_in_hand // _LEAST_RUN_BYTES - 1))
        self._run_bytes = bytes_in_hand // (self.threads + 1)

        if are_strings is None:
            are_strings = [values.strings(column.name) is not None for column in columns]
        self.room = min(self._headroom.available - buffers, spare - self.buffer_bytes)
        self.ledger = Ledger(self.room, len(are_strings) + 2 * sum(are_strings))
        self.overflow = Overflow(budget.space)
        self.owned = [Tally(self.ledger, self.overflow) for _ in are_strings]
        self.strings = [SeenStrings(self.ledger, self.overflow) if s else None for s in are_strings]
        self._tallies = [*self.owned, *filter(None, self.strings)]

    def run(self, ids_in: _IdsIn | None = None) -> None:
        with self._values.read(_LOAD) as stores, ThreadPoolExecutor(self.threads) as threads:
            runs = _runs(stores, self._values.scan.schema, self._run_bytes)
            if self._values.are_stored and not ids_in:
                self._count_all(partial(self._count_stored, threads, runs))
            else:
                pieces = self._pieces(runs, ids_in or self._computed)
                self._count_all(partial(self._count_computed, pieces))
        self._require_memory()

    def finish(self, frees_memory: bool) -> None:
        """Once some counts are on disk all go there, since adding them up takes the memory."""
        if self.overflow.space and (frees_memory or self.overflow.is_used):
            for each in self._tallies:
                each.spill()
        self.overflow.finish()

    def release(self) -> None:
        """Frees the memory and the disk, which an error's traceback would otherwise keep."""
        self.overflow.file = None
        for each in self._tallies:
            each.release()

    def _count_all(self, count: _Count) -> None:
        tallies = {each.table: each for each in self.owned}

        def make_room(table: _native.IdTable) -> None:
            tallies[table].make_room(table)

        has_more = self._exchange.world_size > 1
        if not has_more:
            count(list(tallies), make_room)
        while has_more:
            is_full, rows = self._count_round(count)
            may_share_memory = self._values.scan.settings.may_share_memory
            arrived = sent_by_key(self._exchange, _COUNTS, rows, may_share_memory)
            _native.add_counts(arrived, list(tallies), make_room)
            del rows, arrived
            has_more = bool(collectives.largest(self._exchange, int(is_full)))

    def _count_round(self, count: _Count) -> tuple[bool, _native.Store]:
        tables = [_native.IdTable(0) for _ in self.owned]
        is_full = count(tables, None)
        keys = keys_of_ranks(self._exchange.world_size)
        return is_full, _native.counts_as_rows(_COUNTS.native, tables, keys)

    def _count_stored(
        self,
        threads: Executor,
        runs: Iterator[Run],
        tables: list[_native.IdTable],
        make_room: "_native._MakeRoom",
    ) -> bool:
        schema, table_of = self._values.schema, dict(zip(self._columns, tables, strict=True))
        seen = {each: s for each, s in zip(self._columns, self.strings, strict=True) if s}
        of_ids = [(each.number, table) for each, table in table_of.items() if each not in seen]
        counter = _native.IdCounter(schema.native, of_ids)
        pending: deque[Future[None]] = deque()
        size, is_full = 0, False
        for rows, first, end in runs:
            pending.append(threads.submit(counter.add, rows, first, end, make_room))
            if seen:
                flat = Columns.of(schema, rows.part(first, end)).flat
                for column, strings in seen.items():
                    table_of[column].add(strings.add(flat(column)), None, make_room)
            if len(pending) > self.threads:
                pending.popleft().result()
            if not make_room:
                size += rows.bytes * (end - first) // len(rows)
                ids = len(counter) + sum(len(table_of[column]) for column in seen)
                if is_full := self._ends_round(size, ids):
                    break
        for future in pending:
            future.result()
        return is_full

    def _count_computed(
        self, pieces: Pieces, tables: list[_native.IdTable], make_room: "_native._MakeRoom"
    ) -> bool:
        size = 0
        for index, ids in pieces:
            tables[index].add(ids, None, make_room)
            size += ids.nbytes
            if not make_room and self._ends_round(size, sum(map(len, tables))):
                return True
        return False

    def _pieces(self, runs: Iterator[Run], ids_in: _IdsIn) -> Pieces:
        """A row may give any number of ids, so a round must be able to end within one."""
        for rows, first, end in runs:
            for index, ids in ids_in(rows.part(first, end)):
                for piece in np.array_split(ids, 1 + ids.nbytes // self._run_bytes):
                    yield index, piece

    def _computed(self, rows: _native.Store) -> Pieces:
        for part in self._values.of(rows):
            for index, column in enumerate(self._columns):
                ids, texts = part.flat(column), self._values.strings(column.name)
                if texts and (seen := self.strings[index]):
                    of_texts = seen.add(part.flat(texts))
                    ids = of_texts if texts == column else ids
                yield index, ids

    def _ends_round(self, size: int, ids: int) -> bool:
        return size > _BYTES_PER_ROUND or ids * _BUFFER_BYTES_PER_ID > self.buffer_bytes

    def _require_memory(self) -> None:
        is_short = self.overflow.is_used and not self.overflow.space
        if collectives.largest(self._exchange, int(is_short)):
            tables = 0 if self.overflow.space else memory_needed(self._tallies, self.threads)
            needed = tables + min(tables // 3 + 1, _MOST_BUFFER_BYTES)
            self.release()
            budget, own = self._values.scan.budget.for_work(), self._headroom if is_short else None
            refuse(self._exchange, budget, needed, own, _WORK, SPILL)


def _runs(stores: Iterator[_native.Store], schema: Schema, size: int) -> Iterator[Run]:
    """The rows, in runs of about so many bytes. An empty slot counts as one."""
    for rows in stores:
        weight = rows.bytes + len(rows) * schema.least_batch_bytes // 8
        runs = min(len(rows), -(-weight // size))
        for first, end in pairwise(len(rows) * run // max(1, runs) for run in range(runs + 1)):
            yield rows, first, end
