"""A file that a listing found, and what a listing asks of the storage that holds it."""

import io
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from fleetfeed.dataset.io.local import LocalFile, Version
from fleetfeed.dataset.io.pipe import Command, PipeCommand
from fleetfeed.dataset.io.stamps import stamp_of
from fleetfeed.dataset.io.streams import Spooled
from fleetfeed.errors import DataError


class Remote(Protocol):
    """The contents that a URL had when it was listed."""

    @property
    def has_ranges(self) -> bool:
        """Whether a part of them can be read without all that comes before it."""

    def stamp(self) -> str | None:
        """Tells them from the URL's other contents, if the server says enough for that."""

    def open(self, stop: threading.Event) -> io.RawIOBase: ...

    def require_unchanged(self, stop: threading.Event) -> None: ...


@dataclass(frozen=True)
class File:
    path: str  # Fit for messages: a URL's secrets are masked.
    size: int | None  # Where it is known.
    download: Command | None = None
    remote: Remote | None = field(default=None, repr=False)
    version: Version | None = field(default=None, repr=False)  # Of a regular local file.
    # Columns that are not in the file, and have one value in all its rows. None is null.
    partition: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    # The columns of its table, such as user and user.age. One that was added after the file was
    # written is null in it.
    absent: frozenset[str] = frozenset()
    url: str = field(default="", repr=False)  # With its secrets, if it is one.

    @property
    def key(self) -> str:
        """Decides the file's place in the order of instances."""
        return self.url or self.path

    def stamp(self) -> str | None:
        """Changes whenever the contents do. None if nothing tells. It may read the whole file."""
        with errors_named(self.path):
            if self.version:
                return stamp_of(self.path)
            return self.remote.stamp() if self.remote else None

    @property
    def is_local(self) -> bool:
        return not (self.download or self.remote)

    @property
    def seekable(self) -> bool:
        """Whether it can be read in pieces. Any download can seek too, but at the cost of all."""
        return self.size is not None and (self.remote.has_ranges if self.remote else self.is_local)

    def open(self, stop: threading.Event, as_listed: bool = False) -> io.RawIOBase:
        """A local file that is read in pieces is opened `as_listed`, so all see one version."""
        if self.version:
            return LocalFile(self.path, self.version if as_listed else None)
        if self.download:
            return Spooled(partial(PipeCommand, self.download, self.path, None, stop))
        return self.remote.open(stop) if self.remote else io.FileIO(self.path)


class Storage(Protocol):
    """It knows files and folders by names of its own, whose parts lie between slashes."""

    def match(self, path: str) -> Mapping[str, File | None]:
        """What a user's path or glob names, without hidden matches. None is a folder."""

    def walk(
        self, folders: Sequence[str], skips: Callable[[str], bool]
    ) -> Mapping[str, File | None]:
        """All under the folders, but for what has, or lies under, a name that it `skips`."""

    def existing(self, folders: Sequence[str]) -> set[str]:
        """Those that are there, as far as this user may know."""

    def files_starting(self, folders: Sequence[str], stems: tuple[str, ...]) -> Mapping[str, File]:
        """The files right in these folders whose own names begin with one of the stems."""

    def links_along(self, name: str) -> Sequence[tuple[str, str]]:
        """Each link on the way, itself too, with each name that it leads to. The last is real."""

    def name_of(self, path: str) -> str:
        """Of a user's path or glob."""

    def path_of(self, name: str) -> str:
        """For messages."""


def folders_above(name: str) -> Iterator[str]:
    """The innermost first."""
    while name := name.rpartition("/")[0]:
        yield name


@contextmanager
def errors_named(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot read the file: {error.strerror or error}", path=path) from None
