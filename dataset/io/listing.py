"""Paths, globs, directories and URLs, resolved to a list of files."""

import glob
import io
import os
import re
import stat
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from fleetfeed.dataset.io.hadoop import download_command
from fleetfeed.dataset.io.hidden import hides, is_hidden
from fleetfeed.dataset.io.hive import partition_of
from fleetfeed.dataset.io.local import LocalFile, Version
from fleetfeed.dataset.io.pipe import Command, PipeCommand
from fleetfeed.dataset.io.urls import Remote, find_remote
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


@dataclass(frozen=True)
class File:
    path: str
    size: int | None  # Where it is known.
    download: Command | None = None
    remote: Remote | None = field(default=None, repr=False)
    version: Version | None = field(default=None, repr=False)  # Of a regular local file.
    # Columns that are not in the file, and have one value in all its rows. None is null.
    partition: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    # The columns of its table. One that was added after the file was written is null in it.
    absent: frozenset[str] = frozenset()

    @property
    def is_local(self) -> bool:
        return not (self.download or self.remote)

    @property
    def seekable(self) -> bool:
        return self.size is not None and not (self.remote and self.remote.is_web)

    def open(self, stop: threading.Event, as_listed: bool = False) -> io.RawIOBase:
        """A local file that is read in pieces is opened `as_listed`, so all see one version."""
        if self.version:
            return LocalFile(self.path, self.version if as_listed else None)
        if self.download:
            return PipeCommand(self.download, self.path, None, stop)
        return self.remote.open(self.path, self.size, stop) if self.remote else io.FileIO(self.path)


def find_files(paths: Iterable[str], settings: Settings) -> list[File]:
    """In the order given, with the files of each glob or directory sorted by their paths' bytes."""
    files: list[File] = []
    for path in paths:
        with errors_named(path):
            found = sorted(_find(path, settings), key=lambda file: os.fsencode(file.path))
        if not found:
            raise DataError("no file is there, but for hidden ones and markers", path=path)
        files += [replace(file, partition=partition_of(file.path)) for file in found]
    return files


@contextmanager
def errors_named(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot read the file: {error.strerror or error}", path=path) from None


def _find(path: str, settings: Settings) -> Iterable[File]:
    if download := download_command(path, settings):
        return [File(path, None, download)]
    if _URL.match(path):
        found = find_remote(path, settings.storage_options)
        return [File(url, size, remote=remote) for url, size, remote in found]
    if os.path.lexists(path) or not glob.has_magic(path):
        return _walk(path)
    matches = (match for match in glob.iglob(path, recursive=True) if not hides(path, match))
    # With **, a directory and the files in it both match.
    return {file.path: file for match in matches for file in _walk(match)}.values()


def _walk(path: str) -> Iterator[File]:
    with errors_named(path):
        status = os.stat(path)
        names = os.listdir(path) if stat.S_ISDIR(status.st_mode) else None
    if stat.S_ISREG(status.st_mode):
        yield File(path, status.st_size, version=Version(status))
    elif names is None:
        yield File(path, None)
    for name in names or ():
        if not is_hidden(name):
            yield from _walk(os.path.join(path, name))
