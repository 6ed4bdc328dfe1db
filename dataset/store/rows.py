"""Reading a shard's rows, whether they are in memory or on disk."""

from collections.abc import Callable, Iterator

from fleetfeed import _native
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.store.spill import (
    WORKING_BYTES_PER_ROW,
    MemberSpill,
    PileReader,
    Spill,
    working_bytes,
)

Rows = _native.Store | Spill
RunReader = Callable[[int, int], list[Run]]  # Takes a first row, and the row after the last.


def run_reader(rows: Rows) -> RunReader:
    """For one pass, which goes forward."""
    if isinstance(rows, Spill):
        return PileReader(rows).runs
    return lambda first, end: [(rows, first, end)]


def in_parts(rows: Rows) -> Iterator[_native.Store]:
    """In their order, and in as few parts as memory allows."""
    return rows.piles() if isinstance(rows, Spill) else iter([rows])


def slices(rows: Rows, room: int, in_order: bool = True) -> Iterator[_native.Store]:
    """In parts that can each be worked on in `room` bytes, unless one row is larger."""
    parts = rows.slices(room) if isinstance(rows, Spill) and not in_order else in_parts(rows)
    for part in parts:
        if working_bytes(len(part), part.bytes) <= room:
            yield part
            continue
        first = 0
        while first < len(part):
            yield (piece := part.slice(first, room, WORKING_BYTES_PER_ROW))
            first += len(piece)


def members_of(groups: Rows) -> Rows:
    return MemberSpill(groups) if isinstance(groups, Spill) else _native.members_of(groups)


def disk_of(rows: Rows) -> int:
    return rows.disk if isinstance(rows, Spill) else 0
