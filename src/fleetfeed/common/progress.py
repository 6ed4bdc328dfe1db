"""Progress bars, for a person watching a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0
_is_muted = False
_showing = threading.Lock()


def mute(is_muted: bool) -> None:
    """The trainers of a host share a terminal, so only one of them draws."""
    global _is_muted
    _is_muted = is_muted


@contextmanager
def progress_bar(label: str, total_bytes: int | None) -> Iterator[Callable[[int], object]]:
    """Yields a function that takes the bytes done so far.

    Work in the background draws nothing, nor does work that is part of another bar's.
    """
    is_watched = threading.current_thread() is threading.main_thread() and not _is_muted
    if not (is_watched and sys.stderr is not None and sys.stderr.isatty()) or _showing.locked():
        yield lambda done: None
        return
    from tqdm import tqdm

    bar = tqdm(
        desc=label, total=total_bytes, unit="B", unit_scale=True, delay=_QUIET_SECONDS, leave=False
    )
    with _showing, bar:
        yield lambda done: bar.update(done - bar.n)
