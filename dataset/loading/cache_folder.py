"""The cache's folder. Jobs share it without locks, since entries appear and go in one step."""

import os
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Nothing with another name is ever removed. The underscore hides entries from a listing of input.
_NAME = re.compile(r"_(?P<key>[0-9a-f]{32})-\d+-(\d+|end)\.rows(?P<draft>\.[0-9a-f]{16})?")
_ABANDONED_SECONDS = 24 * 3600


class Stored(NamedTuple):
    used: float
    path: Path
    size: int
    key: str
    is_draft: bool


def entry_path(folder: Path, key: str, start: int, end: int | None) -> Path:
    return folder / f"_{key}-{start}-{'end' if end is None else end}.rows"


def draft_path(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.{secrets.token_hex(8)}")


def stored_in(folder: Path) -> list[Stored]:
    """The least recently used first."""
    found = []
    for path in folder.iterdir():
        if match := _NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):
                status, is_draft = path.stat(), bool(match["draft"])
                found.append(Stored(status.st_mtime, path, status.st_size, match["key"], is_draft))
    return sorted(found)


def evict(folder: Path, limit: int | None) -> int:
    """Also removes what killed jobs left half written. Returns the bytes that remain."""
    stored = stored_in(folder)
    total, long_ago = sum(each.size for each in stored), time.time() - _ABANDONED_SECONDS
    for each in stored:
        if (each.is_draft and each.used < long_ago) or (limit is not None and total > limit):
            with suppress(OSError):  # It may be another user's.
                each.path.unlink(missing_ok=True)
                total -= each.size
    return total


def note_use(path: Path) -> None:
    with suppress(OSError):  # A cache may be read-only.
        os.utime(path)
