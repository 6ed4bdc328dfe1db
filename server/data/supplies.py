"""The supplies of the shuffle attempts that are under way on this trainer."""

from fleetfeed.server.data.supply import Supply
from fleetfeed.server.wire.condition import Condition
from fleetfeed.server.wire.lanes import LANES, Attempt, lane_of


class Supplies:
    def __init__(self) -> None:
        self._newest = dict.fromkeys(LANES, Attempt(0))
        self._open: dict[Attempt, Supply] = {}
        self._is_leaving = False
        self._changed = Condition()

    def advance(self, attempt: Attempt, supply: Supply | None) -> None:
        """Withdraws the earlier rounds of the attempt's call, and opens it if it has a supply."""
        for earlier in [each for each in self._open if each.call == attempt.call]:
            self._open.pop(earlier).withdraw()
        lane = lane_of(attempt.call)
        self._newest[lane] = max(attempt, self._newest[lane])
        if supply:
            self._open[attempt] = supply
        self._changed.notify()

    def expect_no_more(self) -> None:
        self._is_leaving = True
        self._changed.notify()

    def withdraw_all(self) -> None:
        while self._open:
            self._open.popitem()[1].withdraw()

    def has_reached(self, attempt: Attempt) -> bool:
        return self._newest[lane_of(attempt.call)] >= attempt

    async def find(self, attempt: Attempt) -> Supply | None:
        """Waits for this trainer to reach the attempt. None if that is over, or will never be."""
        await self._changed.until(lambda: self.has_reached(attempt) or self._is_leaving)
        return self._open.get(attempt)
