"""The cache as one load or pass sees it: which entry a piece has, and the room for new ones."""

import functools
import hashlib
import os
import threading
import warnings
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from fleetfeed import _native
from fleetfeed.common.frames import caller_level
from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.loading import cache_folder
from fleetfeed.dataset.loading.cache_entry import Label
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError

# Evicting more than is needed spares a look at the whole folder after every entry.
_KEPT_SHARE = 0.9


class Cache:
    def __init__(self, settings: Settings, schema: Schema, findings: Findings) -> None:
        self._folder, self.limit = Path(settings.cache_dir or ""), settings.cache_limit
        self._findings = findings
        # Two runs of a command may differ, so damage must be found before any row is used.
        self.schema_to_check = schema if settings.pipes else None
        # Only its owner can read an entry, so each user of a folder has their own.
        self._reading = ascii(
            [os.geteuid(), settings.cache_key, settings.binary, schema.descriptions]
        )
        self._bytes: int | None = None  # In the folder, as far as this process knows.
        self._lock = threading.Lock()
        self._stamps: dict[str, str | None] = {}
        self._stamp_locks: dict[str, threading.Lock] = {}

    @classmethod
    def of(cls, settings: Settings, schema: Schema, findings: Findings) -> "Cache | None":
        if settings.cache_dir is None:
            if settings.cache_limit or settings.cache_tag:
                message = "cache_limit and cache_tag have no effect without cache_dir"
                warnings.warn(message, RuntimeWarning, stacklevel=caller_level())
            return None
        if settings.pipes and not settings.cache_tag:
            raise ConfigError(
                "the cache cannot see a pipe_command's script change: set cache_tag, such as "
                '"v1", and change it whenever the script does'
            )
        try:
            os.makedirs(settings.cache_dir, exist_ok=True)
        except OSError as error:
            message = f"cache_dir={settings.cache_dir!r} cannot be a folder: {error.strerror}"
            raise ConfigError(message) from None
        return cls(settings, schema, findings)

    def entry_of(self, piece: Piece) -> tuple[Path, Label] | None:
        """Where its entry belongs, and the label that this must have. None if it can have none."""
        file = piece.file
        if file.version and not file.version.is_at(file.path):
            return None  # It has changed since it was listed, perhaps after its stamp was taken.
        if (stamp := self._stamp_of(file)) is None:
            if not file.is_local:
                message = f"{file.path} is not cached, as its storage would not tell of a change"
                self._findings.warn_once("no stamp", message)
            return None
        name = os.path.abspath(file.path) if file.is_local else file.key
        facts = ascii([name, sorted(file.partition.items()), sorted(file.absent), self._reading])
        key = hashlib.sha256(facts.encode()).hexdigest()[:32]
        path = cache_folder.entry_path(self._folder, key, piece.start, piece.end)
        return path, Label(_build(), path.name, stamp, name if file.is_local else file.path)

    def note_added(self, size: int) -> None:
        if self.limit is None:
            return
        with self._lock:
            if self._bytes is None:
                self._bytes = sum(each.size for each in cache_folder.stored_in(self._folder))
            else:
                self._bytes += size
            if self._bytes > self.limit:
                goal = max(size, int(self.limit * _KEPT_SHARE))
                self._bytes = cache_folder.evict(self._folder, goal)

    def trim(self) -> None:
        """Other jobs may have added entries meanwhile, or the limit may be new."""
        with suppress(OSError):
            cache_folder.evict(self._folder, self.limit)

    def _stamp_of(self, file: File) -> str | None:
        """Once for all its pieces, and before any is parsed."""
        with self._stamp_locks.setdefault(file.key, threading.Lock()):
            if file.key not in self._stamps:
                self._stamps[file.key] = file.stamp()
            return self._stamps[file.key]


@functools.cache
def _build() -> str:
    """Names the code that turns files into rows. A correction there must not be served stale."""
    dataset = Path(__file__).parents[1]
    folders = [dataset / name for name in ("schema", "io", "formats", "loading")]
    sources = sorted(path for folder in folders for path in folder.glob("*.py"))
    checksum = 0
    for path in Path(_native.__file__), *sources:
        checksum = _native.xxh64(path.read_bytes(), checksum)
    with suppress(metadata.PackageNotFoundError):
        checksum = _native.xxh64(metadata.version("pyarrow").encode(), checksum)
    return f"{checksum:016x}"
