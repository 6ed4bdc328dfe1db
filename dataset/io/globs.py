"""Globs. Those of Python and fsspec pass over a folder that they fail to list, and so lose rows."""

import glob
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Protocol

from fleetfeed.dataset.io.hidden import is_hidden


class Lister(Protocol):
    def __call__(self, folder: str, parts: Sequence[str]) -> Mapping[str, bool]:
        """Whether each name in the folder is a folder. Nothing if the folder is not there.

        It may leave out names that the rest of the glob, its `parts`, would not match.
        """


def expand(pattern: str, children: Lister) -> dict[str, bool]:
    """Whether each match is a folder. Only a part that is hidden itself matches hidden names."""
    root = pattern
    parts: list[str] = []
    while glob.has_magic(root):
        root, last = posixpath.split(root)
        parts.insert(0, last)
    matches = _matches(root, [part for part in parts if part], children)
    return {name: is_folder for name, is_folder in matches if is_folder or parts[-1]}


def stem_of(pattern: str) -> str:
    """What all its matches begin with."""
    return re.split(r"[*?\[]", pattern)[0]


def covers(pattern: Sequence[str], name: Sequence[str]) -> bool:
    """Whether the name is a match or lies under one. Both are split at their slashes."""
    if not (pattern and name):
        return not pattern
    if pattern[0] == "**":
        return any(covers(pattern[1:], name[skipped:]) for skipped in range(len(name)))
    return (name[0] == pattern[0] or _fits(name[0], pattern[0])) and covers(pattern[1:], name[1:])


def _matches(folder: str, parts: Sequence[str], children: Lister) -> Iterator[tuple[str, bool]]:
    part, rest = parts[0], parts[1:]
    if rest and not glob.has_magic(part):
        yield from _matches(posixpath.join(folder, part), rest, children)
        return
    listed = children(folder, parts)
    if part == "**" and rest:
        yield from _matches(folder, rest, children)
    elif part == "**" and folder and listed:
        yield folder, True  # It stands for all that is under it.
        return
    for name, is_folder in listed.items():
        if _fits(name, part):
            path = posixpath.join(folder, name)
            if not rest:
                yield path, is_folder
            elif is_folder:
                yield from _matches(path, parts if part == "**" else rest, children)


def _fits(name: str, part: str) -> bool:
    return fnmatchcase(name, part) and (is_hidden(part) or not is_hidden(name))
