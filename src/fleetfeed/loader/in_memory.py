"""The epochs of an `InMemoryDataset`, shuffled or as it holds its rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fleetfeed.common import checks
from fleetfeed.dataset.batching.cursor import Cursor
from fleetfeed.dataset.batching.resume import Progress, SavedState
from fleetfeed.dataset.batching.steps import EqualSteps
from fleetfeed.dataset.fleets import peers_of
from fleetfeed.dataset.in_memory import InMemoryDataset
from fleetfeed.dataset.paddle import page_views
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
from fleetfeed.proto.terms_pb2 import Terms

_SPARE_BITS = 20  # So that the sum over all ranks fits in 64.


class _Counts(NamedTuple):
    """The rows of the smallest shard, of the largest, and of all."""

    fewest: int
    most: int
    total: int


class _RowsInMemory(Source):
    def __init__(self, dataset: InMemoryDataset, fleet: object) -> None:
        self._dataset, self._fleet = dataset, fleet
        self._world_size = peers_of(fleet, None).world_size
        self._counted: tuple[object, _Counts] | None = None  # With what tells the shard.

    @property
    def _now(self) -> Snapshot:
        now = self._dataset._state.now
        refuse_state_in_dataset(now.loaded_state is not None)
        return now

    @property
    def _shard(self) -> Shard:
        return self._dataset._shard_of(self._now)

    @property
    def _splits_page_views(self) -> bool:
        """Whether a batch counts the instances of page views, as it does outside phase 1."""
        return page_views.reads_their_instances(self._shard, self._dataset._settings)

    @property
    def _batched(self) -> Shard:
        """The shard whose rows a batch counts."""
        return self._shard.ungrouped if self._splits_page_views else self._shard

    @property
    def _batch_size(self) -> int:
        settings = self._dataset._settings
        in_views = page_views.reads_page_views(self._shard, settings)
        return settings.pv_batch_size if in_views else settings.batch_size

    @property
    def _is_dealt(self) -> bool:
        """Whether a shuffle across these trainers made the shard, which then has equal steps.

        A selection has the fleet's numbers too, but any share of the rows.
        """
        shard = self._batched
        return isinstance(shard, ShuffledShard) and shard.layout.world_size == self._world_size

    @property
    def _awaits_keys(self) -> bool:
        """Whether only a shuffle can tell the steps, as it groups, merges or routes by key."""
        shard, settings = self._shard, self._dataset._settings
        if settings.grouping or shard.groups:
            return not shard.has_groups_for(settings.grouping, self._world_size)
        key = routing_of(shard, settings).key_of(shard)
        if self._is_dealt and isinstance(shard, ShuffledShard):
            return shard.layout.key != key
        return key is not None

    def _counts(self) -> _Counts:
        """One collective call for each shard."""
        now, state, shard = self._now, self._dataset._state, self._batched
        which = now.cursor.id, shard.groups and shard.groups.grouping
        if self._counted is None or self._counted[0] != which:
            peers = peers_of(self._fleet, OPERATION)
            with peers.refusing_on_error(OPERATION):
                now.usable(peers)
            sizes = peers.sizes(OPERATION, len(shard.rows), state.identity(self._shard))
            self._counted = which, _Counts(sizes.smallest, sizes.largest, sizes.total)
        return self._counted[1]

    def _steps_of_shard(self) -> int:
        """Of a dealt shard, wherever a resume stands."""
        return len(self._dataset._pass_over(self._shard, replace(self._now, cursor=Cursor())))

    def _steps_for(self, fewest: int, most: int) -> int:
        return len(EqualSteps(self._batch_size, self._dataset._settings.last_batch, fewest, most))

    def _agree_on_pass(self, first_step: int) -> str:
        """Returns a checksum of all trainers' rows in their order."""
        peers = peers_of(self._fleet, OPERATION)
        with peers.refusing_on_error(OPERATION):
            own = self._shard.checksum_in_order * (2 * peers.rank + 1) % 2**64 >> _SPARE_BITS
        terms = Terms(
            loaded_state=f"step {first_step}",
            batch_size=self._batch_size,
            features=self._dataset._settings.features_digest,
        )
        return f"{peers.sizes(OPERATION, own, terms).total:x}"

    def _open_by_steps(self, start: LoaderState) -> OpenPass:
        """A pass whose state counts steps, and so holds only while the steps stay the same."""
        counts, first = self._counts(), start.resume["step"] if start.resume else 0
        setup = {
            "world_size": self._world_size,
            "instances": counts.total,
            "largest_shard": counts.most,
            "batch_size": self._batch_size,
            "last_batch": self._dataset._settings.last_batch,
            "checksum": self._agree_on_pass(first),
        }
        for name, present in setup.items():
            if start.resume and (saved := start.resume.get(name)) != present:
                raise ConfigError(
                    f"the state's {name} was {saved}, and is now {present}: it counts steps, so "
                    "its epoch resumes only with the same rows, order, trainers and batches"
                )
        opener = self._dataset._pass_opener(replace(self._now, cursor=Cursor()))
        one_pass = opener(slice(first, None), counts[:2])
        place = {"counts": "steps", "seed": start.seed, "epoch": start.epoch, **setup}
        batches = _numbered(one_pass.batches(), first + 1)
        return OpenPass(batches, len(one_pass), lambda mark: {**place, "step": mark.step})


class ShuffledRows(_RowsInMemory):
    _shuffled: tuple[int, LoaderState] | None = None  # With the id of the cursor that it made.

    def open(self, start: LoaderState) -> OpenPass:
        dataset = self._dataset
        self._shuffle_for(start)
        if not isinstance(self._now.pending, Preparation):
            dataset.prepare_shuffle(self._fleet, seed=start.seed, epoch=start.next_epoch.epoch)
        if start.resume and _counts_steps(start.resume) != self._splits_page_views:
            raise ConfigError("the state is of another phase of page views: set that one first")
        if self._splits_page_views:
            return self._open_by_steps(start)
        slots = self._shard.schema.descriptions
        return OpenPass(iter(dataset), len(dataset), lambda mark: mark.state(slots).as_dict())

    def steps(self, state: LoaderState) -> int:
        # Page views differ in size, so each epoch gives a trainer another number of instances.
        if self._awaits_keys or self._splits_page_views:
            self._shuffle_for(state)
        if self._is_dealt:
            return self._steps_of_shard()
        fewest, spare = divmod(self._counts().total, self._world_size)
        return self._steps_for(fewest, fewest + bool(spare))

    def check(self, resume: Resume) -> None:
        if _counts_steps(resume):
            checks.uint64("the state's step", resume.get("step"))
        else:
            SavedState.parse(resume).require_slots(self._shard.schema.descriptions)

    def _shuffle_for(self, start: LoaderState) -> None:
        """Does nothing if the rows still lie so, as they do after a peek at the first batch."""
        dataset, now = self._dataset, self._now
        if start.resume and _counts_steps(start.resume):
            start = start.at_start_of(start.epoch)
        if (
            self._shuffled == (now.cursor.id, start)
            and (start.resume is None or now.cursor.start != Progress())
            and isinstance(now.shard, ShuffledShard)
            and now.shard.layout.in_order
            and not self._awaits_keys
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
    """No row moves, unless the settings ask for groups or keys that the rows do not have yet."""

    def open(self, start: LoaderState) -> OpenPass:
        self.steps(start)
        with every_row_in_order(self._dataset):
            return self._open_by_steps(start)

    def steps(self, state: LoaderState) -> int:
        if self._awaits_keys:
            self._dataset.global_shuffle(self._fleet, seed=state.seed, epoch=0)
        with every_row_in_order(self._dataset):
            return self._steps_for(*self._counts()[:2])

    def check(self, resume: Resume) -> None:
        if not _counts_steps(resume):
            raise ConfigError("the state is not of an InMemoryDataset")
        checks.uint64("the state's step", resume.get("step"))


def _counts_steps(resume: Resume) -> bool:
    return resume.get("counts") == "steps"


class _AfterStep(NamedTuple):
    step: int


def _numbered(batches: Iterator[Batch], first: int) -> Iterator[Batch]:
    for step, batch in enumerate(batches, first):
        batch._bookmark = _AfterStep(step)
        yield batch
