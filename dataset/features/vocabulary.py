"""The ids of a slot that have an index of their own."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fleetfeed import _native
from fleetfeed.dataset.features.constants import distinct_ids, index_of, integers_of
from fleetfeed.errors import ConfigError


class Vocabulary:
    """Gives each known id an index from 1 on, and every other id the index 0.

    `build_vocabulary` makes one, and `ff.col(name).lookup(vocabulary)` uses it. Its `len` includes
    the index 0, so it is the number of rows that an embedding table needs.

    Args:
        ids: Distinct ids, in the order of their indices.
        counts: How often each occurred. The default is 0.

    Attributes:
        ids (NDArray[np.int64]): `ids[i]` has the index `i + 1`.
        counts (NDArray[np.int64]): In the same order.

    Raises:
        ConfigError: An id is repeated or is no integer, or the counts do not match the ids.

    Examples:
        >>> vocabulary = ff.Vocabulary([9, 7], counts=[5, 2])
        >>> len(vocabulary), vocabulary.ids
        (3, array([9, 7]))
    """

    __module__ = "fleetfeed"  # Pickles then hold the public name.

    def __init__(self, ids: ArrayLike, counts: ArrayLike | None = None) -> None:
        self.ids = distinct_ids("a vocabulary's ids", ids)
        given = np.zeros_like(self.ids) if counts is None else counts
        self.counts = integers_of("a vocabulary's counts", given)
        if self.counts.shape != self.ids.shape:
            raise ConfigError(
                f"{len(self.ids)} ids cannot have counts of shape {self.counts.shape}"
            )

    def __len__(self) -> int:
        return len(self.ids) + 1

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Vocabulary)
            and np.array_equal(self.ids, other.ids)
            and np.array_equal(self.counts, other.counts)
        )

    def __repr__(self) -> str:
        return f"Vocabulary({len(self.ids)} ids)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.ids, self.counts)

    @cached_property
    def _table(self) -> _native.IdTable:
        return index_of(self.ids)
