"""What a global shuffle returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class ShuffleReport:
    """One trainer's view of a shuffle. Rows that stayed with it are neither sent nor received."""

    seed: int
    epoch: int
    instances: int
    instances_sent: int = 0
    instances_received: int = 0
    bytes_sent: int = 0
    messages_sent: int = 0
    seconds: float
    dropped: dict[str, int] = field(default_factory=dict)  # Groups that merging left out.
    instances_dropped: int = 0
