"""Paths, globs and directories on this machine."""

import glob
import os
import stat
from collections.abc import Callable, Iterator, Sequence

from fleetfeed.dataset.io.file import File, errors_named
from fleetfeed.dataset.io.hidden import hides
from fleetfeed.dataset.io.local import Version


class DiskStorage:
    """Its names are absolute. A file's path is spelled as the user began it, for the order."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}

    def match(self, path: str) -> dict[str, File | None]:
        paths = [path]
        if glob.has_magic(path) and not os.path.lexists(path):
            paths = [each for each in glob.iglob(path, recursive=True) if not hides(path, each)]
        self._spellings = {os.path.abspath(each): each for each in paths}
        return {name: _file_at(each) for name, each in self._spellings.items()}

    def walk(self, folders: Sequence[str], skips: Callable[[str], bool]) -> dict[str, File]:
        return dict(each for name in folders for each in _walk(name, self.path_of(name), skips))

    def existing(self, names: Sequence[str]) -> set[str]:
        return set(filter(os.path.exists, names))

    def path_of(self, name: str) -> str:
        return self._spellings.get(name, name)


def _file_at(path: str) -> File | None:
    with errors_named(path):
        status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        return File(path, status.st_size, version=Version(status))
    return None if stat.S_ISDIR(status.st_mode) else File(path, None)


def _walk(name: str, path: str, skips: Callable[[str], bool]) -> Iterator[tuple[str, File]]:
    if file := _file_at(path):
        yield name, file
        return
    with errors_named(path):
        children = os.listdir(path)
    for child in children:
        if not skips(child):
            yield from _walk(os.path.join(name, child), os.path.join(path, child), skips)
