"""The log of Spark's streaming sink. A file that it omits is of a failed or running batch."""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

from fleetfeed.dataset.io.file import File, Storage
from fleetfeed.dataset.io.hidden import is_hidden
from fleetfeed.dataset.io.table import Table, contents_of
from fleetfeed.errors import DataError

LOG = "_spark_metadata"
_BATCH = re.compile(rf".*/{LOG}/(\d+)(\.compact)?")
_PARTITION_AND_NAME = re.compile(r"(?<=/)([^/]*=[^/]*/)*[^/]*$")


def read_spark_log(root: str, storage: Storage) -> Table:
    batches, first = {}, 0
    for name, file in sorted(storage.walk([f"{root}/{LOG}"], is_hidden).items()):
        if file and (found := _BATCH.fullmatch(name)):
            batches[int(found[1])] = file
            if found[2]:  # It repeats all the batches before it.
                first = max(first, int(found[1]))
    aliases = [root, *(end + root.removeprefix(link) for link, end in storage.links_along(root))]
    live: set[str] = set()
    for number in range(first, max(batches, default=-1) + 1):
        if number not in batches:
            raise DataError(
                f"Spark's streaming log lacks batch {number}, so it cannot tell which files were "
                "committed; restore it, or name the files to read",
                path=storage.path_of(f"{root}/{LOG}"),
            )
        for path, is_added in _entries_in(batches[number]):
            (live.add if is_added else live.discard)(f"{root}/{_inside(path, aliases)}")
    return Table("Spark stream", {name: {} for name in live})


def _entries_in(batch: File) -> Iterator[tuple[str, bool]]:
    try:
        version, *lines = contents_of(batch).decode().splitlines()
        if version != "v1":
            raise ValueError(f"it begins with {version!r:.40}, not 'v1'")
        for entry in map(json.loads, lines):
            yield unquote(entry["path"]), entry["action"] == "add"
    except (ValueError, LookupError, TypeError) as error:
        problem = f"this batch of Spark's streaming log is damaged ({error})"
        raise DataError(
            f"{problem}; restore it, or name the files to read", path=batch.path
        ) from None


def _inside(path: str, roots: list[str]) -> str:
    """The log has the writer's whole paths, and the folder may be mounted or moved elsewhere."""
    found = _PARTITION_AND_NAME.search(path)
    parts = (found[0] if found else path).split("/")
    # The folder's own name may look like a partition too.
    for shared in range(len(parts) - 1, 0, -1):
        if any(root.split("/")[-shared:] == parts[:shared] for root in roots):
            return "/".join(parts[shared:])
    return "/".join(parts)
