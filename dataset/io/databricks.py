"""Databricks' markers, which say of each write into a folder whether it was committed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.table import contents_of
from fleetfeed.errors import DataError

MARKERS = ("_started_", "_committed_")
_MARKER = re.compile(r"_(started|committed)_((?:vacuum)?-?\d+)")
_WRITE = re.compile(r"-tid-(-?\d+)-")


def uncommitted(names: Iterable[str], markers: Mapping[str, File]) -> set[str]:
    """The files of failed or running writes and tasks, and those that a later write replaced.

    A write without markers counts, since VACUUM removes those of old commits.
    """
    writes, added, removed = defaultdict(set), set(), set()
    for marker, file in markers.items():
        folder, _, last = marker.rpartition("/")
        if found := _MARKER.fullmatch(last):
            writes[folder].add(found[2])
            if found[1] == "committed":
                new, old = _changes_in(file)
                added |= {f"{folder}/{each}" for each in new}
                removed |= {f"{folder}/{each}" for each in old}

    def is_marked(name: str) -> bool:
        folder, _, last = name.rpartition("/")
        return bool((write := _WRITE.search(last)) and write[1] in writes[folder])

    return {name for name in names if name in removed or (name not in added and is_marked(name))}


def _changes_in(marker: File) -> tuple[list[str], list[str]]:
    try:
        changes = json.loads(contents_of(marker))
        return list(changes["added"]), list(changes["removed"])
    except (ValueError, LookupError, TypeError):
        raise DataError(
            "this commit marker of Databricks is damaged or still being written, so it cannot tell "
            "which files count; try again, or name the files to read",
            path=marker.path,
        ) from None
