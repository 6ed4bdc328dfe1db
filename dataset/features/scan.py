"""One pass over a trainer's rows in no particular order, for a call that counts their values."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.rows import Rows
from fleetfeed.errors import ConfigError
from fleetfeed.proto.terms_pb2 import Terms

_SLICE_BYTES = 4 << 20


class Scan(NamedTuple):
    schema: Schema
    stores: Iterator[_native.Store]
    # What the ranks must agree on, and should. A stream learns some of it as it reads.
    terms: Callable[[], tuple[Terms, Terms]]
    budget: Budget


def small_parts(rows: Rows, in_order: bool = False) -> Iterator[_native.Store]:
    return rows.slices(_SLICE_BYTES, in_order)


def slot_names(slots: object) -> list[str]:
    """One name stands for a list of it."""
    names = [slots] if isinstance(slots, str) else list(checks.names("slots", slots))
    if len(set(names)) < len(names):
        raise ConfigError(f"slots has a name twice: {names}")
    return names
