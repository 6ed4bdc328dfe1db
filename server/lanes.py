"""The two sequences of collective calls: the trainer's own, and prepared shuffles."""

LANES = FOREGROUND, BACKGROUND = 0, 1


def lane_of(call: int) -> int:
    return call >> 63


def background_call(last_shuffle: int, count_since: int) -> int:
    """Counting from the last global shuffle brings ranks that fell out of step back into it."""
    return BACKGROUND << 63 | (last_shuffle << 20) + count_since
