"""Sharing files out, with a record that lets a later call notice ranks whose lists differed."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from fleetfeed.dataset.io.redaction import unsigned

T = TypeVar("T")


class FileShards:
    def __init__(self, rank: int, world_size: int) -> None:
        self._rank, self._world_size = rank, world_size
        self._lists_by_shard: dict[str, set[str]] = defaultdict(set)

    def take(self, files: Sequence[T]) -> list[T]:
        size, spare = divmod(len(files), self._world_size)
        start = self._rank * size + min(self._rank, spare)
        shard = list(files[start : start + size + (self._rank < spare)])
        names = _names(files)
        # Each rank may have the files under a mount of its own.
        folder = os.path.commonprefix(names).rpartition("/")[0]  # noqa: RUF071 (URLs too)
        whole = _digest(name.removeprefix(folder).lstrip("/") for name in names)
        for key in _keys_of(shard):
            self._lists_by_shard[key].add(f"{len(files)} files (hash {whole[:8]})")
        return shard

    def describe_list(self, paths: Sequence[str]) -> str:
        """Describes the list of which these are this rank's shard; empty unless there is one."""
        lists = next(filter(None, map(self._lists_by_shard.get, _keys_of(paths))), set())
        return min(lists) if len(lists) == 1 else ""


def _keys_of(shard: Iterable[object]) -> tuple[str, str]:
    """A program may reorder its shard, or join the names from `os.listdir` to their folder."""
    names = _names(shard)
    return _digest(["paths", *sorted(names)]), _digest(sorted(map(os.path.basename, names)))


def _names(files: Iterable[object]) -> list[str]:
    names = (file if isinstance(file, (bytes, os.PathLike)) else str(file) for file in files)
    return [unsigned(os.fsdecode(name)) for name in names]


def _digest(names: Iterable[str]) -> str:
    return hashlib.sha256(b"\0".join(map(os.fsencode, names))).hexdigest()
