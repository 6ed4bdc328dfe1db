"""Shuffling a stream's rows, one window of consecutive rows at a time."""

import struct

from fleetfeed import _native
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.columns import Run, count_rows


class ShuffleBuffer:
    """Has `take` and `has` like the stream, whose next row must be the first of window `window`.

    No row leaves its window, so a resume has to read only that window again. A buffer that swapped
    each new row for a random old one would have to be saved whole.
    """

    def __init__(self, stream: Stream, size: int, seed: int, epoch: int, window: int) -> None:
        self._stream, self._size = stream, size
        self._seed, self._epoch, self._next_window = seed, epoch, window
        self._rows = _native.concatenate(stream.schema.native, [], [])
        self._taken = 0

    def has(self, rows: int) -> bool:
        windows = -((len(self._rows) - self._taken - rows) // self._size)
        return self._stream.has(windows * self._size)

    def take(self, rows: int) -> list[Run]:
        # The next window fills as this one empties, so that the readers need not stand still.
        self._stream.has(self._taken)
        taken: list[Run] = []
        while rows and (self._taken < len(self._rows) or self._refill()):
            count = min(rows, len(self._rows) - self._taken)
            taken.append((self._rows, self._taken, self._taken + count))
            rows, self._taken = rows - count, self._taken + count
        return taken

    def _refill(self) -> bool:
        if not (runs := self._stream.take(self._size)):
            return False
        parts = [store.part(first, end) for store, first, end in runs]
        whole_parts = [(part, 0, len(part)) for part in parts]
        rows = _native.concatenate(self._stream.schema.native, parts, whole_parts)
        seed = _native.xxh64(struct.pack("<Q", self._next_window), self._seed)
        order = _native.Permutation(count_rows(runs), seed, self._epoch, local=True)
        self._rows, self._taken = _native.permute(rows, order, None), 0
        self._next_window += 1
        return True
