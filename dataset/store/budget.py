"""The one budget of memory, on which everything draws that grows with the data."""

from dataclasses import dataclass, replace
from operator import attrgetter

from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store import memory
from fleetfeed.dataset.store.spill_space import LEAST_BUFFER_BYTES, SpillSpace
from fleetfeed.errors import DataError
from fleetfeed.proto.coordinator_pb2 import Headroom

SPILL = "set spill_dir"  # The usual cure.
_MARGIN_BYTES = 32 << 20  # Of the system's memory, for a trainer's buffers and batches.
_ON_TOP = "the room for buffers on top of "
_available = attrgetter("available")


@dataclass(frozen=True)
class Budget:
    """What a call may take beside the `held` bytes of its dataset, and where the rest may go.

    The system's memory always counts. It is asked anew each time, so `held` is only for `limit`.
    """

    limit: int | None = None
    held: int = 0
    spill_dir: str | None = None
    trainers: int = 1  # This one, and those that are known to draw on the same memory.
    name: str = ""  # Of what has set the limit.

    @classmethod
    def of(cls, settings: Settings, held: int, trainers: int) -> "Budget":
        limit = settings.memory_limit
        budget = cls(limit, held, settings.spill_dir, trainers, f"memory_limit={limit}")
        if settings.spill_dir is None:
            return budget
        # Piles and buffers are sized by a limit, so there must be one that the system can meet.
        system = budget.for_result().tightest()
        if limit is None:  # The other half is for the model.
            half = max(1, (system.available // trainers + held) // 2)
            return replace(budget, limit=half, name=f"this trainer's part of {system.name}")
        return budget.within(system)

    def headrooms(self) -> list[Headroom]:
        found = memory.headrooms(self.held)
        for each in found:
            each.available -= min(each.available // 4, _MARGIN_BYTES * self.trainers)
        if self.limit is not None:
            found.insert(0, Headroom(name=self.name, available=max(0, self.limit - self.held)))
        return found

    def tightest(self) -> Headroom:
        return min(self.headrooms(), key=_available)

    def free_memory(self) -> int:
        """This trainer's equal part of what the system has left, whatever the limit."""
        return self.for_result().tightest().available // self.trainers

    def at_hand(self) -> int:
        """What this trainer may take for work, under the limit and beside its neighbours."""
        return min(self.for_work().tightest().available, self.free_memory())

    @property
    def space(self) -> SpillSpace | None:
        if self.spill_dir is None:
            return None
        assert self.limit is not None
        return SpillSpace(self.spill_dir, self.limit, self.held)

    def holding(self, more: int) -> "Budget":
        return replace(self, held=self.held + more)

    def beside_buffers(self, size: int) -> "Budget":
        """Like `holding`, for memory of which a little may come on top of the limit."""
        return self.holding(max(0, size - LEAST_BUFFER_BYTES))

    def within(self, headroom: Headroom) -> "Budget":
        limit = max(1, self.held + headroom.available)
        is_tighter = self.limit is None or limit < self.limit
        return replace(self, limit=limit, name=headroom.name) if is_tighter else self

    def for_work(self) -> "Budget":
        """For memory that is free again after the call. A little may come on top of the limit."""
        if self.limit is None or self.limit >= self.held + LEAST_BUFFER_BYTES:
            return self
        name = _ON_TOP + self.name.removeprefix(_ON_TOP)
        return replace(self, limit=self.held + LEAST_BUFFER_BYTES, name=name)

    def for_result(self) -> "Budget":
        """For what is handed to the caller, which the dataset does not hold."""
        return replace(self, limit=None, spill_dir=None)

    def without_disk(self) -> "Budget":
        return replace(self, spill_dir=None)

    def require(self, needed: int, work: str, cure: str = SPILL) -> None:
        """For one trainer's call. `reserving.py` counts the trainers of a collective one."""
        if needed > (tightest := self.tightest()).available:
            raise DataError(shortage(work, needed, tightest, cure))


class Gauge:
    """Watches work whose size shows only as it goes, while other processes take memory too."""

    _LEAST_STEP_BYTES, _MOST_STEP_BYTES = 1 << 20, 64 << 20
    _LIKELY_RIVALS = 32  # So many may grow as fast, unknown to this one, between two looks.

    def __init__(self, budget: Budget) -> None:
        self._budget, self._next_look = budget, self._LEAST_STEP_BYTES

    def exceeded(self, taken: int, to_come: int = 0) -> Headroom | None:
        """What has too little for work that has `taken` some bytes, and will need more for them."""
        budget = self._budget
        if budget.limit is not None and taken + to_come > budget.limit - budget.held:
            return Headroom(name=budget.name, available=max(0, budget.limit - budget.held))
        if taken < self._next_look:
            return None
        system = min(memory.headrooms(budget.held + taken), key=_available)
        spare = system.available - _MARGIN_BYTES - to_come * budget.trainers
        if spare < 0:
            return Headroom(name=system.name, available=max(0, taken + to_come + spare))
        step = min(spare // self._LIKELY_RIVALS, self._MOST_STEP_BYTES)
        self._next_look = taken + max(step, self._LEAST_STEP_BYTES)
        return None


def shortage(who: str, needed: int, headroom: Headroom, cure: str, purpose: str = "") -> str:
    medium = ("disk" if headroom.is_disk else "memory") + (purpose and f" for {purpose}")
    leaves = f"{headroom.name} leaves {headroom.available}"
    return f"{who} would need {needed} more bytes of {medium}, and {leaves}; {cure}"
