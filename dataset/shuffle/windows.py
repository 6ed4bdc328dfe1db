"""Keeping a few windows of a rank's new shard ready, just ahead of their reader."""

import threading
import time
from collections import deque
from collections.abc import Iterator

from fleetfeed import _native
from fleetfeed.common.background import POLL_SECONDS, Background
from fleetfeed.common.forks import Owner
from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.shuffle.exchange import WindowSource
from fleetfeed.errors import FleetError

_WINDOWS_AHEAD = 1
# That, the one that is being read, and the one before, whose last batches may not be made yet.
WINDOWS_HELD = _WINDOWS_AHEAD + 2


def windows_of(places: range, window_rows: int) -> Iterator[range]:
    first = places.start
    while first < places.stop:
        end = min(places.stop, (first // window_rows + 1) * window_rows)
        yield range(first, end)
        first = end


class Windows:
    """Fetches `places`, which end with the shard, on a thread, from `start` until `close`."""

    def __init__(self, source: WindowSource, places: range, window_rows: int) -> None:
        self._source, self._places, self._window_rows = source, places, window_rows
        self._ready: deque[tuple[range, _native.Store]] = deque()
        self._fetched = self._wanted = places.start  # Each is the place after the last such row.
        self._changed, self._owner = threading.Condition(), Owner()
        self._is_closed = False
        self._failure: BaseException | None = None

    def start(self) -> None:
        Background("a loader's windows", self._fetch_all)

    def has(self, end: int) -> bool:
        """Whether `take` could give the rows before this place without waiting or failing."""
        return end <= self._fetched and not self._owner.forked and not self._failure

    def take(self, first: int, end: int) -> list[Run]:
        """The reader goes forward, so the windows before these rows are freed."""
        if self._owner.forked:
            raise FleetError("a forked child cannot go on with a loader's pass across hosts")
        with self._changed:
            self._wanted = end
            if self._has_room:
                self._changed.notify_all()
            while not (end <= self._fetched or self._failure):
                self._changed.wait(POLL_SECONDS)
            if self._failure:
                raise self._failure
            while self._ready and self._ready[0][0].stop <= first:
                self._ready.popleft()
            return [
                (rows, max(first, own.start) - own.start, min(end, own.stop) - own.start)
                for own, rows in self._ready
                if own.start < end
            ]

    def close(self) -> None:
        self._is_closed = True
        self._source.release()
        self._ready.clear()

    @property
    def _has_room(self) -> bool:
        return self._fetched < self._wanted + _WINDOWS_AHEAD * self._window_rows

    def _fetch_all(self) -> None:
        try:
            with dropping_locals_on_error():
                for window in windows_of(self._places, self._window_rows):
                    self._wait_for_room()
                    self._add(window, self._source.fetch(window))
        except BaseException as error:
            with self._changed:
                self._failure = error
                self._changed.notify_all()
        self._source.release()

    def _add(self, window: range, rows: _native.Store) -> None:
        with self._changed:
            if not self._is_closed:
                self._ready.append((window, rows))
            self._fetched = window.stop
            self._changed.notify_all()

    def _wait_for_room(self) -> None:
        """Meanwhile it watches for failures, and shows the peers that a slow reader still moves."""
        source, end, wanted, shown = self._source, self._places.stop, self._wanted, time.monotonic()
        while not self._has_room:
            source.require_unbroken()
            if self._wanted > wanted and time.monotonic() - shown > source.pulse_seconds:
                source.fetch(range(end, end))
                wanted, shown = self._wanted, time.monotonic()
            with self._changed:
                self._changed.wait_for(lambda: self._has_room, POLL_SECONDS)
