"""Compiles the draws of negatives. docs/order.md is their specification."""

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.features.operands import Nodes, Term
from fleetfeed.dataset.features.vocabulary import Vocabulary, points_of
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.errors import ConfigError

_BYTES_PER_INDEX = 64  # At the most, while the tables are made.


def negatives(nodes: Nodes, vocabulary: Vocabulary, n: int, power: float, *excluded: Term) -> Term:
    if nodes.is_request:
        raise ConfigError("negatives are drawn only for training: select the other features")
    ids, counts = vocabulary.ids, vocabulary.counts
    if not all(term.indexed is not None and np.array_equal(term.indexed, ids) for term in excluded):
        raise ConfigError(
            "exclude must hold indices of the same vocabulary, as ff.col(name).lookup(vocabulary) "
            "and its history do"
        )
    work = f"the table for drawing from {len(counts)} ids"
    Budget().require(len(counts) * _BYTES_PER_INDEX, work, "keep fewer of them")
    bounds = np.cumsum(points_of(counts, power))
    shift = int(bounds[-1] // len(bounds)).bit_length() - 1
    guide = bounds.searchsorted(np.arange(0, bounds[-1], 1 << shift), "right")
    # Draws from different vocabularies must be unrelated.
    salt = _native.xxh64(ids.data, _native.xxh64(f"{n} {power!r}".encode(), 0))
    constants = [
        nodes.constant(np.reshape(c, (1, -1)), "integer") for c in (salt, n, bounds, guide, shift)
    ]
    operands = [nodes.program.keys(), *constants, *(term.node for term in excluded)]
    nodes.draws = True
    return Term(nodes.program.call("negatives", operands), "integer", (n,), indexed=ids)
