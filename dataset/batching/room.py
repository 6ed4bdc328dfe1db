"""The memory that a batch may take. Its size shows only as it is made, so the kernels count it."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from fleetfeed import _native
from fleetfeed.dataset.store.budget import Budget, shortage
from fleetfeed.errors import DataError

T = TypeVar("T")
SMALL_BYTES = 16 << 20  # Such a batch is one of a trainer's buffers, and the budget is not asked.
_STORED_BYTES_FOR_OBJECTS = 1 << 20  # A short string takes 50 bytes as one of Python's.
_MOST_BYTES_PER_SECOND = 1 << 30  # At which batches that are kept could fill the memory.
_SMALLER_BATCHES = "lower batch_size, or shorten the features' histories, pads and crosses"


class Room:
    """By default the batches are results, which only the system limits."""

    def __init__(
        self, budget: Budget | None = None, work: str = "a batch", cure: str = _SMALLER_BATCHES
    ) -> None:
        self._budget, self._work, self._cure = budget or Budget(), work, cure
        self._at_once, self._share, self._next_look = 1, SMALL_BYTES, float("inf")

    @classmethod
    def of_pass(cls, at_once: int) -> "Room":
        """For so many in the making. It asks before the first, so as not to make that twice."""
        room = cls()
        room._at_once, room._next_look = at_once, 0
        return room

    def share(self) -> int:
        """Of one batch. Half of the memory is left to other trainers, who ask at the same time."""
        if (now := time.monotonic()) >= self._next_look:
            available = self._budget.tightest().available
            self._share = max(SMALL_BYTES, available // (2 * self._at_once))
            self._next_look = now + max(self._share, 4 * SMALL_BYTES) / _MOST_BYTES_PER_SECOND
        return self._share

    def made(self, make: Callable[[int], T]) -> T:
        """`make` takes the bytes that it may use."""
        try:
            return make(self.share())
        except _native.NoRoom:
            return self.made_alone(make)

    def made_alone(self, make: Callable[[int], T]) -> T:
        """With all the memory that there is."""
        headroom, self._next_look = self._budget.tightest(), 0
        try:
            return make(headroom.available)
        except _native.NoRoom as lack:
            raise DataError(shortage(self._work, lack.args[0], headroom, self._cure)) from None

    def in_parts(
        self, maker: _native.BatchMaker, rows: _native.Store, makes_objects: bool
    ) -> Iterator["_native._Transposed"]:
        """The rows as small batches, in order. Only a single row or group makes a large one."""
        first, most = 0, len(rows)
        if makes_objects:
            most = 1 + most * _STORED_BYTES_FOR_OBJECTS // max(1, rows.bytes)
        while count := min(most, len(rows) - first):
            make = partial(maker.make, [(rows, first, first + count)])
            try:
                yield make(SMALL_BYTES) if count > 1 else self.made(make)
                first += count
            except _native.NoRoom as lack:
                most = max(1, count * SMALL_BYTES // lack.args[0] // 2)
