"""A shard's rows, whether they are in memory or on disk. `spill.py` has the latter."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from fleetfeed import _native
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store import sharing
from fleetfeed.dataset.store.piles import WORKING_BYTES_PER_ROW, ByPosition
from fleetfeed.dataset.store.spill_space import SpillSpace

RunReader = Callable[[int, int], list[Run]]  # Takes a first row, and the row after the last.
Transform = Callable[[_native.Store], _native.Store]


def sliced(stores: Iterable[_native.Store], room: int, per_row: int) -> Iterator[_native.Store]:
    """In parts that fit the room if each row takes so many more bytes, unless one row is larger."""
    for store in stores:
        if store.bytes + len(store) * per_row <= room:
            yield store
            continue
        first = 0
        while first < len(store):
            yield (part := store.slice(first, room, per_row))
            first += len(part)


class Rows(ABC):
    """They never change. They lie in piles that each fit in memory, and rows in memory are one."""

    schema: Schema
    bytes: int  # Without their index.
    memory: int  # What they hold, or set aside for a pass.
    disk: int
    store: _native.Store | None  # All of them at once, unless they are on disk.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def piles(self) -> Iterator[_native.Store]:
        """In the rows' order."""

    @abstractmethod
    def reader(self) -> RunReader:
        """For one pass, which goes forward."""

    @abstractmethod
    def members(self) -> "Rows":
        """The rows of these groups."""

    @abstractmethod
    def permuted(self, order: ByPosition, space: SpillSpace | None) -> "Rows":
        """The same rows by rising position."""

    @abstractmethod
    def transformed(self, transform: Transform, schema: Schema, space: SpillSpace | None) -> "Rows":
        """New rows of `schema`, made pile by pile."""

    def slices(self, room: int, in_order: bool = True) -> Iterator[_native.Store]:
        """In parts that can each be worked on in `room` bytes, unless one row is larger."""
        parts = self.piles() if in_order else self._in_fastest_order(room)
        return sliced(parts, room, WORKING_BYTES_PER_ROW)

    def _in_fastest_order(self, room: int) -> Iterator[_native.Store]:
        return self.piles()


class MemoryRows(Rows):
    store: _native.Store
    disk = 0

    def __init__(self, schema: Schema, store: _native.Store) -> None:
        self.schema, self.store = schema, store
        self.bytes, self.memory = store.bytes, store.memory

    @classmethod
    def empty(cls, schema: Schema) -> "MemoryRows":
        return cls.of(schema, [])

    @classmethod
    def of(cls, schema: Schema, parts: Sequence[_native.Store]) -> "MemoryRows":
        """One after another. Only the index is new."""
        runs = [(part, 0, len(part)) for part in parts]
        return cls(schema, _native.concatenate(schema.native, parts, runs))

    def __len__(self) -> int:
        return len(self.store)

    def __reduce__(self) -> tuple[Any, ...]:
        """For a spawned worker, which maps the rows rather than receiving them."""
        return MemoryRows, (self.schema, sharing.StoreForWorker(self.schema, self.store))

    def piles(self) -> Iterator[_native.Store]:
        return iter([self.store])

    def reader(self) -> RunReader:
        return lambda first, end: [(self.store, first, end)]

    def members(self) -> Rows:
        assert self.schema.members
        return MemoryRows(self.schema.members, _native.members_of(self.store))

    def permuted(self, order: ByPosition, space: SpillSpace | None) -> Rows:
        """Only the index is new."""
        store = _native.permute(self.store, order.permutation, order.piece_starts)
        return MemoryRows(self.schema, store)

    def transformed(self, transform: Transform, schema: Schema, space: SpillSpace | None) -> Rows:
        return MemoryRows(schema, transform(self.store))
