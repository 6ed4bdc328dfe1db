"""The memory that `set_data` takes where it cannot share its caller's."""

from fleetfeed.dataset.store.budget import Budget, Gauge, shortage
from fleetfeed.errors import DataError

_WORK, _CURE = "converting the data", "write it to files, and pass those to set_filelist"
_SMALL_BYTES = 1 << 20


class Conversion:
    """What it makes is the caller's table in another form, which `memory_limit` does not count."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._taken = budget.for_result(), 0
        self._gauge = Gauge(self._budget)

    def will_take(self, size: int) -> None:
        if size > _SMALL_BYTES:
            self._budget.require(size, _WORK, _CURE)

    def took(self, size: int) -> None:
        self._taken += size
        if headroom := self._gauge.exceeded(self._taken):
            raise DataError(shortage(_WORK, self._taken, headroom, _CURE))
