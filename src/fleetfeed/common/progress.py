"""Progress bars, for a person watching a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(
    label: str, total_bytes: int | None, wanted: bool
) -> Iterator[Callable[[int], object]]:
    """Yields a function that takes the bytes done so far."""
    if not (wanted and sys.stderr is not None and sys.stderr.isatty()):
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=label, total=total_bytes, unit="B", unit_scale=True, delay=_QUIET_SECONDS, leave=False
    ) as bar:
        yield lambda done: bar.update(done - bar.n)
