"""What rank 0 computes for the fleet's own collective calls, besides a shuffle's steps."""

from fleetfeed.dataset.shuffle import steps
from fleetfeed.dataset.shuffle.steps import Contributions
from fleetfeed.proto.coordinator_pb2 import StepResult
from fleetfeed.proto.value_pb2 import Values
from fleetfeed.server.control import reduction
from fleetfeed.server.wire import values


def complete(contributions: Contributions) -> list[StepResult]:
    return steps.complete(contributions, {**steps.STEPS, "reduce": _reduce, "gather": _gather})


def _reduce(contributions: Contributions) -> list[StepResult]:
    arrays = [values.decode_array(each.reduce) for each in contributions]
    reduced = reduction.combine(contributions[0].terms.mode, arrays)
    return [StepResult(reduced=values.encode_array(reduced))] * len(contributions)


def _gather(contributions: Contributions) -> list[StepResult]:
    items = [each.gather for each in contributions]
    values.require_within_limit("the result", sum(item.ByteSize() for item in items))
    return [StepResult(gathered=Values(items=items))] * len(contributions)
