"""A pass over the shard that a global shuffle would give this rank, which comes in windows."""

import weakref
from collections.abc import Generator
from contextlib import closing

from fleetfeed.dataset.batching.passes import Step
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.batching.shard_pass import ShardPass
from fleetfeed.dataset.schema.batch import Batch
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
        super().__init__(shard, settings, start, layout=deal.layout, piece_starts=[0])
        self._source, self._window_rows = source, deal.window_rows
        self._windows = Windows(source, range(self._first_row, self._size), deal.window_rows)
        self._next_end = 0  # No step after the latest ends beyond this place.
        weakref.finalize(self, source.release).atexit = False  # If the pass is never begun.

    def batches(self) -> Generator[Batch, None, None]:
        with closing(self._windows), closing(super().batches()) as batches:
            self._windows.start()
            for batch in batches:
                self._source.is_read_through = batch._position.is_over
                yield batch
            self._source.is_read_through = True

    def _steps(self) -> Generator[Step, None, None]:
        for step in self._steps_from(self._windows.take):
            self._next_end = min(self._size, step.places.stop + self._cuts.batch_size)
            yield step

    def _next_step_is_ready(self) -> bool:
        return self._windows.has(self._next_end)

    def _runs_of(self, places: range) -> list[Run]:
        windows = windows_of(places, self._window_rows)
        return [(self._source.fetch(window), 0, len(window)) for window in windows]
