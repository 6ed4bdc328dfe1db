"""What a service holds for the shuffle attempt that is under way in each lane."""

from typing import Generic, TypeVar

from fleetfeed.server.wire.condition import Condition
from fleetfeed.server.wire.lanes import LANES, Attempt, lane_of

T = TypeVar("T")


class Attempts(Generic[T]):
    def __init__(self) -> None:
        self._newest = dict.fromkeys(LANES, Attempt(0))
        self._open: dict[Attempt, T] = {}
        self._is_leaving = False
        self._changed = Condition()

    def advance(self, attempt: Attempt, value: T | None) -> T | None:
        """Opens an attempt or, with None, closes it. Returns what its lane held until now."""
        lane = lane_of(attempt.call)
        earlier = self._open.pop(self._newest[lane], None)
        self._newest[lane] = attempt
        if value is not None:
            self._open[attempt] = value
        self._changed.notify()
        return earlier

    def expect_no_more(self) -> None:
        self._is_leaving = True
        self._changed.notify()

    def has_reached(self, attempt: Attempt) -> bool:
        return self._newest[lane_of(attempt.call)] >= attempt

    async def find(self, attempt: Attempt) -> T | None:
        """Waits for this trainer to reach the attempt. None if that is over, or will never be."""
        if attempt not in self._open:
            await self._changed.until(lambda: self.has_reached(attempt) or self._is_leaving)
        return self._open.get(attempt)
