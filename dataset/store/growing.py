"""Rows whose size shows only as they come: in memory while they fit, and then all on disk."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import numpy as np

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store.budget import Budget, Gauge, shortage
from fleetfeed.dataset.store.piles import LABEL, Blocks, Piles, by_label, grouped
from fleetfeed.dataset.store.rows import MemoryRows, Rows
from fleetfeed.dataset.store.spill import Spill
from fleetfeed.dataset.store.spill_space import LEAST_BUFFER_BYTES, SpillSpace
from fleetfeed.dataset.store.spill_writers import SpillWriter
from fleetfeed.errors import DataError

_LEAST_BLOCK_BYTES, _GOOD_BLOCK_BYTES = 4 << 10, 128 << 10


class Purpose(NamedTuple):
    """For the error, should the rows lack both memory and a disk."""

    work: str
    cure: str
    likely_bytes: int = 0  # Of all that work.


class _Growth:
    def __init__(self, budget: Budget, purpose: Purpose) -> None:
        self._space, self._purpose, self._gauge = budget.space, purpose, Gauge(budget)

    def space_for(self, taken: int, to_come: int, likely: int = 0) -> SpillSpace | None:
        """Where the rows must go now, if anywhere. In the end they will take `likely` bytes."""
        if (short := self._gauge.exceeded(taken, to_come)) is None:
            return None
        if self._space is None:
            work, cure, of_all = self._purpose
            raise DataError(shortage(work, max(taken + to_come, likely, of_all), short, cure))
        return self._space


class Collector:
    """Keeps its rows in order, and copies none while they are in memory."""

    def __init__(
        self, schema: Schema, count: int, budget: Budget, purpose: Purpose, on_disk: bool
    ) -> None:
        """It will be given `count` rows. With `on_disk` they go to the disk if there is one."""
        self._schema, self._count, self._growth = schema, count, _Growth(budget, purpose)
        self._space = budget.space if on_disk else None
        self._parts: list[_native.Store] = []
        self._spilled: SpillWriter | None = None
        self._rows = self._memory = 0

    def add(self, rows: _native.Store) -> None:
        self._parts.append(rows)
        self._rows, self._memory = self._rows + len(rows), self._memory + rows.memory
        index = _native.INDEX_BYTES_PER_ROW  # At the end, it exists twice for a moment.
        likely = self._memory * self._count // max(1, self._rows) + self._count * index
        self._space = self._space or self._growth.space_for(
            self._memory, self._rows * index, likely
        )
        if space := self._space:
            with space.writing(likely):
                self._spilled = self._spilled or SpillWriter(space, self._schema)
                for part in self._parts:
                    self._spilled.add(part)
            self._parts.clear()

    def finish(self) -> Rows:
        if self._spilled:
            return Spill(self._spilled.finish())
        return MemoryRows.of(self._schema, self._parts)


class Bins:
    """Sorts its rows by a key from 0 to `last_key`, into `count` equal ranges of it."""

    def __init__(
        self, schema: Schema, count: int, last_key: int, budget: Budget, purpose: Purpose
    ) -> None:
        buffers = max(LEAST_BUFFER_BYTES, budget.tightest().available // 4)
        block_bytes = min(max(buffers // max(1, count), _LEAST_BLOCK_BYTES), _GOOD_BLOCK_BYTES)
        beyond = max(0, count * block_bytes - LEAST_BUFFER_BYTES)
        budget.require(beyond, purpose.work, "give the dataset more memory")
        self._schema, self._growth = schema, _Growth(budget.holding(beyond), purpose)
        self._space: SpillSpace | None = None
        self._bytes = 0
        with open(_native.new_memory_file(), "rb") as file:
            self._file = _native.SpillFile(file.fileno(), False)
        self._writer = _native.PileWriter(self._file, last_key, count, block_bytes)
        self._blocks: dict[int, Blocks] = {}

    @property
    def memory(self) -> int:
        return 0 if self._space else self._bytes

    @contextmanager
    def adding(self, rows: _native.Store) -> Iterator[_native.PileWriter]:
        """The block gives the writer these rows with their keys."""
        if not self._space and (space := self._growth.space_for(self._bytes, rows.bytes)):
            self._move_to(space)
        self._bytes += rows.bytes
        with self._writing():
            yield self._writer

    def finish(self) -> None:
        with self._writing():
            self._writer.finish(False)
        del self._writer
        blocks = by_label(self._file.take_blocks())
        labels, firsts = np.unique(blocks[:, LABEL], return_index=True)
        self._blocks = dict(zip(labels.tolist(), np.split(blocks, firsts)[1:], strict=True))
        metrics.add(spilled_bytes=self._bytes - self.memory)

    def whole(self, number: int) -> _native.Store:
        if number not in self._blocks:
            return MemoryRows.empty(self._schema).store
        return self._spill_of([self._blocks[number]]).pile(0)

    def parts(self, number: int, room: int) -> Iterator[_native.Store]:
        blocks = grouped(self._blocks[number], room) if number in self._blocks else []
        return self._spill_of(blocks).piles()

    def _spill_of(self, piles: list[Blocks]) -> Spill:
        folder = self._space.folder if self._space else ""
        return Spill(Piles(self._schema, folder, self._file, piles))

    def _move_to(self, space: SpillSpace) -> None:
        """A copy on disk takes the place of the file in memory, under the same descriptor."""
        self._space, descriptor = space, self._file.fileno()
        with self._writing():
            copy = space.new_file(has_keys=False)
            with (
                open(descriptor, "rb", closefd=False) as source,
                open(copy.fileno(), "wb", closefd=False) as target,
            ):
                shutil.copyfileobj(source, target)
            os.dup2(copy.fileno(), descriptor, inheritable=False)

    def _writing(self) -> AbstractContextManager[None]:
        return self._space.writing(self._bytes) if self._space else nullcontext()
