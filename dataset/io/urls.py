"""Object stores, and whatever else fsspec has a file system for."""

import glob
import io
import posixpath
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, TypeVar

from fleetfeed.dataset.io import globs
from fleetfeed.dataset.io.decoding import decompressed
from fleetfeed.dataset.io.disk import DiskStorage
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.redaction import redacted
from fleetfeed.dataset.io.retries import Access, Resumed, changed, exactly
from fleetfeed.dataset.io.stamps import stamp_of
from fleetfeed.dataset.io.streams import Ranges, Spooled
from fleetfeed.dataset.io.url_folders import Entry, Folder, Folders, protocols_of

T = TypeVar("T")
_TAGS = ("ETag", "etag", "generation")
# The last two are for names above a file system's root, such as a hub's list of users.
_NOT_THERE = FileNotFoundError, NotADirectoryError, PermissionError, NotImplementedError, ValueError


def server_of(url: str) -> tuple[str, ...]:
    """URLs that agree in this lie in one storage. After :: comes the URL of an archive."""
    return *url.split("/")[:3], url.partition("::")[2]


class UrlStorage:
    """Its names are those of the file system, such as bucket/key."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._access = Access(url, options)
        self._system, _ = self._access.retried(partial(_locate, self._access), redacted(url), None)
        self._folders = Folders(self._system)
        self._disk = DiskStorage() if "file" in protocols_of(self._system) else None

    def match(self, path: str) -> dict[str, File | None]:
        access = Access(path, self._access.options)
        self._folders = Folders(self._system)
        entries: dict[str, Entry] = {}

        def children(folder: str, parts: Sequence[str]) -> dict[str, bool]:
            # A stem also lists what lies under it, all of which only the last part will need.
            stem = globs.stem_of(parts[0]) if len(parts) == 1 else ""
            listed = self._listed(folder, stem, deep=parts[0] == "**")
            entries.update((posixpath.join(folder, k), v) for k, v in listed.files.items())
            return dict.fromkeys(listed.files, False) | dict.fromkeys(listed.folders, True)

        def attempt() -> dict[str, File | None]:
            system, name = _locate(access)
            if glob.has_magic(name) and not system.exists(name):
                matches = globs.expand(name + "/" * path.endswith("/"), children).items()
                return {
                    k: None if is_folder else self._file(k, entries[k]) for k, is_folder in matches
                }
            try:
                entry = system.info(name)
            except FileNotFoundError:
                if not self._exists(name.rstrip("/")):
                    raise
                return {name.rstrip("/"): None}
            # An empty object may only mark the folder of its name.
            is_marker = name.endswith("/") or (entry.get("size") == 0 and self._exists(name))
            if is_marker or entry["type"] == "directory":
                return {name.rstrip("/"): None}
            return {name: _file_at(path, name, entry, access)}

        return access.retried(attempt, redacted(path), None)

    def walk(self, folders: Sequence[str], skips: Callable[[str], bool]) -> dict[str, File | None]:
        found: dict[str, File | None] = {}
        for folder in folders:
            listed = self._listed(folder, deep=True)
            inner = [self._join(folder, each) for each in sorted(listed.folders) if not skips(each)]
            found |= dict.fromkeys(inner) | self.walk(inner, skips)
            found |= self._files_in(folder, listed, lambda name: not skips(name))
        return found

    def existing(self, folders: Sequence[str]) -> set[str]:
        return {name for name in folders if self._retried(partial(self._exists, name), name)}

    def files_starting(self, folders: Sequence[str], stems: tuple[str, ...]) -> dict[str, File]:
        found: dict[str, File] = {}
        for folder, stem in product(folders, stems):
            listed = self._listed(folder, stem)
            found |= self._files_in(folder, listed, lambda name: name.startswith(stems))
        return found

    def links_along(self, name: str) -> list[tuple[str, str]]:
        return self._disk.links_along(name) if self._disk else []

    def name_of(self, path: str) -> str:
        access = Access(path, self._access.options)
        return access.retried(partial(_locate, access), redacted(path), None)[1].rstrip("/")

    def path_of(self, name: str) -> str:
        return redacted(self._url_of(name))

    def _listed(self, folder: str, stem: str = "", deep: bool = False) -> Folder:
        return self._retried(partial(self._folders.listed, folder, stem, deep), folder)

    def _files_in(
        self, folder: str, listed: Folder, keeps: Callable[[str], bool]
    ) -> dict[str, File]:
        entries = ((self._join(folder, k), v) for k, v in listed.files.items() if keeps(k))
        return {name: self._file(name, entry) for name, entry in entries}

    def _join(self, folder: str, last: str) -> str:
        return f"{folder}/{last}" if folder else self._system.root_marker + last

    def _exists(self, folder: str) -> bool:
        try:
            return self._folders.is_folder(folder)
        except Exception as error:
            # gcsfs has no type for a refusal.
            if isinstance(error, _NOT_THERE) or str(error).startswith("Forbidden"):
                return False
            raise

    def _file(self, name: str, entry: Entry) -> File:
        return _file_at(self._url_of(name), name, entry, self._access)

    def _url_of(self, name: str) -> str:
        """A file system's names leave out its host, and the archive that it lies in."""
        scheme, _, host, archive = server_of(self._access.url)
        url: str = self._system.unstrip_protocol(name)
        if (known := self._system.storage_options.get("host")) and known in host.lower():
            url = f"{scheme}//{host}/{name.lstrip('/')}"
        return f"{url}::{archive}" if "://" in archive else url

    def _retried(self, attempt: Callable[[], T], name: str) -> T:
        return self._access.retried(attempt, self.path_of(name), None)


@dataclass(frozen=True)
class _Object:
    access: Access
    name: str
    path: str
    size: int | None
    version: str
    is_tagged: bool  # Whether the version stands for the contents, and not just for a date.
    is_gzipped: bool  # By GCS's `Content-Encoding: gzip`. Its size is then that of the gzip data.

    @property
    def has_ranges(self) -> bool:
        return not self.is_gzipped

    def stamp(self) -> str | None:
        # What an archive or a cache says of a file outlasts a change of what is behind it.
        if "::" in self.access.url:
            return None
        if "file" in protocols_of(_locate(self.access)[0]):
            return stamp_of(self.name)
        return self.version if self.is_tagged else None

    def open(self, stop: threading.Event) -> io.RawIOBase:
        if self.size is None:
            return Spooled(partial(Resumed, self._download, None, self.access, self.path, stop))

        def fetch(start: int, end: int) -> bytes:
            return self.access.retried(partial(self._read_range, start, end), self.path, stop)

        stored = partial(Ranges, fetch, self.size)
        return Spooled(lambda: decompressed(stored(), self.path)) if self.is_gzipped else stored()

    def require_unchanged(self, stop: threading.Event) -> None:
        """Its blocks came by separate requests, which a new upload could have come between."""
        if self.access.retried(self._version_now, self.path, stop) != self.version:
            raise changed(self.path)

    def _version_now(self) -> str:
        system, _ = _locate(self.access)
        system.invalidate_cache()
        return _version_of(system.info(self.name))

    def _download(self) -> Any:
        return _locate(self.access)[0].open(self.name, block_size=0)

    def _read_range(self, start: int, end: int) -> bytes:
        options = dict(self.access.options)
        if self.is_gzipped:
            # GCS sends the stored bytes, and gcsfs would try to unzip each range of them by itself.
            session = options.get("session_kwargs") or {}
            options["session_kwargs"] = {**session, "auto_decompress": False}
        system, _ = _locate(Access(self.access.url, options))
        return exactly(end - start, system.cat_file(self.name, start=start, end=end), self.path)


def _file_at(url: str, name: str, entry: Entry, access: Access) -> File:
    path, size = redacted(url), entry.get("size")
    is_tagged, is_gzipped = any(map(entry.get, _TAGS)), entry.get("contentEncoding") == "gzip"
    remote = _Object(access, name, path, size, _version_of(entry), is_tagged, is_gzipped)
    return File(path, size, remote=remote, url=url)


def _locate(access: Access) -> tuple[Any, str]:
    """fsspec keeps a file system for each process and thread, so none is held on to here."""

    def connect() -> tuple[Any, str]:
        from fsspec.core import url_to_fs

        system, name = url_to_fs(access.url, **access.options)
        return system, name

    return access.connected(connect)


def _version_of(entry: Entry) -> str:
    tag = next(filter(None, map(entry.get, (*_TAGS, "CRC", "mtime"))), "")
    return f"{entry.get('size')} {str(tag).strip(chr(34))}"
