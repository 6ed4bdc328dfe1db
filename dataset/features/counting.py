"""Counting the ids of some slots. Each id has an owner among the trainers, which adds it up."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import pairwise

from fleetfeed import _native
from fleetfeed.dataset.features.ledger import Ledger
from fleetfeed.dataset.features.overflow import Overflow
from fleetfeed.dataset.features.scan import Scan
from fleetfeed.dataset.features.seen_strings import SeenStrings
from fleetfeed.dataset.features.tally import Tally, memory_needed
from fleetfeed.dataset.schema.columns import Columns, Run
from fleetfeed.dataset.schema.schema import Column, Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings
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
        self, exchange: Exchange, scan: Scan, columns: Sequence[Column], settings: Settings
    ) -> None:
        self._exchange, self._scan, self._columns = exchange, scan, columns
        self._may_share_memory = settings.may_share_memory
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
        self._runs = _runs(scan, bytes_in_hand // (self.threads + 1))

        texts = [column for column in columns if column.kind == _native.TEXT]
        self.room = min(self._headroom.available - buffers, spare - self.buffer_bytes)
        self.ledger = Ledger(self.room, len(columns) + 2 * len(texts))
        self.overflow = Overflow(budget.space)
        self.owned = [Tally(self.ledger, self.overflow) for _ in columns]
        self._seen = {column: SeenStrings(self.ledger, self.overflow) for column in texts}
        self.strings = [self._seen.get(column) for column in columns]
        self._tallies = [*self.owned, *self._seen.values()]

    def run(self) -> None:
        with ThreadPoolExecutor(self.threads) as threads:
            self._count_all(threads)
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

    def _count_all(self, threads: Executor) -> None:
        tallies = {each.table: each for each in self.owned}

        def make_room(table: _native.IdTable) -> None:
            tallies[table].make_room(table)

        has_more = self._exchange.world_size > 1
        if not has_more:
            self._count(threads, list(tallies), make_room)
        while has_more:
            is_full, rows = self._count_round(threads)
            arrived = sent_by_key(self._exchange, _COUNTS, rows, self._may_share_memory)
            _native.add_counts(arrived, list(tallies), make_room)
            del rows, arrived
            has_more = bool(collectives.largest(self._exchange, int(is_full)))

    def _count_round(self, threads: Executor) -> tuple[bool, _native.Store]:
        tables = [_native.IdTable(0) for _ in self._columns]
        is_full = self._count(threads, tables, None)
        keys = keys_of_ranks(self._exchange.world_size)
        return is_full, _native.counts_as_rows(_COUNTS.native, tables, keys)

    def _count(
        self, threads: Executor, tables: list[_native.IdTable], make_room: "_native._MakeRoom"
    ) -> bool:
        """Adds the next rows. Tables that grow freely are those of a round, which may fill up."""
        schema, table_of = self._scan.schema, dict(zip(self._columns, tables, strict=True))
        of_ids = [
            (each.number, table) for each, table in table_of.items() if each not in self._seen
        ]
        counter = _native.IdCounter(schema.native, of_ids)
        pending: deque[Future[None]] = deque()
        size, is_full = 0, False
        for rows, first, end in self._runs:
            pending.append(threads.submit(counter.add, rows, first, end, make_room))
            if self._seen:
                flat = Columns.of(schema, rows.part(first, end)).flat
                for column, strings in self._seen.items():
                    table_of[column].add(strings.add(flat(column)), None, make_room)
            if len(pending) > self.threads:
                pending.popleft().result()
            if not make_room:
                size += rows.bytes * (end - first) // len(rows)
                ids = len(counter) + sum(len(table_of[column]) for column in self._seen)
                is_full = size > _BYTES_PER_ROUND or ids * _BUFFER_BYTES_PER_ID > self.buffer_bytes
                if is_full:
                    break
        for future in pending:
            future.result()
        return is_full

    def _require_memory(self) -> None:
        is_short = self.overflow.is_used and not self.overflow.space
        if collectives.largest(self._exchange, int(is_short)):
            tables = 0 if self.overflow.space else memory_needed(self._tallies, self.threads)
            needed = tables + min(tables // 3 + 1, _MOST_BUFFER_BYTES)
            self.release()
            budget, own = self._scan.budget.for_work(), self._headroom if is_short else None
            refuse(self._exchange, budget, needed, own, _WORK, SPILL)


def _runs(scan: Scan, size: int) -> Iterator[Run]:
    """The rows, in runs of about so many bytes. An empty slot counts as one."""
    for rows in scan.stores:
        weight = rows.bytes + len(rows) * scan.schema.least_batch_bytes // 8
        runs = min(len(rows), -(-weight // size))
        for first, end in pairwise(len(rows) * run // max(1, runs) for run in range(runs + 1)):
            yield rows, first, end
