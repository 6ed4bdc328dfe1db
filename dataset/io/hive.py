"""Hive's layout, in which a folder such as day=5 holds a column's value for the files under it."""

from urllib.parse import unquote, urlsplit

from fleetfeed.dataset.io.redaction import is_web

Partition = dict[str, str | None]
_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_of(path: str) -> Partition:
    """Of two folders for one column, the innermost counts."""
    folders = path.split("/")[:-1]
    if is_web(path):
        # The web's own escapes lie on top of Hive's.
        folders = [unquote(folder) for folder in urlsplit(path).path.split("/")[:-1]]
    pairs = (folder.partition("=") for folder in folders)
    return {
        unquote(name): None if value == _NULL else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }
