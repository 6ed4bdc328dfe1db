"""The two sequences of collective calls: the trainer's own, and prepared shuffles."""

LANES = FOREGROUND, BACKGROUND = 0, 1
_COUNT_BITS = 20


def lane_of(call: int) -> int:
    return call >> 63


def background_call(last_shuffle: int, count_since: int) -> int:
    """Counting from the last global shuffle brings ranks that fell out of step back into it."""
    return BACKGROUND << 63 | (last_shuffle << _COUNT_BITS) + count_since


def name_call(call: int) -> str:
    if lane_of(call) == FOREGROUND:
        return f"collective call {call}"
    last_shuffle, count_since = divmod(call % 2**63, 1 << _COUNT_BITS)
    return f"preparation {count_since} after collective call {last_shuffle}"
