"""Hive's layout, in which a folder such as day=5 holds a column's value for the files under it."""

from datetime import date, time
from decimal import Decimal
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


def cell_of(value: object) -> str | None:
    """The text that is read as this value of a typed column would be."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (int, float, Decimal)):
        if Decimal(value).is_finite() and value == int(value):
            return str(int(value))
        return f"{value:f}".rstrip("0") if isinstance(value, Decimal) else repr(value)
    return str(value)
