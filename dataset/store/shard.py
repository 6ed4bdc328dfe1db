"""The instances that one trainer holds, and how they are numbered among all trainers'."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Schema


class Source(NamedTuple):
    """A file, or a byte range of one, that a trainer loaded."""

    path: bytes
    start: int
    rows: int


class Key(NamedTuple):
    """The field that routed a shuffle, and how its rows have been merged."""

    name: str
    merge_size: int | None = None


@dataclass(frozen=True)
class Deal:
    """How a global shuffle left all trainers' rows."""

    seed: int
    epoch: int
    rank: int
    world_size: int
    # Of all instances as they were loaded, before any were merged.
    numbers: int
    checksum: int
    key: Key | None
    keyed_sizes: tuple[int, int] | None  # With a key, the rows of the smallest and largest share.
    in_order: bool = True  # Until a local shuffle.


@dataclass(frozen=True)
class Share:
    schema: Schema
    store: _native.Store
    # What this trainer loaded, and the rows in each piece of that as the readers cut it.
    sources: tuple[Source, ...] = ()
    piece_rows: tuple[tuple[int, ...], ...] = ()
    shared_out: str = ""  # Describes all trainers' files, where a share of their bytes was loaded.
    # Names the shuffle across trainers that dealt this share; empty while it is as loaded.
    generation: str = ""
    deal: Deal | None = None  # Of the last global shuffle.
    merge_size: int | None = None  # That with which the rows were merged, if they were.

    @property
    def merged(self) -> bool:
        return self.merge_size is not None

    @property
    def numbers_loaded(self) -> int:
        return sum(source.rows for source in self.sources)

    def piece_starts(self, source_starts: Sequence[int]) -> list[int]:
        """The number of each piece's first row, given that of each source's."""
        if self.generation:
            return [0]
        starts = []
        for start, pieces in zip(source_starts, self.piece_rows, strict=True):
            for rows in pieces:
                starts.append(start)
                start += rows
        return starts

    def shuffled_locally(self, seed: int) -> "Share":
        permutation = _native.Permutation(len(self.store), seed, 0, local=True)
        deal = self.deal and replace(self.deal, in_order=False)
        return replace(self, store=_native.permute(self.store, permutation, None), deal=deal)


def number_sources(sources_by_rank: Sequence[Sequence[Source]]) -> list[list[int]]:
    """The number of each source's first instance: by path, then start, then rank."""
    starts = [[0] * len(sources) for sources in sources_by_rank]
    total = 0
    for _, _, rank, place, rows in sorted(
        (source.path, source.start, rank, place, source.rows)
        for rank, sources in enumerate(sources_by_rank)
        for place, source in enumerate(sources)
    ):
        starts[rank][place] = total
        total += rows
    return starts


def memory_for(tallies: Iterable[tuple[int, int]]) -> int:
    """The bytes of a share made of parts with these numbers of rows and bytes."""
    return sum(size + rows * _native.INDEX_BYTES_PER_ROW for rows, size in tallies)


def draw_seed() -> int:
    return secrets.randbits(53)  # It survives a trip through JSON's doubles.
