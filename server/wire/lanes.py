"""The two sequences of collective calls: the trainer's own, and prepared shuffles."""

from typing import NamedTuple

LANES = FOREGROUND, BACKGROUND = 0, 1
_COUNT_BITS = 20


class Attempt(NamedTuple):
    """One transfer of rows: a shuffle's collective call, and the round within it."""

    call: int
    round: int = 0

    @property
    def after_last_round(self) -> "Attempt":
        return Attempt(self.call, 2**32)


def lane_of(call: int) -> int:
    return call >> 63


def background_call(last_shuffle: int, count_since: int) -> int:
    """Counted from the last global shuffle, so a skipped preparation offsets no later ones."""
    return BACKGROUND << 63 | (last_shuffle << _COUNT_BITS) + count_since


def name_call(call: int) -> str:
    if lane_of(call) == FOREGROUND:
        return f"collective call {call}"
    last_shuffle, count_since = divmod(call % 2**63, 1 << _COUNT_BITS)
    return f"preparation {count_since} after collective call {last_shuffle}"
