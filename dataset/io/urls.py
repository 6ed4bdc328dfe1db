"""Object stores, and whatever else fsspec has a file system for."""

import glob
import io
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from fleetfeed.dataset.io.decoding import decompressed
from fleetfeed.dataset.io.file import File, folders_above
from fleetfeed.dataset.io.hidden import hides
from fleetfeed.dataset.io.redaction import redacted
from fleetfeed.dataset.io.retries import Access, Resumed, changed, exactly
from fleetfeed.dataset.io.streams import Ranges, Spooled

T = TypeVar("T")
_Entry = Mapping[str, Any]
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

    def match(self, path: str) -> dict[str, File | None]:
        access = Access(path, self._access.options)

        def attempt() -> dict[str, File | None]:
            system, name = _locate(access)
            system.invalidate_cache()
            if glob.has_magic(name) and not system.exists(name):
                entries = system.glob(name, detail=True).items()
                return dict(self._matched(*each) for each in entries if not hides(name, each[0]))
            if self._is_folder(name, entry := system.info(name)):
                return {name.rstrip("/"): None}
            return {name: _file_at(path, name, entry, access)}

        return access.retried(attempt, redacted(path), None)

    def walk(self, folders: Sequence[str], skips: Callable[[str], bool]) -> dict[str, File]:
        files = {}
        for folder in folders:
            entries = self._retried(partial(self._system.find, folder, detail=True), folder)
            # Some tools mark a folder with an empty object of its name, with or without a slash.
            parents = {parent for name in entries for parent in folders_above(name)}
            for name, entry in entries.items():
                is_marker = name.endswith("/") or (name in parents and not entry.get("size"))
                is_skipped = any(map(skips, name.removeprefix(folder).split("/")))
                if not (is_marker or is_skipped or entry["type"] == "directory"):
                    files[name] = self._file(name, entry)
        return files

    def existing(self, names: Sequence[str]) -> set[str]:
        return {name for name in names if self._retried(partial(self._exists, name), name)}

    def path_of(self, name: str) -> str:
        return redacted(self._url_of(name))

    def _matched(self, name: str, entry: _Entry) -> tuple[str, File | None]:
        if self._is_folder(name, entry):
            return name.rstrip("/"), None
        return name, self._file(name, entry)

    def _exists(self, name: str) -> bool:
        # Not `exists`, which may take a broken connection for a missing file.
        try:
            return bool(self._system.info(name))
        except Exception as error:
            # gcsfs has no type for a refusal.
            if isinstance(error, _NOT_THERE) or str(error).startswith("Forbidden"):
                return False
            raise

    def _is_folder(self, name: str, entry: _Entry) -> bool:
        if entry["type"] == "directory" or name.endswith("/"):
            return True
        if entry.get("size") != 0:
            return False
        # An empty object may only mark the folder of its name.
        with suppress(*_NOT_THERE):
            return any(each.startswith(f"{name}/") for each in self._system.find(name))
        return False

    def _file(self, name: str, entry: _Entry) -> File:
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
    is_gzipped: bool  # By GCS's `Content-Encoding: gzip`. Its size is then that of the gzip data.

    @property
    def has_ranges(self) -> bool:
        return not self.is_gzipped

    @property
    def stamp(self) -> str | None:
        size, _, tag = self.version.partition(" ")
        return f"{size} {tag}" if tag else None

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


def _file_at(url: str, name: str, entry: _Entry, access: Access) -> File:
    path, size, is_gzipped = (
        redacted(url),
        entry.get("size"),
        entry.get("contentEncoding") == "gzip",
    )
    remote = _Object(access, name, path, size, _version_of(entry), is_gzipped)
    return File(path, size, remote=remote, url=url)


def _locate(access: Access) -> tuple[Any, str]:
    """fsspec keeps a file system for each process and thread, so none is held on to here."""

    def connect() -> tuple[Any, str]:
        from fsspec.core import url_to_fs

        system, name = url_to_fs(access.url, **access.options)
        return system, name

    return access.connected(connect)


def _version_of(entry: _Entry) -> str:
    tag = next(
        (entry[key] for key in ("ETag", "etag", "generation", "mtime") if entry.get(key)), ""
    )
    return f"{entry.get('size')} {str(tag).strip(chr(34))}"
