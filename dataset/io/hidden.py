"""The files that a glob or a directory leaves out."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

# What a file's name ends in until it is whole: under hadoop, Flume and Impala, Flink, gsutil,
# WinSCP, Chrome and rclone.
_UNFINISHED = re.compile(
    r"\.(_COPYING_|tmp|copying|inprogress|gstmp|filepart|crdownload|\w{8}\.partial)$"
)


def is_hidden(name: str) -> bool:
    """As in Hadoop and Spark: _SUCCESS and _temporary are hidden, a partition's _day=1 is not."""
    is_marker = name.endswith("_$folder$")  # EMR's stand-in for a folder on S3.
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or is_marker


def is_unfinished(path: str) -> bool:
    return bool(_UNFINISHED.search(path))


def hides(pattern: str, path: str) -> bool:
    """Whether a match is, or lies under, a hidden name that the pattern does not spell out."""
    spelled = [part for part in pattern.split("/") if is_hidden(part)]
    names = filter(is_hidden, path.split("/"))
    return not all(any(fnmatchcase(n, part) for part in spelled) for n in names)


def folders_showing(name: str) -> Iterator[str]:
    """Those above it whose listing has it: not a table, say, for what is in its _change_data."""
    while True:
        name, _, last = name.rpartition("/")
        if not name or is_hidden(last):
            return
        yield name
