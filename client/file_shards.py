"""Sharing files out, with a record that lets a shuffle notice ranks that listed different ones."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from typing import TypeVar

from fleetfeed.dataset.io.redaction import redacted

T = TypeVar("T")


class FileShards:
    def __init__(self, rank: int, world_size: int) -> None:
        self._rank, self._world_size = rank, world_size
        self._lists_by_shard: dict[str, str] = {}

    def take(self, files: Sequence[T]) -> list[T]:
        size, spare = divmod(len(files), self._world_size)
        start = self._rank * size + min(self._rank, spare)
        shard = list(files[start : start + size + (self._rank < spare)])
        self._lists_by_shard[_digest(shard)] = f"{len(files)} files (hash {_digest(files)[:8]})"
        return shard

    def describe_list(self, paths: Sequence[str | bytes]) -> str:
        """Describes the list of which these are this rank's shard; empty if there is none."""
        return self._lists_by_shard.get(_digest(paths), "") if paths else ""


def _digest(files: Iterable[object]) -> str:
    names = (file if isinstance(file, (bytes, os.PathLike)) else str(file) for file in files)
    shown = (redacted(os.fsdecode(name)) for name in names)  # As the dataset will name them.
    return hashlib.sha256(b"\0".join(map(os.fsencode, shown))).hexdigest()
