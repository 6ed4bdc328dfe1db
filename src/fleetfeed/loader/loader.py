"""The public `Loader`."""

import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from fleetfeed.common import checks, metrics
from fleetfeed.common.frames import caller_level
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.fleets import peers_or_alone
from fleetfeed.dataset.in_memory import InMemoryDataset
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.store.shard import draw_seed
from fleetfeed.dataset.streaming import QueueDataset
from fleetfeed.errors import ConfigError
from fleetfeed.loader.in_memory import HeldRows, ShuffledRows
from fleetfeed.loader.lightning import FitLoop
from fleetfeed.loader.source import OPERATION, Source
from fleetfeed.loader.state import LoaderState, Resume
from fleetfeed.loader.streams import StreamedRows
from fleetfeed.proto.terms_pb2 import Terms

_REMEMBERED_STEPS = 1024


@dataclass
class _Reading:
    """How far one pass has come. A pass that the loader has left behind changes only its own."""

    start: LoaderState
    resume_after: Callable[[Any], Resume] = dict
    reads_ahead: int = 0  # The batches that its reader is known to hold back.
    given: int = 0
    bookmarks: deque[Any] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_STEPS))
    gave_all: bool = False  # A reader that knows the length never asks for one batch more.
    has_ended: bool = False

    @property
    def state(self) -> LoaderState:
        if self.has_ended:
            return self.start.next_epoch
        return self.after_steps(max(0, self.given - self.reads_ahead))

    @property
    def present_epoch(self) -> LoaderState:
        return self.start.next_epoch if self.has_ended else self.start

    def after_steps(self, steps: int) -> LoaderState:
        if steps == 0:
            return self.start
        least = self.given - len(self.bookmarks) + 1
        if not least <= steps <= self.given:
            raise ConfigError(
                f"steps is {steps}, but the latest pass has given {self.given} batches, of which "
                f"the loader remembers up to {_REMEMBERED_STEPS}"
            )
        return self.start._replace(resume=self.resume_after(self.bookmarks[steps - least]))

    def after_batch(self, batch: object) -> LoaderState:
        own = getattr(batch, "_bookmark", None)
        for behind, bookmark in enumerate(reversed(self.bookmarks)):
            if bookmark is own:
                return self.after_steps(self.given - behind)
        raise ConfigError(
            f"{batch!r:.200} is not one of the last {_REMEMBERED_STEPS} batches of this loader's "
            "latest pass; for what a transform made, use state_dict(steps=...)"
        )


class Loader:
    """Yields one epoch of a dataset for each pass, in equal steps on all trainers, and resumes.

    Every trainer must make the loader, and begin each pass. Both are collective calls.

    Args:
        dataset: A loaded `InMemoryDataset`, or a `QueueDataset`. It sets the batch size.
        fleet: The fleet. Without it, this trainer reads alone.
        seed: From 0 to 2^64 - 1. Without one, rank 0 draws it, and a loaded state replaces it.
        shuffle: Whether each epoch has an order of its own. If not, every row comes once in the
            order that the dataset has, even with `last_batch="drop"`.
        transform: A function of a batch. The loader yields what it returns.

    Attributes:
        wait_seconds (float): How long the loop has waited for batches, over all passes. That
            includes shuffles and `transform`.

    Raises:
        ConfigError: An argument is wrong, or the dataset's files are not loaded.
        FleetError: A trainer failed, or the ranks differ in their arguments or batches.

    Examples:
        >>> loader = ff.Loader(ds, fleet, seed=7)
        >>> for epoch in range(loader.epoch, 2):
        ...     print(epoch, [batch.size for batch in loader])
        0 [2, 2, 1]
        1 [2, 2, 1]
    """

    def __init__(
        self,
        dataset: DatasetBase,
        fleet: object = None,
        *,
        seed: int | None = None,
        shuffle: bool = True,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        peers = peers_or_alone(fleet, OPERATION, "reads")
        with peers.refusing_on_error(OPERATION):
            seed, shuffle = checks.optional_uint64("seed", seed), checks.flag("shuffle", shuffle)
            if transform is not None and not callable(transform):
                raise ConfigError(
                    f"transform must be a function of a batch, not {transform!r:.200}"
                )
            self._source = _source_of(dataset, fleet, shuffle)
        terms = Terms(
            routing=f"shuffle={shuffle}",
            has_seed=seed is not None,
            seed=seed,
            batch_size=dataset._settings.batch_size,
            last_batch=dataset._settings.last_batch,
        )
        drawn = peers.sizes(
            OPERATION, draw_seed() if shuffle and not peers.rank else 0, terms
        ).total
        self._seed, self._transform = seed, transform
        self._reading = _Reading(LoaderState(drawn if seed is None else seed, 0, shuffle))
        self._is_just_loaded = False
        self.wait_seconds = 0.0
        self._source.steps(self._reading.start)  # So that one rank alone may call `len`.

    @property
    def epoch(self) -> int:
        """The epoch that is being read, or else the next to be. A pass that ends moves it on."""
        return self._reading.present_epoch.epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next pass. If it is that of a loaded state, the resume holds.

        Args:
            epoch: From 0 to 2^64 - 1, and the same on every trainer.

        Raises:
            ConfigError: It is out of range, or before that of a state which was just loaded.

        Examples:
            >>> loader = ff.Loader(ds, fleet, seed=7)
            >>> loader.set_epoch(4)
            >>> batches = list(loader)
            >>> loader.epoch
            5
        """
        epoch = checks.uint64("epoch", epoch)
        if self._is_just_loaded and epoch < self.epoch:
            raise ConfigError(
                f"epoch {epoch} is before the loaded state's epoch {self.epoch}: begin the loop at "
                "loader.epoch"
            )
        if epoch != self.epoch:
            self._warn_if_skipping()
            self._reading = _Reading(self._reading.start.at_start_of(epoch))
        elif self._is_just_loaded and self._reading.start.has_positions_left:
            # Lightning never begins the pass of an epoch that it counts as done.
            FitLoop.setting_epoch().require_room_for(1, len(self))
        self._reading.gave_all = self._is_just_loaded = False

    def state_dict(self, batch: Any = None, *, steps: int | None = None) -> dict[str, Any]:
        """Returns the position, for a checkpoint. It works at any time, and calls no other trainer.

        By default that is the position after the last batch that the loader yielded. If something
        reads ahead of the training step, say which batch was the last to be trained on.

        Args:
            batch: That batch.
            steps: Or else how many batches of the latest pass were trained on.

        Returns:
            A flat dict of JSON values, always with the same keys. It is the same on every rank at
            the same step.

        Raises:
            ConfigError: The batch is not one of the last 1024 of the latest pass.

        Examples:
            >>> loader = ff.Loader(ds, fleet, seed=7)
            >>> loader.state_dict()
            {'loader_version': 1, 'seed': 7, 'epoch': 0, 'shuffle': True, 'resume': ''}
            >>> batches = list(loader)
            >>> loader.state_dict(batches[1]) == loader.state_dict(steps=2)
            True
        """
        if batch is not None and steps is not None:
            raise ConfigError("pass batch or steps, not both")
        if steps is not None:
            return self._reading.after_steps(checks.uint64("steps", steps)).as_dict()
        return (
            self._reading.state if batch is None else self._reading.after_batch(batch)
        ).as_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Sets `epoch`, and the position from which its pass goes on.

        Args:
            state: What a loader's `state_dict` returned, or a dataset's.

        Raises:
            ConfigError: The state is damaged, or is for another seed, `shuffle` or kind of dataset.
                The pass checks the rest.

        Examples:
            >>> loader = ff.Loader(ds, fleet, seed=7)
            >>> state = loader.state_dict(next(iter(loader)))
            >>> loader = ff.Loader(ds, fleet, seed=7)
            >>> loader.load_state_dict(state)
            >>> len(loader), [batch.size for batch in loader]  # the first batch is not repeated
            (3, [2, 1])
        """
        saved, shuffle = LoaderState.parse(state), self._reading.start.shuffle
        if saved.shuffle != shuffle:
            raise ConfigError(f"the state is of shuffle={saved.shuffle}, not shuffle={shuffle}")
        if shuffle and self._seed not in (None, saved.seed):
            raise ConfigError(f"seed={self._seed} contradicts the state's seed {saved.seed}")
        if saved.resume:
            self._source.check(saved.resume)
        self._reading, self._is_just_loaded = _Reading(saved), True

    def __len__(self) -> int:
        """Returns the steps of a whole epoch, also after a resume. It is equal on all ranks.

        If the dataset was loaded again since the last pass, every trainer must make the call.

        Raises:
            TypeError: The dataset is a `QueueDataset`.

        Examples:
            >>> len(ff.Loader(ds, fleet))
            3
        """
        if (steps := self._source.steps(self._reading.present_epoch)) is None:
            raise TypeError("a loader of a QueueDataset has no len")
        return steps

    def __iter__(self) -> Generator[Any, None, None]:
        """Returns a pass, which begins when its first batch is asked for.

        It shuffles, and prepares the next epoch in the background. If the pass before it was left
        early, it starts again where that one did.

        Raises:
            ConfigError: A loaded state is of other data, or does not fit the trainers.
            FleetError: The shuffle failed. The loader stands where it stood.
            DataError: A file of a `QueueDataset` cannot be read.

        Examples:
            >>> [batch["label"].tolist() for batch in ff.Loader(ds, fleet, shuffle=False)]
            [[1, 0], [1, 0], [0]]
        """
        asked = perf_counter()
        reading, batches, steps = self._begin_pass()
        for batch in self._staged(batches):
            bookmark = batch._bookmark
            if self._transform is not None:
                batch = self._transform(batch)
            reading.bookmarks.append(bookmark)
            reading.given += 1
            # A peek at a whole epoch of one batch does not end it.
            reading.gave_all = reading.given == steps and (steps > 1 or bool(reading.start.resume))
            self._note_wait(perf_counter() - asked)
            yield batch
            asked = perf_counter()
        reading.has_ended = True
        self._note_wait(perf_counter() - asked)

    @property
    def _next_start(self) -> LoaderState:
        reading = self._reading
        return reading.start.next_epoch if reading.has_ended or reading.gave_all else reading.start

    def _begin_pass(self) -> tuple[_Reading, Iterator[Batch], int | None]:
        start, fit_loop = self._next_start, FitLoop.calling()
        if start.epoch < fit_loop.epoch:
            self._warn_if_skipping()
            start = start.at_start_of(fit_loop.epoch)
        batches, steps, resume_after = self._source.open(start)
        if start.resume and steps:
            fit_loop.require_room_for(steps, self._source.steps(start) or 0)
        self._reading = _Reading(start, resume_after, fit_loop.reads_ahead)
        self._is_just_loaded = False
        return self._reading, batches, steps

    def _warn_if_skipping(self) -> None:
        if self._is_just_loaded and self._reading.start.has_positions_left:
            warnings.warn(
                f"the loaded state has rows of epoch {self.epoch} left, and a later epoch was "
                "chosen, so they are skipped",
                RuntimeWarning,
                stacklevel=caller_level(),
            )

    def _staged(self, batches: Iterator[Batch]) -> Iterator[Any]:
        """What a framework's loader does to batches before `transform`. It may read ahead."""
        return batches

    def _note_wait(self, seconds: float) -> None:
        self.wait_seconds += seconds
        metrics.add(loader_wait_seconds=seconds)


def _source_of(dataset: object, fleet: object, shuffle: bool) -> Source:
    if isinstance(dataset, QueueDataset):
        return StreamedRows(dataset, fleet)
    if isinstance(dataset, InMemoryDataset):
        return (ShuffledRows if shuffle else HeldRows)(dataset, fleet)
    raise ConfigError(f"dataset must be one of fleetfeed's, not {dataset!r:.200}")
