"""Compiles the operations that compare a term's values with constants, edges or other values."""

from functools import partial, reduce
from typing import Any

import numpy as np

from fleetfeed.dataset.features.keys import spellings_of
from fleetfeed.dataset.features.operands import (
    Given,
    Nodes,
    Term,
    common_kind,
    in_type_of,
    kind_for,
    origin_of,
)
from fleetfeed.errors import ConfigError

_WHOLE_FLOATS_END = 2**24  # Of float32.


def comparison(nodes: Nodes, left: Term, right: Any, operation: str) -> Term:
    is_equality = operation in ("equal", "not_equal")
    if not is_equality:
        require_order(left, right)
    left, right = _comparable(nodes, left, right)
    value = in_type_of(left, right)
    if isinstance(right, Given) and isinstance(value, Term):
        _require_alike(left, value)
        spellings = [value]
    elif is_equality and not (isinstance(right, Given) and np.all(value == left.filler)):
        spellings = spellings_of(left, right)
    else:
        spellings = [value]
    pairs = (nodes.aligned(left, each, kind_for(operation, left, each)) for each in spellings)
    results = [nodes.call(operation, *pair, kind="bool") for pair in pairs]
    return reduce(partial(nodes.call, "or" if operation == "equal" else "and"), results)


def bucketize(nodes: Nodes, term: Term, given: Any) -> Term:
    require_order(term, given)
    term, given = _comparable(nodes, term, given)
    edges = in_type_of(term, given)
    by_column = edges.reshape(len(edges), -1).T
    if len(by_column) > 1 and edges.shape[1:] != term.shape:
        raise ConfigError(f"{term} cannot have edges of shape {edges.shape}")
    kind = common_kind(term, edges)
    operands = nodes.converted(term, kind), nodes.constant(by_column, kind)
    return nodes.call("bucketize", *operands, kind="integer")


def require_order(term: Term, bound: Any) -> None:
    """Hashes and buckets do not rise with the cells. Buckets may still be told from each other."""
    if not (isinstance(bound, Given) and (slot := term.slot) and (slot.hashed or slot.buckets)):
        return
    is_constant = not isinstance(bound.value, Term)
    is_bucket = slot.buckets and is_constant and np.all(np.asarray(bound.value) <= slot.buckets)
    if slot.hashed or not is_bucket:
        raise ConfigError(
            f"slot {slot.name!r} holds {origin_of(slot)}, which do not rise with its cells: read "
            "the column into a plain slot too, or take a share of the ids with %"
        )


def _require_alike(left: Term, right: Term) -> None:
    if left.slot and right.slot and origin_of(left.slot) != origin_of(right.slot):
        raise ConfigError(
            f"slot {left.slot.name!r} holds {origin_of(left.slot)} and {right.slot.name!r} holds "
            f"{origin_of(right.slot)}, so equal cells would differ: declare both alike"
        )


def _comparable(nodes: Nodes, term: Term, other: Any) -> tuple[Term, Any]:
    """Floats get the digits that the shorter has, and whole numbers stay integers."""
    if not isinstance(other, Given):
        return term, other
    if isinstance(other.value, Term):
        if {term.kind, other.value.kind} != {"float32", "float64"}:
            return term, other
        return _shortened(nodes, term), Given(_shortened(nodes, other.value))
    numbers = np.asarray(other.value)
    if numbers.dtype.kind != "f":
        return term, Given(in_type_of(term, other))
    if not term.is_float and np.all((abs(numbers) < 2**63) & (numbers == np.floor(numbers))):
        return term, Given(numbers.astype(np.int64))
    # Statistics are of the float32s that come out, even once they are Python's floats.
    is_short = np.all(abs(numbers) < _WHOLE_FLOATS_END) and np.all(numbers == np.float32(numbers))
    if term.kind == "float64" and (is_short or numbers.dtype == np.float32):
        term = _shortened(nodes, term)
    return term, Given(in_type_of(term, other))


def _shortened(nodes: Nodes, term: Term) -> Term:
    return term if term.kind == "float32" else nodes.call("round_to_float32", term, kind="float32")
