"""The loader: one position, which each pass begins at and moves. docs/training.md has the rules.

A resume is `load_state_dict`, which moves the `Tracker` to the saved `Position`, and then an
ordinary pass. The dataset's `Epochs` put the rows in that epoch's order, check them against the
position's basis, and give the batches that are left. Each carries the position after it.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from time import perf_counter
from typing import Any, Protocol

from fleetfeed.common import checks, metrics
from fleetfeed.common.seeds import draw_seed
from fleetfeed.dataset.base import Dataset
from fleetfeed.dataset.batching.cursor import Cursor
from fleetfeed.dataset.batching.epochs import LOADER, Epochs
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.fleets import peers_of
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.errors import ConfigError
from fleetfeed.proto.terms_pb2 import Terms

Placed = Iterator[tuple[Position, Any]]  # Batches, each with the position after it.
_MOST_PEEKS = 8  # In a row. Frameworks take one or two, and people a few.


class Framework(Protocol):
    """A framework that tells, through its own hooks, how far it has trained."""

    is_endless: bool  # It counts an epoch's steps itself, so its loop runs on into the next epoch.

    @property
    def position(self) -> Position: ...


class Tracker:
    """Keeps a loader's position. Its `cursor` follows the latest pass.

    | The latest pass        | `position`, which is saved | `next_start`       |
    |------------------------|----------------------------|--------------------|
    | Is at its first batch  | After that batch           | Where it began     |
    | Was dropped there      | Where it began: a peek     | Where it began     |
    | Came further           | After its latest batch     | The same           |
    | Is at its last batch   | The end of this epoch      | The next epoch     |
    | Is done with that one  | The next epoch             | The next epoch     |
    """

    def __init__(self, start: Position) -> None:
        self.framework: Framework | None = None
        self.move_to(start)

    @property
    def position(self) -> Position:
        cursor = self.cursor
        return cursor.position.onward if cursor.has_ended else cursor.position

    @property
    def next_start(self) -> Position:
        cursor = self.cursor
        if cursor.is_peek:
            return cursor.start
        return cursor.position.onward if cursor.is_spent else cursor.position

    def move_to(self, position: Position) -> None:
        """A pass that is still open no longer moves the position."""
        self.cursor, self._peeks = Cursor(position, is_exclusive=True), 0
        self._loaded: Position | None = None
        self.chosen_epoch: int | None = None

    def ensure_at(self, position: Position) -> None:
        """Spares a pass that has just begun there, as it has if a framework fetches ahead."""
        if self.cursor.is_peek and self.cursor.is_open and self.cursor.start == position:
            self._peeks = 0
        else:
            self.move_to(position)

    def load(self, saved: Position) -> None:
        self.move_to(saved)
        self._loaded = saved

    def choose_epoch(self, epoch: int) -> None:
        start = self.next_start
        if start is not self._loaded or epoch != start.epoch:
            self.ensure_at(start.at_start_of(epoch))
            self.chosen_epoch = epoch

    def read(self, batches_from: Callable[[Position], Placed]) -> Generator[Any, None, None]:
        """One loop over the loader."""
        while True:
            start = self._start_of_pass()
            with closing(self.cursor.follow(start, batches_from(start))) as one_pass:
                for given, batch in enumerate(one_pass):
                    self._peeks = 0 if given or self._is_whole_epoch else self._peeks + 1
                    yield batch
            self._peeks = 0
            # The pass before was left at a stream's last batch, which nobody knew to be the last.
            was_over = not (self.cursor.given or start.is_start or start is self._loaded)
            if not (was_over or (self.framework and self.framework.is_endless)):
                return

    @property
    def _is_whole_epoch(self) -> bool:
        """A peek at an epoch of one batch leaves no row out."""
        return self.cursor.start.is_start and self.cursor.position.is_over

    def _start_of_pass(self) -> Position:
        if not (self.cursor.is_peek or self.cursor.is_spent):
            self.cursor.require_no_reader_ahead(
                "before the next pass, say how far you have trained with "
                "load_state_dict(loader.state_dict(steps=n)), or choose an epoch with set_epoch"
            )
        if self._peeks >= _MOST_PEEKS:
            self._peeks = 0
            raise ConfigError(
                f"the last {_MOST_PEEKS} passes were dropped after one batch, so each was a peek "
                "and gave the same rows: call iter(loader) once, and next() on that in each step; "
                "if the same rows are meant, call set_epoch(loader.epoch) before each peek"
            )
        return self.next_start


class Loader:
    """Yields a dataset's epochs in equal steps on all trainers, and knows its position in them.

    A pass begins at the position and ends with that epoch. Every trainer must make the loader,
    and begin each pass. Both are collective calls.

    Args:
        dataset: A loaded `InMemoryDataset`, or a `QueueDataset`. It sets the batch size.
        fleet: The default is the dataset's own.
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
        >>> loader = ff.Loader(ds, seed=7)
        >>> for epoch in range(loader.epoch, 2):
        ...     print(epoch, [batch.size for batch in loader])
        0 [2, 2, 1]
        1 [2, 2, 1]
    """

    def __init__(
        self,
        dataset: Dataset,
        fleet: object = None,
        *,
        seed: int | None = None,
        shuffle: bool = True,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            with peers_of(fleet, LOADER).refusing_on_error(LOADER):
                raise ConfigError(f"dataset must be one of fleetfeed's, not {dataset!r:.200}")
        self._dataset, self._fleet = dataset, dataset._membership(fleet, LOADER)
        with collectives.collective_call(self._fleet.peers(), LOADER) as exchange:
            seed, shuffle = checks.optional_uint64("seed", seed), checks.flag("shuffle", shuffle)
            self._check_options(transform)
            terms = Terms(routing=f"shuffle={shuffle}", has_seed=seed is not None, seed=seed)
            collectives.compare(exchange, terms)
            drawn = collectives.gathered_numbers(exchange, draw_seed() if shuffle else 0)[0]
        self._given_seed, self._transform = seed, transform
        self._tracker = Tracker(Position(drawn if seed is None else seed, 0, shuffle))
        self.wait_seconds = 0.0
        self._epochs.prepare(self._tracker.position)

    @property
    def epoch(self) -> int:
        """The epoch that is being read, or else the next to be. A pass that ends moves it on."""
        return self._tracker.position.epoch

    def set_epoch(self, epoch: int) -> None:
        """Goes to the start of an epoch. A state that was just loaded stays, if it is of that one.

        Args:
            epoch: From 0 to 2^64 - 1, and the same on every trainer.

        Raises:
            ConfigError: It is out of range.

        Examples:
            >>> loader = ff.Loader(ds, seed=7)
            >>> loader.set_epoch(4)
            >>> batches = list(loader)
            >>> loader.epoch
            5
        """
        self._tracker.choose_epoch(checks.uint64("epoch", epoch))

    def state_dict(self, batch: Any = None, *, steps: int | None = None) -> dict[str, Any]:
        """Returns the position, for a checkpoint. It calls no other trainer.

        By default that is the position after the last batch that the loader yielded. If something
        reads ahead of the training step, say which batch was the last to be trained on.

        Args:
            batch: That batch.
            steps: Or else how many batches of the latest pass were trained on.

        Returns:
            A flat dict of JSON values, always with the same keys. It is the same on every rank at
            the same step.

        Raises:
            ConfigError: The batch is not one of the last 1024 of the latest pass. Or none is
                given, although another thread or a framework may have read ahead.

        Examples:
            >>> loader = ff.Loader(ds, seed=7)
            >>> loader.state_dict()
            {'loader_version': 2, 'seed': 7, 'epoch': 0, 'shuffle': True, 'resume': ''}
            >>> batches = list(loader)
            >>> loader.state_dict(batches[1]) == loader.state_dict(steps=2)
            True
        """
        if batch is not None and steps is not None:
            raise ConfigError("pass batch or steps, not both")
        tracker = self._tracker
        if steps is not None:
            position = tracker.cursor.after_steps(checks.uint64("steps", steps))
        elif batch is not None:
            position = tracker.cursor.after_batch(batch)
        elif tracker.framework:
            position = tracker.framework.position
        else:
            tracker.cursor.require_no_reader_ahead(
                "say how far you have trained, with state_dict(batch) or state_dict(steps=n); if "
                "all of the pass is trained, set_epoch(loader.epoch) says so too"
            )
            position = tracker.position
        return self._as_saved(position).as_loader_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Sets `epoch`, and the position from which its pass goes on.

        Args:
            state: What a loader's `state_dict` returned, or a dataset's.

        Raises:
            ConfigError: The state is damaged, or is for another seed, `shuffle` or kind of dataset.
                The pass checks the rest.

        Examples:
            >>> loader = ff.Loader(ds, seed=7)
            >>> state = loader.state_dict(next(iter(loader)))
            >>> loader = ff.Loader(ds, seed=7)
            >>> loader.load_state_dict(state)
            >>> len(loader), [batch.size for batch in loader]  # the first batch is not repeated
            (3, [2, 1])
        """
        saved, shuffle = Position.parse(state), self._tracker.position.shuffle
        if saved.shuffle != shuffle:
            raise ConfigError(f"the state is of shuffle={saved.shuffle}, not shuffle={shuffle}")
        if shuffle and self._given_seed not in (None, saved.seed):
            raise ConfigError(f"seed={self._given_seed} contradicts the state's seed {saved.seed}")
        self._epochs.check(saved)
        self._tracker.load(saved)

    def __len__(self) -> int:
        """Returns the steps of a whole epoch, also after a resume. It is equal on all ranks.

        It moves no row. If the dataset has changed since the last pass, every trainer must make
        the call.

        Raises:
            TypeError: The dataset is a `QueueDataset`, or has changed so that its groups or keys
                await the next pass.

        Examples:
            >>> len(ff.Loader(ds))
            3
        """
        return self._epochs.steps(self._tracker.position)

    def __iter__(self) -> Generator[Any, None, None]:
        """Returns a pass, which begins when its first batch is asked for.

        Across hosts, its rows are fetched while you train. If the pass before it was left early, it
        goes on from there, unless that was a peek at one batch.

        Raises:
            ConfigError: The position is of other data, or does not fit the trainers. Or the last
                8 passes were all peeks, or a later pass has moved the position.
            FleetError: The shuffle or a trainer failed. The loader stands after its last batch.
            DataError: A file of a `QueueDataset` cannot be read.

        Examples:
            >>> [batch["label"].tolist() for batch in ff.Loader(ds, shuffle=False)]
            [[1, 0], [1, 0], [0]]
        """
        asked = perf_counter()
        with closing(self._tracker.read(self._batches_from)) as batches:
            for batch in batches:
                self._note_wait(asked)
                yield batch
                asked = perf_counter()
        self._note_wait(asked)

    @property
    def _epochs(self) -> Epochs:
        return self._dataset._epochs(self._fleet)

    def _batches_from(self, start: Position) -> Placed:
        return map(self._placed, self._staged(self._epochs.open(start).batches()))

    def _placed(self, batch: Any) -> tuple[Position, Any]:
        return batch._position, batch if self._transform is None else self._transform(batch)

    def _note_wait(self, asked: float) -> None:
        self.wait_seconds += (seconds := perf_counter() - asked)
        metrics.add(loader_wait_seconds=seconds)

    # A framework's loader overrides these.

    def _check_options(self, transform: object) -> None:
        if transform is not None and not callable(transform):
            raise ConfigError(f"transform must be a function of a batch, not {transform!r:.200}")

    def _staged(self, batches: Iterator[Batch]) -> Iterator[Any]:
        """What is done to batches before `transform`. It may read ahead."""
        return batches

    def _as_saved(self, position: Position) -> Position:
        return position
