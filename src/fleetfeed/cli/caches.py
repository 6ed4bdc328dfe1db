"""`fleetfeed cache`: what a `cache_dir` holds."""

import time
from collections import defaultdict
from pathlib import Path

from fleetfeed.cli.inspection import readable_size
from fleetfeed.common.messages import printable
from fleetfeed.dataset.loading.cache_entry import Damaged, EntryReader
from fleetfeed.dataset.loading.cache_folder import Stored, stored_in
from fleetfeed.errors import DataError


def listing(folder: Path) -> str:
    """A line for each input file and way of reading it, the least recently used first."""
    by_key = defaultdict(list)
    for each in (stored := _stored_in(folder)):
        by_key[each.key].append(each)
    lines = []
    for pieces in sorted(by_key.values(), key=max):
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(max(pieces).used))
        lines.append(f"{used}  {_size_of(pieces):>9}  {_source_of(max(pieces))}")
    return "\n".join([*lines, f"entries: {len(by_key):,} ({_size_of(stored)})"])


def clear(folder: Path) -> str:
    for each in (stored := _stored_in(folder)):
        try:
            each.path.unlink(missing_ok=True)
        except OSError as error:
            raise DataError(f"cannot remove it: {error.strerror}", path=str(each.path)) from None
    return f"removed: {len({each.key for each in stored}):,} ({_size_of(stored)})"


def _stored_in(folder: Path) -> list[Stored]:
    try:
        return stored_in(folder)
    except OSError as error:
        raise DataError(f"cannot list the folder: {error.strerror}", path=str(folder)) from None


def _size_of(stored: list[Stored]) -> str:
    return readable_size(sum(each.size for each in stored))


def _source_of(piece: Stored) -> str:
    if piece.is_draft:
        return f"(unfinished: {piece.path.name})"
    try:
        with piece.path.open("rb") as file:
            return printable(EntryReader(file).label.path)
    except PermissionError:
        return "(another user's)"
    except (OSError, Damaged):
        return f"(unfinished or damaged: {piece.path.name})"
