"""The instances that one trainer holds, and how they are numbered among all trainers'."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Grouping, Settings
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.file_order import FileStart, normal_path
from fleetfeed.dataset.store.load import Source
from fleetfeed.dataset.store.piles import ByPosition
from fleetfeed.dataset.store.rows import MemoryRows, Rows
from fleetfeed.dataset.store.spill import sorted_on_disk

S = TypeVar("S", bound="Shard")


@dataclass(frozen=True)
class FileOrigin:
    """Rows that this trainer read. Each knows only its piece, and its record in the piece."""

    settings: Settings | None  # As they were for the load. None if other trainers read the files.
    sources: tuple[Source, ...] = ()
    shared_files: str = ""  # Describes all trainers' files, if `share_among` divided them.
    id_base: int | None = None  # Of Criteo's ids, where the files had to tell it.
    listed: tuple[str, ...] = field(default=(), repr=False)  # As given. A URL may hold a secret.
    folder: str = ""  # Where relative paths began.
    listed_early: frozenset[bytes] = field(default=frozenset(), repr=False)
    files: tuple[FileStart, ...] = field(default=(), repr=False)  # Once the rows are renumbered.

    def piece_starts(self, source_starts: Sequence[int]) -> list[int]:
        """The number of each piece's first row, given that of each source's."""
        starts = []
        for start, source in zip(source_starts, self.sources, strict=True):
            for rows in source.piece_rows:
                starts.append(start)
                start += rows
        return starts

    def file_starts(self, source_starts: Sequence[int], rank: int) -> tuple[FileStart, ...]:
        if self.files:
            return tuple(
                each._replace(part=(rank, *each.part), number=source_starts[0] + each.number)
                for each in self.files
            )
        paths = (normal_path(os.fsencode(self.folder), each.path) for each in self.sources)
        return tuple(
            FileStart((), number, os.fsdecode(path), path in self.listed_early)
            for source, path, number in zip(self.sources, paths, source_starts, strict=True)
            if path and not source.start
        )

    def renumbered(self, count: int, files: tuple[FileStart, ...] = ()) -> "FileOrigin":
        """Of rows that this trainer numbered from 0. In a fleet, each rank's follow the last's."""
        sources = (Source(b"", 0, (count,)),)
        return replace(self, sources=sources, shared_files="", listed=(), files=files)


@dataclass(frozen=True)
class FleetOrigin:
    """Rows that a shuffle across trainers brought. They know their final numbers."""

    shuffle: str
    numbers: int  # How many instances that shuffle numbered.
    follows_spelling: bool = False  # Paths that are spelt alike would give other numbers.
    files: tuple[FileStart, ...] = field(default=(), repr=False)  # Those that this rank began.
    sources: ClassVar[tuple[Source, ...]] = ()
    folder: ClassVar[str] = ""

    def piece_starts(self, source_starts: Sequence[int]) -> list[int]:
        return [0]

    def file_starts(self, source_starts: Sequence[int], rank: int) -> tuple[FileStart, ...]:
        return self.files


Origin = FileOrigin | FleetOrigin


class Groups(NamedTuple):
    """How a shard's groups were formed, and what was true of their rows before."""

    grouping: Grouping
    member_origin: Origin
    member_numbers: int
    member_checksum: int

    @property
    def checksum(self) -> int:
        """For a saved state. The rows and the grouping decide the groups."""
        return _native.xxh64(
            str(self.grouping).encode(errors="surrogatepass"), self.member_checksum
        )


class Key(NamedTuple):
    """The field that routed a shuffle, and how its rows have been merged."""

    name: str
    merge_size: int | None = None


@dataclass(frozen=True, kw_only=True)
class ShuffleLayout:
    """How a global shuffle divided all trainers' rows."""

    seed: int
    epoch: int
    rank: int
    world_size: int
    # The number and the checksum of all instances as they were loaded, before any were merged.
    numbers: int
    checksum: int
    key: Key | None
    keyed_sizes: tuple[int, int] | None  # With a key, the rows of the smallest and largest shard.
    in_order: bool  # False once a local shuffle has left the global order.
    member_sizes: tuple[int, int] | None = None  # Like `keyed_sizes`, of the rows in the groups.

    @property
    def size(self) -> int:
        """This rank's rows, unless a key decides."""
        return len(range(self.rank, self.numbers, self.world_size))

    def routes_by(self, key_name: str, world_size: int) -> bool:
        return self.key is not None and (self.key.name, self.world_size) == (key_name, world_size)


@dataclass(frozen=True, eq=False)
class Shard:
    """Rows that never change: a load or a shuffle makes a new shard."""

    rows: Rows
    origin: Origin
    merge_size: int | None = None  # The setting that merged the rows, or None.
    groups: Groups | None = None  # If set, each of the rows is a group.

    @property
    def schema(self) -> Schema:
        return self.rows.schema

    @property
    def memory(self) -> int:
        """With the index of the groups' rows, once that has been made."""
        members = self.known_members
        indexed = len(members.rows) if members and self.rows.store is not None else 0
        return self.rows.memory + indexed * _native.INDEX_BYTES_PER_ROW

    @property
    def known_members(self) -> "Shard | None":
        """`ungrouped`, if it has been asked for."""
        return vars(self).get("_members")

    @property
    def ungrouped(self) -> "Shard":
        """The same rows, each as an instance of its own."""
        return self._members if self.groups else self

    @cached_property
    def checksum_in_order(self) -> int:
        """Of this trainer's rows in a pass's order. Saved states hold it, so it never changes."""
        total = place = 0
        for part in self.rows.piles():
            rows = _native.members_of(part) if self.groups else part
            total, place = total + _native.checksum_in_order(rows, place), place + len(rows)
        return total % 2**64

    def has_groups_for(self, grouping: Grouping | None, world_size: int) -> bool:
        """Groups that a trainer formed alone are not whole in a fleet."""
        is_whole = world_size == 1 or isinstance(self.origin, FleetOrigin)
        return self.groups is not None and self.groups.grouping == grouping and is_whole

    def origin_of_renumbered(
        self, call: str, count: int, files: tuple[FileStart, ...] = ()
    ) -> Origin:
        """Of `count` rows made from these: by that call of a fleet, or alone if it has no name."""
        if call:
            return FleetOrigin(call, count, files=files)
        own = self.origin if isinstance(self.origin, FileOrigin) else FileOrigin(None)
        return own.renumbered(count, files)

    def is_partial(self, world_size: int) -> bool:
        """Whether this trainer would shuffle alone rows that a shuffle across trainers brought."""
        return world_size == 1 and isinstance(self.origin, FleetOrigin)

    def shuffled_locally(self: S, seed: int, budget: Budget) -> S:
        count = len(self.rows)
        order = ByPosition(_native.Permutation(count, seed, 0, local=True), None, range(count))
        needed = 0 if self.rows.store is None else count * _native.INDEX_BYTES_PER_ROW
        if (space := budget.space) and needed > budget.for_work().tightest().available:
            return replace(self, rows=sorted_on_disk(self.rows, order, space))
        budget.for_work().require(needed, "the local shuffle")
        return replace(self, rows=self.rows.permuted(order, space))

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _members(self) -> "Shard":
        assert self.groups
        return LoadedShard(self.rows.members(), self.groups.member_origin)


class LoadedShard(Shard):
    """Rows that no global shuffle has ordered."""

    @classmethod
    def empty(cls, settings: Settings) -> "LoadedShard":
        return cls(MemoryRows.empty(settings.schema()), FileOrigin(settings))


@dataclass(frozen=True, kw_only=True, eq=False)
class ShuffledShard(Shard):
    """This trainer's part of a global shuffle. Only it has equal steps and can be resumed."""

    layout: ShuffleLayout

    def shuffled_locally(self, seed: int, budget: Budget) -> "ShuffledShard":
        shuffled = super().shuffled_locally(seed, budget)
        return replace(shuffled, layout=replace(self.layout, in_order=False))

    @cached_property
    def _members(self) -> Shard:
        """They may be read in equal steps too."""
        members, groups = super()._members, self.groups
        if groups is None or self.layout.member_sizes is None:
            return members
        layout = replace(
            self.layout,
            numbers=groups.member_numbers,
            checksum=groups.member_checksum,
            keyed_sizes=self.layout.member_sizes,
            in_order=False,
            member_sizes=None,
        )
        return ShuffledShard(members.rows, members.origin, layout=layout)
