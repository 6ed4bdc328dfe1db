"""Sets of instance numbers, which each rank marks for its own rows and all then unite."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.reserving import reserve
from fleetfeed.dataset.store.budget import Budget


class Marks:
    """A set takes 1.25 bits for each instance of all ranks, in memory or else on disk."""

    def __init__(self, exchange: Exchange, budget: Budget, bounds: Sequence[int]) -> None:
        """There is a set for each bound, of numbers below it. Every rank makes the same."""
        self._exchange, self._bounds = exchange, bounds
        ends = np.cumsum([_native.NumberSet.words_for(bound) for bound in bounds])
        size, work = int(ends[-1]) * 8, "marking the chosen rows"
        if reserve(exchange, budget.for_work(), size, work):
            self._words, self.memory = np.zeros(ends[-1], np.uint64), size
        else:
            assert budget.space
            self._words, self.memory = budget.space.zeros(size).view(np.uint64), 0
        self._sets = np.split(self._words, ends[:-1])

    def add(self, index: int, numbers: NDArray[np.uint64]) -> None:
        _native.mark(self._sets[index], numbers)

    def united(self) -> list[_native.NumberSet]:
        """A number is on one rank, so adding the ranks' bits up unites them."""
        collectives.add_up(self._exchange, self._words)
        return list(map(_native.NumberSet, self._sets, self._bounds))
