"""Progress bars, for a person watching rank 0 in a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fleetfeed.dataset.shuffle import peers

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(
    label: str, total_bytes: int | None, hidden: bool = False
) -> Iterator[Callable[[int], object]]:
    """Yields a function that takes the bytes done so far."""
    first_rank = peers.current is None or peers.current.rank == 0
    if hidden or not (first_rank and sys.stderr is not None and sys.stderr.isatty()):
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=label, total=total_bytes, unit="B", unit_scale=True, delay=_QUIET_SECONDS, leave=False
    ) as bar:
        yield lambda done: bar.update(done - bar.n)
