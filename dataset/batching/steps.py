"""Where one batch ends and the next begins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fleetfeed.dataset.settings import Settings


@dataclass(frozen=True)
class EqualSteps:
    """How a pass cuts the rows of each rank, given the fewest and the most that a rank has."""

    batch_size: int
    last_batch: str
    fewest: int
    most: int

    @classmethod
    def over(cls, sizes: Sequence[int], settings: Settings) -> "EqualSteps":
        return cls(settings.batching.size, settings.last_batch, min(sizes), max(sizes))

    @property
    def has_empty_batch(self) -> bool:
        """Then the last one of the rank with the fewest rows is."""
        steps = len(self)
        return steps > 0 and self.taken(self.fewest, steps - 1) == self.fewest

    def __len__(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        if self.last_batch == "drop":
            return self.fewest // self.batch_size
        return -(-self.most // self.batch_size)

    def taken(self, rows: int, steps: int) -> int:
        """How many of a rank's rows its first steps hold."""
        full = min(rows, steps * self.batch_size)
        if self.last_batch != "keep":
            return full
        # One row is held back for each later step, and no more: where shards differ by one row at
        # most, what all ranks have taken is then always a prefix of the global order.
        return min(full, max(rows - (self._count - steps), steps))


def equal_parts(rows: int, world_size: int) -> list[int]:
    each, spare = divmod(rows, world_size)
    return [each + (rank < spare) for rank in range(world_size)]
