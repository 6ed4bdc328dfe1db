"""One pass over a trainer's rows in no particular order, for a call that counts their values."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.rows import Rows, sliced
from fleetfeed.errors import ConfigError
from fleetfeed.proto.terms_pb2 import Terms

_SLICE_BYTES = 4 << 20


class Scan(NamedTuple):
    schema: Schema
    stores: Iterator[_native.Store]
    # What the ranks must agree on, and should. A stream learns some of it as it reads.
    terms: Callable[[], tuple[Terms, Terms]]
    budget: Budget
    # A further pass. Files that can be read only once raise an error with the given cure.
    again: Callable[[str], AbstractContextManager[tuple[Schema, Iterator[_native.Store]]]]


def small_parts(rows: Rows, in_order: bool = False) -> Iterator[_native.Store]:
    return cut(rows.slices(_SLICE_BYTES, in_order), rows.schema)


def cut(stores: Iterable[_native.Store], schema: Schema) -> Iterator[_native.Store]:
    """Into parts whose columns take at most 8 times a slice's bytes, unless one row is larger.

    An id of one byte grows as much, and an empty slot from a bit to 8 bytes.
    """
    return sliced(stores, _SLICE_BYTES, schema.least_batch_bytes // 8)


def slot_names(slots: object) -> list[str]:
    """One name stands for a list of it."""
    names = [slots] if isinstance(slots, str) else list(checks.names("slots", slots))
    if len(set(names)) < len(names):
        raise ConfigError(f"slots has a name twice: {names}")
    return names
