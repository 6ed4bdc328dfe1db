"""Wording that errors share."""

from collections.abc import Iterable
from itertools import groupby


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def printable(text: str) -> str:
    """A path that is not UTF-8 holds lone surrogates, which protobuf refuses."""
    return text.encode(errors="backslashreplace").decode()


def name_ranks(ranks: Iterable[int]) -> str:
    """For example "rank 3" or "ranks 0, 1, 4-9"."""
    ordered = sorted(ranks)
    parts = []
    for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        members = [str(rank) for _, rank in run]
        parts += members if len(members) < 3 else [f"{members[0]}-{members[-1]}"]
    return ("rank " if len(ordered) == 1 else "ranks ") + ", ".join(parts)
