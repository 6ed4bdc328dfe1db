"""The files that a glob or a directory leaves out."""

from fnmatch import fnmatchcase


def is_hidden(name: str) -> bool:
    """As in Hadoop and Spark: _SUCCESS and _temporary are hidden, a partition's _day=1 is not."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def hides(pattern: str, path: str) -> bool:
    """Whether a match is, or lies under, a hidden name that the pattern does not spell out."""
    spelled = [part for part in pattern.split("/") if is_hidden(part)]
    names = filter(is_hidden, path.split("/"))
    return not all(any(fnmatchcase(n, part) for part in spelled) for n in names)
