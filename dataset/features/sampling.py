"""The chances of a vocabulary's indices, and compiling their draws. See docs/order.md."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.operands import Nodes, Term
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.errors import ConfigError

_BYTES_PER_INDEX = 64  # At the most, while the tables are made.


def negatives(nodes: Nodes, counts: NDArray[Any], n: int, power: float, *excluded: Term) -> Term:
    if nodes.is_request:
        raise ConfigError("negatives are drawn only for training: select the other features")
    for term in excluded:
        is_other = term.counts is not None and not np.array_equal(term.counts, counts)
        if term.kind not in ("id", "integer") or term.slot or is_other:
            raise ConfigError(
                "exclude must hold indices of the same vocabulary, as "
                "ff.col(name).lookup(vocabulary) does"
            )
    work = f"the table for drawing from {len(counts)} ids"
    Budget().require(len(counts) * _BYTES_PER_INDEX, work, "keep fewer of them")
    bounds = np.cumsum(points_of(counts, power))
    shift = int(bounds[-1] // len(bounds)).bit_length() - 1
    guide = bounds.searchsorted(np.arange(0, bounds[-1], 1 << shift), "right")
    # Draws from different vocabularies must be unrelated.
    salt = _native.xxh64(counts.data, _native.xxh64(f"{n} {power!r}".encode(), 0))
    constants = [
        nodes.constant(np.reshape(c, (1, -1)), "integer") for c in (salt, n, bounds, guide, shift)
    ]
    operands = [nodes.program.keys(), *constants, *(term.node for term in excluded)]
    nodes.draws = True
    return Term(nodes.program.call("negatives", operands), "integer", (n,), counts=counts)


def power_of(given: object) -> float:
    if isinstance(given, bool) or not (isinstance(given, Real) and 0 <= float(given) < np.inf):
        raise ConfigError(f"power must be a number from 0 on, not {given!r:.200}")
    return float(given)


def points_of(counts: NDArray[np.int64], power: float) -> NDArray[np.int64]:
    """Each index's chance, as its share of all points. The index 0 has none."""
    if not len(counts) or counts.min() < 0 or (power and not counts.any()):
        raise ConfigError(
            "chances need a vocabulary with ids and their counts, as build_vocabulary gives, or "
            "else power=0 for equal ones"
        )
    # Rounding hides the last digit of a power, in which processors differ.
    weights = ((counts / max(1, counts.max())) ** power).astype(np.float32)
    scale = 2.0 ** (62 - len(counts).bit_length())
    return np.append(0, np.ceil(weights * scale).astype(np.int64))
