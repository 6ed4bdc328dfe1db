"""Paths, globs and directories on this machine."""

import glob
import os
import stat
from collections.abc import Callable, Iterator, Sequence

from fleetfeed.dataset.io import globs
from fleetfeed.dataset.io.file import File, errors_named
from fleetfeed.dataset.io.local import Version


class DiskStorage:
    """Its names are absolute. A file's path is spelled as the user began it, for the order."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}
        self._links: dict[str, list[tuple[str, str]]] = {"": []}

    def match(self, path: str) -> dict[str, File | None]:
        paths = [path]
        if glob.has_magic(path) and not os.path.lexists(path):
            paths = list(globs.expand(path, lambda folder, parts: _children(folder)))
        self._spellings = {self.name_of(each): each for each in paths}
        return {name: _file_at(each) for name, each in self._spellings.items()}

    def walk(self, folders: Sequence[str], skips: Callable[[str], bool]) -> dict[str, File | None]:
        return dict(each for name in folders for each in _walk(name, self.path_of(name), skips))

    def existing(self, folders: Sequence[str]) -> set[str]:
        return set(filter(os.path.isdir, folders))

    def files_starting(self, folders: Sequence[str], stems: tuple[str, ...]) -> dict[str, File]:
        names = (
            f"{folder}/{name}"
            for folder in folders
            for name in _children(folder or "/")
            if name.startswith(stems)
        )
        return {name: file for name in names if (file := _file_at(name))}

    def links_along(self, name: str) -> list[tuple[str, str]]:
        folder = name.rpartition("/")[0]
        if folder not in self._links:
            self._links[folder] = self.links_along(folder)
        if not os.path.islink(name):
            return self._links[folder]
        # One step at a time, since a table may lie halfway along a chain of links.
        target = self.name_of(os.path.join(os.path.realpath(f"{folder}/"), os.readlink(name)))
        further = [end + target.removeprefix(link) for link, end in self.links_along(target)]
        return self._links[folder] + [(name, each) for each in (target, *further)]

    def name_of(self, path: str) -> str:
        # After a link, .. is the folder above its target.
        before, up, after = f"/{path}/".rpartition("/../")
        return os.path.abspath(f"{os.path.realpath((before + up)[1:])}/{after}" if up else path)

    def path_of(self, name: str) -> str:
        return self._spellings.get(name, name)


def _children(folder: str) -> dict[str, bool]:
    with errors_named(folder):
        try:
            with os.scandir(folder or ".") as entries:
                return {
                    each.name: os.path.isdir(each) if each.is_symlink() else each.is_dir()
                    for each in entries
                }
        except (FileNotFoundError, NotADirectoryError):
            return {}


def _file_at(path: str) -> File | None:
    with errors_named(path):
        status = os.stat(path)
    if stat.S_ISREG(status.st_mode):
        return File(path, status.st_size, version=Version(status))
    return None if stat.S_ISDIR(status.st_mode) else File(path, None)


def _walk(name: str, path: str, skips: Callable[[str], bool]) -> Iterator[tuple[str, File | None]]:
    yield name, (file := _file_at(path))
    if file:
        return
    with errors_named(path):
        children = os.listdir(path)
    for child in children:
        if not skips(child):
            yield from _walk(os.path.join(name, child), os.path.join(path, child), skips)
