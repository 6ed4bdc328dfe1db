"""The epochs of an `InMemoryDataset`, shuffled or as it holds its rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from fleetfeed.common import checks
from fleetfeed.dataset.batching.cursor import Cursor
from fleetfeed.dataset.batching.resume import Progress, SavedState
from fleetfeed.dataset.batching.steps import EqualSteps
from fleetfeed.dataset.fleets import peers_of
from fleetfeed.dataset.in_memory import InMemoryDataset
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.shuffle.routing import routing_of
from fleetfeed.dataset.state import Preparation, Snapshot
from fleetfeed.dataset.store.shard import Shard, ShuffledShard
from fleetfeed.errors import ConfigError
from fleetfeed.loader.source import (
    OPERATION,
    OpenPass,
    Source,
    every_row_in_order,
    refuse_state_in_dataset,
)
from fleetfeed.loader.state import LoaderState, Resume


class _Counts(NamedTuple):
    """The rows of the smallest shard, of the largest, and of all."""

    fewest: int
    most: int
    total: int


class _RowsInMemory(Source):
    def __init__(self, dataset: InMemoryDataset, fleet: object) -> None:
        self._dataset, self._fleet = dataset, fleet
        self._world_size = peers_of(fleet, None).world_size
        self._counted: tuple[int, _Counts] | None = None  # With the id of the dataset's cursor.

    @property
    def _now(self) -> Snapshot:
        now = self._dataset._state.now
        refuse_state_in_dataset(now.loaded_state is not None)
        return now

    @property
    def _shard(self) -> Shard:
        return self._dataset._shard_of(self._now)

    @property
    def _is_dealt(self) -> bool:
        """Whether a shuffle across these trainers made the shard, which then has equal steps."""
        shard = self._shard
        return isinstance(shard, ShuffledShard) and shard.layout.world_size == self._world_size

    @property
    def _awaits_keys(self) -> bool:
        """Whether only a shuffle can tell the rows and the steps, as it routes by key or merges."""
        shard = self._shard
        key = routing_of(shard, self._dataset._settings).key_of(shard)
        if self._is_dealt and isinstance(shard, ShuffledShard):
            return shard.layout.key != key
        return key is not None

    def _counts(self) -> _Counts:
        """One collective call for each shard."""
        now, state = self._now, self._dataset._state
        if self._counted is None or self._counted[0] != now.cursor.id:
            peers = peers_of(self._fleet, OPERATION)
            with peers.refusing_on_error(OPERATION):
                shard = self._dataset._shard_of(now.usable(peers))
            sizes = peers.sizes(OPERATION, len(shard.store), state.identity(shard))
            self._counted = now.cursor.id, _Counts(sizes.smallest, sizes.largest, sizes.total)
        return self._counted[1]

    def _steps_of_shard(self) -> int:
        """Of a dealt shard, wherever a resume stands."""
        return len(self._dataset._pass_over(self._shard, replace(self._now, cursor=Cursor())))

    def _steps_for(self, fewest: int, most: int) -> int:
        settings = self._dataset._settings
        return len(EqualSteps(settings.batch_size, settings.last_batch, fewest, most))


class ShuffledRows(_RowsInMemory):
    _shuffled: tuple[int, LoaderState] | None = None  # With the id of the cursor that it made.

    def open(self, start: LoaderState) -> OpenPass:
        dataset = self._dataset
        self._shuffle_for(start)
        if not isinstance(self._now.pending, Preparation):
            dataset.prepare_shuffle(self._fleet, seed=start.seed, epoch=start.next_epoch.epoch)
        slots = self._shard.schema.descriptions
        return OpenPass(iter(dataset), len(dataset), lambda mark: mark.state(slots).as_dict())

    def steps(self, state: LoaderState) -> int:
        if self._awaits_keys:
            self._shuffle_for(state)
        if self._is_dealt:
            return self._steps_of_shard()
        fewest, spare = divmod(self._counts().total, self._world_size)
        return self._steps_for(fewest, fewest + bool(spare))

    def check(self, resume: Resume) -> None:
        SavedState.parse(resume).require_slots(self._shard.schema.descriptions)

    def _shuffle_for(self, start: LoaderState) -> None:
        """Does nothing if the rows still lie so, as they do after a peek at the first batch."""
        dataset, now = self._dataset, self._now
        if (
            self._shuffled == (now.cursor.id, start)
            and (start.resume is None or now.cursor.start != Progress())
            and isinstance(now.shard, ShuffledShard)
            and now.shard.layout.in_order
        ):
            return
        try:
            if start.resume:
                dataset.load_state_dict(start.resume)
            dataset.global_shuffle(self._fleet, seed=start.seed, epoch=start.epoch)
        finally:
            if dataset._state.now.loaded_state:  # The shuffle failed. The loader keeps the state.
                with dataset._state.changing(OPERATION, during_load=True):
                    dataset._state.update(loaded_state=None)
        self._shuffled = self._now.cursor.id, start


class HeldRows(_RowsInMemory):
    """No row moves, so a state counts steps, and holds only while the steps stay the same."""

    def open(self, start: LoaderState) -> OpenPass:
        self.steps(start)
        dataset, first = self._dataset, start.resume["step"] if start.resume else 0
        sizes = None if self._is_dealt else self._counts()[:2]
        with every_row_in_order(dataset):
            setup = self._setup()
            opener = dataset._pass_opener(replace(self._now, cursor=Cursor()))
        for name, present in setup.items():
            if start.resume and (saved := start.resume.get(name)) != present:
                raise ConfigError(
                    f"the state's {name} was {saved}, and is now {present}: with shuffle=False, "
                    "an epoch resumes only with the same rows, trainers and batches"
                )
        one_pass = opener(slice(first, None), sizes)
        place = {"seed": start.seed, "epoch": start.epoch, **setup}
        batches = _numbered(one_pass.batches(), first + 1)
        return OpenPass(batches, len(one_pass), lambda mark: {**place, "step": mark.step})

    def steps(self, state: LoaderState) -> int:
        if self._awaits_keys:
            self._dataset.global_shuffle(self._fleet, seed=state.seed, epoch=0)
        counts = self._counts()
        with every_row_in_order(self._dataset):
            return self._steps_of_shard() if self._is_dealt else self._steps_for(*counts[:2])

    def check(self, resume: Resume) -> None:
        if "instances" not in resume:
            raise ConfigError("the state is not of an InMemoryDataset")
        checks.uint64("the state's step", resume.get("step"))

    def _setup(self) -> dict[str, Any]:
        settings, counts = self._dataset._settings, self._counts()
        return {
            "world_size": self._world_size,
            "instances": counts.total,
            "largest_shard": counts.most,
            "batch_size": settings.batch_size,
            "last_batch": settings.last_batch,
        }


class _AfterStep(NamedTuple):
    step: int


def _numbered(batches: Iterator[Batch], first: int) -> Iterator[Batch]:
    for step, batch in enumerate(batches, first):
        batch._bookmark = _AfterStep(step)
        yield batch
