"""The counts of one slot's ids, which may be more than memory holds.

A table that may not grow is written to disk, in sections by its hash, and starts afresh. Each id is
always in the same section, so the sections can then be added up one at a time.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.ledger import Ledger
from fleetfeed.dataset.features.overflow import LABELS_PER_USER, Overflow

Entries = tuple[NDArray[np.int64], NDArray[np.int64]]  # Distinct ids, and their counts.

_TABLE_BYTES_PER_SECTION = 48 << 10  # Its blocks are then large enough for a disk.
_TABLE_BYTES_AT_ONCE = 512 << 10
_MOST_BYTES_PER_EXPECTED_ID = 32


class Tally:
    """One thread at a time may use it. Whoever adds to `table` must pass `make_room`."""

    def __init__(self, ledger: Ledger, overflow: Overflow, expected_ids: int = 0) -> None:
        self.table = _native.IdTable(expected_ids)
        self._ledger, self._overflow, self._label = ledger, overflow, overflow.first_label()
        self._sections = 0  # Until it spills.
        self._sketch = _Sketch()
        ledger.take(self.table.memory, anyway=True)

    def make_room(self, table: _native.IdTable) -> None:
        ledger, old = self._ledger, table.memory
        if ledger.take(2 * old, anyway=2 * old <= ledger.least_each):
            table.grow()
            ledger.give_back(old)
        else:
            self._set_aside()
            table.clear()

    def spill(self) -> None:
        """Frees its memory, once all has been counted."""
        self._set_aside()
        self.release()

    def release(self) -> None:
        self._ledger.give_back(self.table.memory)
        self.table = _native.IdTable(0)

    def entries(self, min_count: int, room: int) -> Iterator[Entries]:
        """All that occur so often, a few at a time. If it has spilled, that takes `room` bytes."""
        if not self._sections:
            yield from _entries_of(self.table, min_count)
        expected = 0
        for label in range(self._label, self._label + self._sections):
            inner = self._overflow.for_section()
            section, blocks = Tally(Ledger(room), inner, expected), self._overflow.blocks(label)
            with self._overflow.reading() as file:
                _native.add_spilled_counts(file, blocks, section.table, section.make_room)
            expected = min(len(section.table), room // 2 // _MOST_BYTES_PER_EXPECTED_ID)
            if inner.is_used:
                section.spill()
            inner.finish()
            yield from section.entries(min_count, room)
            section.release()

    def memory_needed(self) -> int:
        """To keep all its counts, as far as a count without a disk can tell."""
        return _native.IdTable.memory_for(self._most_ids(), self.table.is_wide)

    def _most_ids(self) -> int:
        self._sketch.add(self.table)
        return self._sketch.most_ids()

    def _set_aside(self) -> None:
        if not self._overflow.space:
            self._sketch.add(self.table)
        self._write()

    def _write(self) -> None:
        size = len(self.table) * (16 if self.table.is_wide else 8)
        sections = min(2 + self.table.memory // _TABLE_BYTES_PER_SECTION, LABELS_PER_USER)
        self._sections = self._sections or sections
        self._overflow.add(
            size, lambda file: _native.spill_counts(self.table, file, self._label, self._sections)
        )


def memory_needed(tallies: Sequence[Tally], threads: int) -> int:
    """Each thread may be growing a table, which for that moment takes half as much again."""
    sizes = sorted((each.memory_needed() for each in tallies), reverse=True)
    return sum(sizes) + sum(sizes[:threads]) // 2


class _Sketch:
    """Estimates a number of distinct ids from the least of their hashes."""

    _KEPT = 4096
    _MARGIN = 1.07  # Over four times the deviation of an estimate.

    def __init__(self) -> None:
        self._least = np.empty(0, np.uint64)

    def add(self, table: _native.IdTable) -> None:
        for ids, _ in _entries_of(table, 1):
            hashes = ids.view(np.uint64)
            for factor in 0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53:
                hashes = (hashes ^ hashes >> np.uint64(33)) * np.uint64(factor)
            if len(self._least) == self._KEPT:
                hashes = hashes[hashes < self._least[-1]]
            hashes = np.sort(np.append(self._least, hashes))
            self._least = np.append(hashes[:1], hashes[1:][np.diff(hashes) > 0][: self._KEPT - 1])

    def most_ids(self) -> int:
        if len(self._least) < self._KEPT:
            return len(self._least)
        return int(self._MARGIN * self._KEPT * 2**64 / int(self._least[-1]))


def _entries_of(table: _native.IdTable, min_count: int) -> Iterator[Entries]:
    sections = 1 + table.memory // _TABLE_BYTES_AT_ONCE
    return (table.entries(min_count, section, sections) for section in range(sections))
