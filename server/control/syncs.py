"""What rank 0 computes for the fleet's own collective calls, besides a shuffle's syncs."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.shuffle import syncs
from fleetfeed.dataset.shuffle.syncs import Contributions
from fleetfeed.errors import FleetError
from fleetfeed.proto.coordinator_pb2 import SyncResult
from fleetfeed.proto.value_pb2 import Values
from fleetfeed.server.wire import values

REDUCTIONS = {"sum": np.add, "min": np.minimum, "max": np.maximum}


def complete(contributions: Contributions) -> list[SyncResult]:
    return syncs.complete(contributions, {**syncs.SYNCS, "reduce": _reduce, "gather": _gather})


def _reduce(contributions: Contributions) -> list[SyncResult]:
    arrays = [values.decode_array(each.reduce) for each in contributions]
    reduced = _combine(contributions[0].terms.mode, arrays)
    return [SyncResult(reduced=values.encode_array(reduced))] * len(contributions)


def _gather(contributions: Contributions) -> list[SyncResult]:
    items = [each.gather for each in contributions]
    values.require_within_limit("the result", sum(item.ByteSize() for item in items))
    return [SyncResult(gathered=Values(items=items))] * len(contributions)


def _combine(mode: str, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Reduces in rank order, so that a float result is the same in every run."""
    dtypes = {array.dtype for array in arrays}
    dtype = np.result_type(*dtypes)
    if dtype.kind == "f" and all(each.kind != "f" for each in dtypes):
        raise FleetError("uint64 cannot be combined exactly with signed integers")
    if mode == "sum" and dtype.kind != "f":
        return _exact_sum(arrays, np.uint64 if dtype.kind == "u" else np.int64)
    with np.errstate(all="ignore"):
        return np.asarray(reduce(REDUCTIONS[mode], (array.astype(dtype) for array in arrays)))


def _exact_sum(arrays: Sequence[NDArray[Any]], dtype: type[np.integer[Any]]) -> NDArray[Any]:
    total = np.zeros(arrays[0].shape, dtype)
    estimate = np.zeros(arrays[0].shape, np.float64)
    for array in arrays:
        total += array
        estimate += array
    # A wrapped sum is off by a multiple of 2^64, far more than the estimate can be.
    if np.any(np.abs(estimate - total) > 2.0**63):
        raise FleetError(f"the sum does not fit in {total.dtype}")
    return total
