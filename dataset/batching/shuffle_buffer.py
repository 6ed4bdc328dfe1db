"""Shuffling a stream's rows, one window of consecutive rows at a time."""

import struct

from fleetfeed import _native
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.store.budget import Budget, Gauge, shortage
from fleetfeed.dataset.store.piles import ByPosition
from fleetfeed.dataset.store.rows import MemoryRows, Rows
from fleetfeed.dataset.store.spill import Spill
from fleetfeed.dataset.store.spill_writers import SpillWriter
from fleetfeed.errors import DataError
from fleetfeed.proto.coordinator_pb2 import Headroom

_INDICES_BYTES = 2 * _native.INDEX_BYTES_PER_ROW  # A row gets a place when joined, and shuffled.


class ShuffleBuffer:
    """Has `take` and `has` like the stream, whose next row must be the first of window `window`.

    No row leaves its window, so a resume has to read only that window again. A buffer that swapped
    each new row for a random old one would have to be saved whole.
    """

    def __init__(
        self, stream: Stream, size: int, seed: int, epoch: int, window: int, budget: Budget
    ) -> None:
        self._stream, self._size, self._schema = stream, size, stream.schema
        self._seed, self._epoch, self._next_window = seed, epoch, window
        self._budget, self._gauge = budget, Gauge(budget.for_work())
        self._begin(MemoryRows.empty(stream.schema))

    def has(self, rows: int) -> bool:
        if (lacking := rows - (len(self._rows) - self._taken)) <= 0:
            return True
        self._gather(self._size)
        beyond = -(-lacking // self._size) - 1  # Windows after the next.
        is_whole = self._gathered == self._size and not self._exceeded
        return is_whole and self._stream.has(beyond * self._size)

    def take(self, rows: int) -> list[Run]:
        # The next window fills as this one empties, so that the readers need not stand still.
        self._gather(self._taken)
        taken: list[Run] = []
        while count := self._advance(rows):
            taken += self._runs_of(self._taken - count, self._taken)
            rows -= count
        return taken

    def skip(self, rows: int) -> int:
        """Returns how many of them the files lack."""
        while count := self._advance(rows):
            rows -= count
        return rows

    def _advance(self, most: int) -> int:
        """By as many rows as one window has left."""
        if most and self._taken == len(self._rows):
            self._refill()
        count = min(most, len(self._rows) - self._taken)
        self._taken += count
        return count

    def _begin(self, rows: Rows) -> None:
        self._rows, self._runs_of, self._taken = rows, rows.reader(), 0
        # What there is of the next window, and what has no memory for it.
        self._parts: list[_native.Store] = []
        self._gathered = self._bytes = 0
        self._exceeded: Headroom | None = None

    def _gather(self, rows: int, wait: bool = False) -> None:
        """Until the next window has that many rows, or no more memory."""
        while self._gathered < rows and not self._exceeded and (part := self._next_part(wait)):
            self._parts.append(part)
            self._bytes += part.memory
            held = self._rows.memory
            self._exceeded = self._gauge.exceeded(held + self._bytes, self._to_come(held))

    def _to_come(self, held: int) -> int:
        """With a disk, a window takes at most half of the memory, since spilling needs some too."""
        spare = max(0, self._bytes - held) if self._budget.spill_dir is not None else 0
        return self._gathered * _INDICES_BYTES + spare

    def _next_part(self, wait: bool) -> _native.Store | None:
        if (run := self._stream.take_run(self._size - self._gathered, wait)) is None:
            return None
        store, first, end = run
        self._gathered += end - first
        return store.part(first, end)

    def _refill(self) -> None:
        self._gather(self._size, wait=True)
        if not self._gathered:
            return
        budget = self._budget.holding(self._rows.memory)
        rows = self._spilled(budget, self._exceeded) if self._exceeded else self._joined()
        seed = _native.xxh64(struct.pack("<Q", self._next_window), self._seed)
        order = _native.Permutation(len(rows), seed, self._epoch, local=True)
        self._begin(rows.permuted(ByPosition(order, None, range(len(rows))), budget.space))
        self._next_window += 1

    def _joined(self) -> Rows:
        runs = [(part, 0, len(part)) for part in self._parts]
        return MemoryRows(self._schema, _native.concatenate(self._schema.native, self._parts, runs))

    def _spilled(self, budget: Budget, exceeded: Headroom) -> Rows:
        left = self._stream.estimate_rows_left()
        coming = 2 * self._size if left is None else self._gathered + left
        own, following = min(coming, self._size), min(max(0, coming - self._size), self._size)
        size = self._bytes * own // self._gathered
        if (space := budget.space) is None:
            beside = max(self._rows.memory, self._bytes * following // self._gathered)
            windows = "two windows" if following or len(self._rows) else "one window"
            work = f"{windows} of shuffle_buffer={self._size} rows"
            needed = size + own * _INDICES_BYTES + beside
            raise DataError(shortage(work, needed, exceeded, "lower it, or set spill_dir"))
        with space.writing(size):
            writer = SpillWriter(space, self._schema)
            while self._parts:
                writer.add(self._parts.pop(0))
            while self._gathered < self._size and (part := self._next_part(wait=True)):
                writer.add(part)
            return Spill(writer.finish())
