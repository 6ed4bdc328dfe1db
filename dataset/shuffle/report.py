"""What a global shuffle returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class ShuffleReport:
    """What a `global_shuffle` did on this trainer.

    Attributes:
        seed: The seed that was used.
        epoch: The epoch that was used.
        instances: The rows that this trainer now holds.
        instances_sent: Rows sent to other trainers. Rows that stayed here do not count.
        instances_received: Rows received from other trainers.
        bytes_sent: Bytes of rows sent, not counting repeats after a broken connection.
        bytes_shared: The part of `bytes_sent` that trainers of this host mapped, and did not copy.
        bytes_spilled: Bytes written to `spill_dir`.
        messages_sent: Messages of rows sent, not counting such repeats. All that goes to a trainer
            of this host through memory counts as one.
        seconds: The time of the whole call, including the wait for other trainers.
        dropped: The number of groups that merging dropped here, by reason: "group_size" or
            "slot_conflict". No other shuffle drops anything.
        instances_dropped: The rows in those groups.

    Examples:
        >>> report = ds.global_shuffle(fleet, seed=7)
        >>> report.instances, report.dropped
        (5, {})
    """

    seed: int
    epoch: int
    instances: int
    instances_sent: int = 0
    instances_received: int = 0
    bytes_sent: int = 0
    bytes_shared: int = 0
    bytes_spilled: int = 0
    messages_sent: int = 0
    seconds: float
    dropped: dict[str, int] = field(default_factory=dict)  # Groups that merging left out.
    instances_dropped: int = 0
