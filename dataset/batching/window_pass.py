"""A pass over the shard that a global shuffle would give this rank, which comes in windows."""

from collections.abc import Generator
from contextlib import closing

from fleetfeed.dataset.batching.passes import Step
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.batching.shard_pass import ShardPass
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.dealing import Deal
from fleetfeed.dataset.shuffle.exchange import WindowSource
from fleetfeed.dataset.shuffle.windows import Windows, windows_of
from fleetfeed.dataset.store.shard import Shard


class WindowPass(ShardPass):
    def __init__(
        self, shard: Shard, settings: Settings, start: Position, deal: Deal, source: WindowSource
    ) -> None:
        super().__init__(shard, settings, start, layout=deal.layout)
        self._source, self._window_rows = source, deal.window_rows

    def _steps(self) -> Generator[Step, None, None]:
        places = range(self._first_row, self._size)
        with closing(Windows(self._source, places, self._window_rows)) as self._windows:
            for step in self._steps_from(self._windows.take):
                self._next_end = min(self._size, step.places.stop + self.settings.batching.size)
                yield step

    def _next_step_is_ready(self) -> bool:
        return self._windows.has(self._next_end)

    def _runs_of(self, places: range) -> list[Run]:
        windows = windows_of(places, self._window_rows)
        return [(self._source.fetch(window), 0, len(window)) for window in windows]
