"""Errors as they cross the wire."""

from collections.abc import Iterable

from fleetfeed.common.messages import printable
from fleetfeed.errors import FleetError
from fleetfeed.proto.common_pb2 import Fault
from fleetfeed.server.wire.limits import MAX_FAULT_CHARACTERS


def fault(message: str, ranks: Iterable[int]) -> Fault:
    return Fault(message=printable(message)[:MAX_FAULT_CHARACTERS], ranks=ranks)


def error_of(cause: Fault) -> FleetError:
    return FleetError(cause.message, ranks=cause.ranks)
