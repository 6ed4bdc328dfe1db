"""What earlier splits by a key left of its hashes, which is what the next such split divides.

Cutting all hashes again would give a part other shares than those asked for. A new hash for each
split would send a user another way once the parts are joined with new rows.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

_HASHES = 2**64
_ALL = ((0, _HASHES),)
# Each has a first hash and the one after its last. They rise.
_Ranges = tuple[tuple[int, int], ...]
KeyRanges = Mapping[tuple[str, int], _Ranges]  # By slot and seed. What is absent has all hashes.


def divided(
    known: KeyRanges, slot: str, seed: int, ends: Sequence[float]
) -> tuple[list[int], list[KeyRanges]]:
    """The hashes at which the parts after the first begin, and each part's ranges."""
    ranges = known.get((slot, seed), _ALL)
    size = sum(end - first for first, end in ranges)
    cuts = [_hash_at(ranges, round(end * size)) for end in ends[:-1]]
    parts = (_within(ranges, *bounds) for bounds in pairwise([0, *cuts, _HASHES]))
    return cuts, [{**known, (slot, seed): part} for part in parts]


def united(sources: Sequence[KeyRanges]) -> KeyRanges:
    keys = [key for key in sources[0] if all(key in each for each in sources)]
    merged = {key: _merged([each for source in sources for each in source[key]]) for key in keys}
    return {key: ranges for key, ranges in merged.items() if ranges != _ALL}


def _hash_at(ranges: _Ranges, place: int) -> int:
    for first, end in ranges:
        if place < end - first:
            return first + place
        place -= end - first
    return _HASHES - 1


def _within(ranges: _Ranges, least: int, bound: int) -> _Ranges:
    clipped = ((max(first, least), min(end, bound)) for first, end in ranges)
    return tuple((first, end) for first, end in clipped if first < end)


def _merged(ranges: list[tuple[int, int]]) -> _Ranges:
    merged: list[tuple[int, int]] = []
    for first, end in sorted(ranges):
        if merged and first <= merged[-1][1]:
            first, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((first, end))
    return tuple(merged)
