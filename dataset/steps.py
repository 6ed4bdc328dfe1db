"""Where one batch ends and the next begins."""

from collections.abc import Iterator


def step_count(rows: int, batch_size: int) -> int:
    return -(-rows // batch_size)


def batch_bounds(rows: int, batch_size: int, steps: int) -> Iterator[tuple[int, int]]:
    """Cuts the rows into exactly `steps` batches.

    As many as possible are full. The rest share what is left evenly, so a batch is empty only when
    there are more steps than rows.
    """
    full = min(rows // batch_size, steps)
    if batch_size > 1:
        full = min(full, max(0, rows - steps) // (batch_size - 1))
    for step in range(full):
        yield step * batch_size, (step + 1) * batch_size
    first = full * batch_size
    for steps_left in range(steps - full, 0, -1):
        last = first + step_count(rows - first, steps_left)
        yield first, last
        first = last
