"""A file that two globs or a link find is read once. An entry that is given twice stays twice."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fleetfeed.dataset.io.file import File, errors_named


class Listed(NamedTuple):
    entry: str  # The path, glob, directory or URL that the user gave.
    file: File

    @property
    def way(self) -> tuple[str, str]:
        """How the file was reached, whatever the spelling."""
        if self.file.version is None:
            return self.entry, self.file.key
        return os.path.abspath(self.entry), os.path.abspath(self.file.path)


def without_repeats(listed: Sequence[Listed]) -> list[File]:
    places_by_file: dict[object, list[int]] = defaultdict(list)
    for place, each in enumerate(listed):
        places_by_file[_identity(each.file)].append(place)
    repeats = set()
    for places in places_by_file.values():
        if len(places) > 1:
            ways = _ways_to_keep([listed[place] for place in places])
            repeats |= {place for place in places if listed[place].way not in ways}
    return [each.file for place, each in enumerate(listed) if place not in repeats]


def _ways_to_keep(finds: list[Listed]) -> set[tuple[str, str]]:
    """One, but a file under two partitions' folders stands for other rows in each."""
    ways: dict[str, tuple[str, str]] = {}
    for each in sorted([each for each in finds if each.file.partition] or finds, key=_preference):
        ways.setdefault(ascii(sorted(each.file.partition.items())), each.way)
    return set(ways.values())


def _preference(found: Listed) -> tuple[object, ...]:
    """The file's own name comes before a link's, which may be moved and would change the order."""
    entry, path = found.way
    is_linked = found.file.version is not None and os.path.realpath(path) != path
    return is_linked, entry != path, path, entry


def _identity(file: File) -> object:
    if file.version is None:
        return file.key
    with errors_named(file.path):
        status = os.stat(file.path)
    # Some file systems give all files one inode, so that is trusted only for hard links.
    return file.version.times if status.st_nlink > 1 else os.path.realpath(file.path)
