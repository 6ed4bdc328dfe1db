"""A pass over a shard's rows."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.batching.passes import ALL, Pass, Step
from fleetfeed.dataset.batching.position import HELD, SHUFFLED, UNORDERED, Position
from fleetfeed.dataset.batching.room import SMALL_BYTES
from fleetfeed.dataset.batching.steps import EqualSteps
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Run
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.syncs import numbered
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.rows import RunReader
from fleetfeed.dataset.store.shard import FileOrigin, Key, Shard, ShuffledShard, ShuffleLayout
from fleetfeed.errors import ConfigError

ORDER_VERSION = 1
# Given a pass's rows and settings, returns what to do to each batch, which has the rows at those
# places. It computes the features too, since they must show what it changed.
Editor = Callable[[Shard, Settings], Callable[[Batch, range], None]]


class Census(NamedTuple):
    """What the ranks have told each other, where no shuffle has made their steps equal."""

    sizes: list[int]
    checksum: str  # Of all their rows, in order.


class ShardPass(Pass):
    """Goes on from `start`. Any of its steps can be made by itself, and `part` selects some."""

    def __init__(
        self,
        shard: Shard,
        settings: Settings,
        start: Position,
        part: slice = ALL,
        *,
        census: Census | None = None,
        editor: Editor | None = None,
        layout: ShuffleLayout | None = None,
        piece_starts: Sequence[int] | None = None,
    ) -> None:
        """A `layout` stands in for the shard's, in a subclass that gets its rows elsewhere.

        `piece_starts` number the rows, if the ranks have agreed on that.
        """
        settings.require_batchable(shard.schema)
        shard = batched(shard, settings)
        super().__init__(
            shard.schema,
            replace(settings, features=None) if editor else settings,
            partial(draws_of, shard, start, piece_starts),
        )
        self._shard, self._edit = shard, editor and editor(shard, settings)
        self._size = layout.size if layout else len(shard.rows)
        if isinstance(shard, ShuffledShard) and not (layout or census):
            layout = shard.layout
        basis = _basis_of_census(census, settings) if census else basis_of(shard, layout, settings)
        if not start.is_start:
            start.require(basis)
            start.require_within(basis["kind"] != UNORDERED)
            basis = {**start.basis, **basis}
        self._start = start._replace(basis=basis)

        self._order = None if layout is None or layout.keyed_sizes else layout
        self._first_row, self._first_step = 0, start.step
        if order := self._order:  # What is left of the global order is dealt out anew.
            start.require_within(start.step <= start.rows <= order.numbers)
            self._first_row = len(range(order.rank, start.rows, order.world_size))
            self._first_step = 0
            fewest, spare = divmod(order.numbers - start.rows, order.world_size)
            sizes = [fewest, fewest + bool(spare)]
        elif layout and layout.keyed_sizes:
            sizes = list(layout.keyed_sizes)
        else:
            sizes = census.sizes if census else [self._size]
        self._cuts = EqualSteps.over(sizes, settings)
        start.require_within(self._first_step <= len(self._cuts))
        self._numbers = range(self._first_step, len(self._cuts))[part]

    @property
    def left_out(self) -> int:
        places = range(self._rows_before(len(self._cuts)), self._size)
        if not self._shard.groups:
            return len(places)
        runs = self._runs_of(places)
        return sum(len(_native.members_of(groups.part(start, end))) for groups, start, end in runs)

    def __len__(self) -> int:
        return len(self._numbers)

    def _steps(self) -> Generator[Step, None, None]:
        rows, settings = self._shard.rows, self.settings
        queued = min(len(rows), settings.batching.size * (settings.prefetch_batches + 1))
        if (read := rows.disk * queued // max(1, len(rows))) > SMALL_BYTES:
            cure = "lower batch_size or prefetch_batches"
            Budget().require(read, "reading the next batches from disk", cure)
        return self._steps_from(rows.reader())

    def _steps_from(self, runs_of: RunReader) -> Generator[Step, None, None]:
        for step in self._numbers:
            places = range(self._rows_before(step), self._rows_before(step + 1))
            yield Step(runs_of(places.start, places.stop), self._position_after(step + 1), places)

    def _runs_of(self, places: range) -> list[Run]:
        """Apart from the steps."""
        return self._shard.rows.reader()(places.start, places.stop)

    def _finish(self, batch: Batch, step: Step) -> None:
        if self._edit:
            self._edit(batch, step.places)
        super()._finish(batch, step)

    def _rows_before(self, step: int) -> int:
        return self._first_row + self._cuts.taken(self._size - self._first_row, step)

    def _position_after(self, steps: int) -> Position:
        start, cuts, rows = self._start, self._cuts, 0
        is_over = steps == len(cuts)
        if (order := self._order) and is_over:
            rows = order.numbers  # What "drop" left out belongs to this epoch too.
        elif order:
            longer_ranks = (order.numbers - start.rows) % order.world_size
            rows = start.rows + longer_ranks * cuts.taken(cuts.most, steps)
            rows += (order.world_size - longer_ranks) * cuts.taken(cuts.fewest, steps)
        step = start.step + steps - self._first_step
        return Position(start.seed, start.epoch, start.shuffle, step, rows, is_over, start.basis)


def batched(shard: Shard, settings: Settings) -> Shard:
    """The shard whose rows a batch counts."""
    return shard.ungrouped if settings.batching.splits_groups else shard


def draws_of(
    shard: Shard, start: Position, piece_starts: Sequence[int] | None = None
) -> _native.Draws:
    """What decides the rows' negatives."""
    origin = shard.groups.member_origin if shard.groups else shard.origin
    if piece_starts is None:
        if (
            isinstance(origin, FileOrigin)
            and origin.shared_files
            and not isinstance(shard, ShuffledShard)
        ):
            raise ConfigError(
                "negatives depend on the rows' numbers, which the trainers have yet to agree on: "
                "read the dataset through a loader, or call global_shuffle first"
            )
        piece_starts = origin.piece_starts(numbered([origin.sources], bytes)[0])
    return _native.Draws(start.seed, start.epoch, piece_starts)


def basis_of(shard: Shard, layout: ShuffleLayout | None, settings: Settings) -> dict[str, Any]:
    if not (layout and layout.in_order):
        return {"kind": UNORDERED}
    basis = basis_of_routing(shard, layout.key, layout.world_size, settings)
    return basis | basis_of_data(layout.numbers, layout.checksum)


def basis_of_routing(
    shard: Shard, key: Key | None, world_size: int, settings: Settings
) -> dict[str, Any]:
    """The part of a shuffle's basis that is known before it runs."""
    slots = list(shard.schema.descriptions)
    basis = {"kind": SHUFFLED, "order_version": ORDER_VERSION, "slots": slots}
    if key is None:
        return basis | {"key": "none"}
    return basis | {"key": key.name, "merge_size": key.merge_size} | _cutting(world_size, settings)


def basis_of_data(instances: int, checksum: int) -> dict[str, Any]:
    return {"instances": instances, "checksum": f"{checksum:016x}"}


def _basis_of_census(census: Census, settings: Settings) -> dict[str, Any]:
    sizes, checksum = census
    data = {"instances": sum(sizes), "largest_shard": max(sizes), "checksum": checksum}
    return {"kind": HELD, **_cutting(len(sizes), settings), **data}


def _cutting(world_size: int, settings: Settings) -> dict[str, Any]:
    batch_size, last_batch = settings.batching.size, settings.last_batch
    return {"world_size": world_size, "batch_size": batch_size, "last_batch": last_batch}
