"""Giving each rank a near-equal part of the bytes of some files."""

import heapq
from collections.abc import Callable, Sequence

from fleetfeed.dataset.io.pieces import Piece

# A file below this fraction of a rank's bytes stays whole, so that no rank has to look into it.
_SMALL_PART = 1 / 32


def share_of(
    files: Sequence[Piece], rank: int, world_size: int, can_split: Callable[[Piece], bool]
) -> list[Piece]:
    """Every rank computes the same division. The result is in the order of the list."""
    known = [file.size for file in files if file.size is not None]
    typical = max(1, sum(known) // max(1, len(known)))
    sizes = [typical if file.size is None else file.size for file in files]
    small = sum(sizes) / world_size * _SMALL_PART
    splittable = {i for i, file in enumerate(files) if sizes[i] > small and can_split(file)}

    # Whole files go first, the largest first, each to the rank that has least.
    own: dict[int, Piece] = {}
    loads = [(0, each) for each in range(world_size)]
    for index in sorted(set(range(len(files))) - splittable, key=lambda i: (-sizes[i], i)):
        load, taker = loads[0]
        heapq.heapreplace(loads, (load + sizes[index], taker))
        if taker == rank:
            own[index] = files[index]

    # The others are then cut, as one run of bytes, so that the ranks' totals come out equal.
    portions = _portions(sorted(loads), sum(sizes[index] for index in splittable))
    start = sum(portions[each] for each in range(rank))
    end = start + portions[rank]
    for index in sorted(splittable):
        if max(start, 0) < min(end, sizes[index]):
            own[index] = files[index].part(max(start, 0), end)
        start, end = start - sizes[index], end - sizes[index]
    return [own[index] for index in sorted(own)]


def _portions(rising_loads: list[tuple[int, int]], amount: int) -> dict[int, int]:
    """How much each rank gets. The fullest come first, as they may be above the level already."""
    total = amount + sum(load for load, _ in rising_loads)
    portions = {}
    for sharers, (load, rank) in reversed(list(enumerate(rising_loads, 1))):
        portions[rank] = max(0, total // sharers - load)
        total -= load + portions[rank]
    return portions
