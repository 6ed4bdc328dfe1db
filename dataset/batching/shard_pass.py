"""A pass over a shard's rows."""

from collections.abc import Generator

from fleetfeed import _native
from fleetfeed.dataset.batching.passes import ALL, Pass, Step
from fleetfeed.dataset.batching.resume import Bookmark, Progress
from fleetfeed.dataset.batching.steps import EqualSteps
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.rows import RunReader
from fleetfeed.dataset.store.shard import Shard, ShuffledShard


class ShardPass(Pass):
    """Goes on from `start`. Any of its steps can be made by itself, and `part` selects some."""

    def __init__(
        self,
        shard: Shard,
        settings: Settings,
        start: Progress,
        part: slice = ALL,
        sizes: tuple[int, int] | None = None,
    ) -> None:
        """`sizes` are the smallest and largest shard's, if no shuffle made the steps equal."""
        super().__init__(shard.schema, settings)
        self._shard, self._start, self._part = shard, start, part
        self._layout = layout = shard.layout if isinstance(shard, ShuffledShard) else None
        self._first_row = 0
        fewest = most = len(shard.rows)
        if sizes:
            fewest, most = sizes
        elif layout and layout.keyed_sizes:
            fewest, most = layout.keyed_sizes
        elif layout:
            self._first_row = len(range(layout.rank, start.position, layout.world_size))
            fewest, spare = divmod(layout.numbers - start.position, layout.world_size)
            most = fewest + bool(spare)
        self._rows = len(shard.rows) - self._first_row
        self._cuts = EqualSteps(settings.batch_size, settings.last_batch, fewest, most)
        self._numbers = range(start.step, len(self._cuts))[part]

    @property
    def left_out(self) -> int:
        store = self._shard.rows
        first = self._first_row + self._cuts.taken(self._rows, len(self._cuts))
        if not self._shard.groups:
            return len(store) - first
        runs = store.reader()(first, len(store))
        return sum(len(_native.members_of(groups.part(start, end))) for groups, start, end in runs)

    def __len__(self) -> int:
        return len(self._numbers)

    def _steps(self) -> Generator[Step, None, None]:
        runs_of = self._run_reader()
        for step in self._numbers:
            first = self._first_row + self._cuts.taken(self._rows, step)
            end = self._first_row + self._cuts.taken(self._rows, step + 1)
            yield Step(runs_of(first, end), self._bookmark_after(step + 1))

    def _run_reader(self) -> RunReader:
        return self._shard.rows.reader()

    def _bookmark_after(self, steps: int) -> Bookmark | None:
        layout, cuts = self._layout, self._cuts
        if layout is None:
            return None
        if layout.key:
            progress = Progress(step=steps)
        elif steps == len(cuts):
            progress = Progress(layout.numbers)  # What "drop" left out belongs to this epoch too.
        else:
            longer_ranks = (layout.numbers - self._start.position) % layout.world_size
            taken = longer_ranks * cuts.taken(cuts.most, steps)
            taken += (layout.world_size - longer_ranks) * cuts.taken(cuts.fewest, steps)
            progress = Progress(self._start.position + taken)
        return Bookmark(layout, progress, cuts.batch_size, cuts.last_batch)
