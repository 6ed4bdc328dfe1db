"""Errors as they cross the wire, and ranks as they appear in them."""

from collections.abc import Iterable
from itertools import groupby

from fleetfeed.errors import FleetError
from fleetfeed.proto.common_pb2 import Fault
from fleetfeed.server.wire.limits import MAX_FAULT_CHARACTERS


def fault(message: str, ranks: Iterable[int]) -> Fault:
    return Fault(message=printable(message)[:MAX_FAULT_CHARACTERS], ranks=ranks)


def fault_of(error: FleetError) -> Fault:
    return fault(str(error), error.ranks)


def error_of(cause: Fault) -> FleetError:
    return FleetError(cause.message, ranks=cause.ranks)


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
