"""Where one batch ends and the next begins."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EqualSteps:
    """How a pass cuts the rows of each rank, given the fewest and the most that a rank has."""

    batch_size: int
    last_batch: str
    fewest: int
    most: int

    def __len__(self) -> int:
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
        return min(full, max(rows - (len(self) - steps), steps))
