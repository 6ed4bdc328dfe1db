"""Where the order of files by their paths' bytes may not be the one that the user has in mind.

Each rank remembers at which numbers its own files begin, through shuffles and selections.
"""

import os
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from fleetfeed.dataset.io.redaction import is_url, redacted

_MOST_DIGITS = 255


class FileStart(NamedTuple):
    part: tuple[int, ...]  # Of each concat. Only the files of one part were sorted together.
    number: int  # Of its first row, or of the next row if it has none.
    path: str
    is_listed_early: bool  # Before a file that sorts before it.


def normal_path(folder: bytes, path: bytes) -> bytes:
    """Links stay as they are, since where a file is stored must not change its place."""
    if not path or is_url(os.fsdecode(path)):
        return path
    return os.path.normpath(os.path.join(folder, path))


def listed_early(folder: str, keys: Iterable[str]) -> frozenset[bytes]:
    """The normal paths that come before their predecessors in this list."""
    paths = (normal_path(os.fsencode(folder), os.fsencode(key)) for key in keys)
    places = sorted((path, place) for place, path in enumerate(paths))
    return frozenset(path for (_, before), (path, place) in pairwise(places) if place < before)


def breaks_among(files: Iterable[FileStart]) -> dict[int, str]:
    """The rising numbers at which the order is in doubt, each with the reason and the cure."""
    found = {}
    for before, file in pairwise(sorted(files, key=_place)):
        if before.part != file.part:
            continue
        if _padded(before.path) > _padded(file.path):
            reason = "against their numbers: pad those with zeros, or"
        elif file.is_listed_early:
            reason = "against the list: sort that if the order is right, or else"
        else:
            continue
        found[file.number] = (
            f"{redacted(before.path)!r} sorts before {redacted(file.path)!r}, {reason} "
            "read the files one by one and ff.concat them in order"
        )
    return found


def _place(file: FileStart) -> tuple[tuple[int, ...], int, bytes]:
    return file.part, file.number, os.fsencode(file.path)


def _padded(path: str) -> bytes:
    return re.sub(rb"\d+", lambda digits: digits[0].zfill(_MOST_DIGITS), os.fsencode(path))
