"""The dataset that reads its files afresh in each pass."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from typing_extensions import Self

from fleetfeed.common import checks
from fleetfeed.dataset.base import Dataset
from fleetfeed.dataset.batching.cursor import Cursor, with_positions
from fleetfeed.dataset.batching.epochs import Epochs
from fleetfeed.dataset.batching.position import STREAM, Position
from fleetfeed.dataset.batching.stream_pass import EQUAL_STEPS, StreamPass, check_position
from fleetfeed.dataset.batching.workers import WorkerCounters, WorkersPass
from fleetfeed.dataset.fleets import Membership, peers_of
from fleetfeed.dataset.loading.bad_lines import SkippedLines
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.stream_epochs import StreamEpochs
from fleetfeed.errors import ConfigError
from fleetfeed.proto.terms_pb2 import Terms

_log = logging.getLogger("fleetfeed")


class StreamDataset(Dataset):
    """The core of `QueueDataset`."""

    def __init__(self) -> None:
        super().__init__()
        self._cursor = Cursor(Position())
        self._is_lent = False  # Only a loader reads it, and keeps the position.
        self._left_out = 0
        self._skipped = SkippedLines()
        self._shared_files: str | None = None  # Of the last whole pass, like the two above.

    def __copy__(self) -> Self:
        twin = super().__copy__()
        twin._cursor = Cursor(self._start)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """For another process, which has no part in this one's fleet."""
        fleet = ALONE if self._fleet is ALONE else None
        own = {"_cursor": Cursor(self._start), "_workers": WorkerCounters()}
        return vars(self) | own | {"_fleet": fleet, "_default_share": None}

    def shuffle_files(self, seed: int, epoch: int = 0) -> None:
        """Shuffles the order in which later passes read this trainer's files.

        The seed and epoch also decide the order of the rows in the `shuffle_buffer`.

        Args:
            seed: From 0 to 2^64 - 1. The same seed and epoch give the same order.
            epoch: From 0 to 2^64 - 1.

        Raises:
            ConfigError: An argument is out of range, or contradicts a state that was just loaded.

        Examples:
            >>> stream.shuffle_files(seed=7, epoch=1)
        """
        order = Position(checks.uint64("seed", seed), checks.uint64("epoch", epoch), shuffle=True)
        start = self._start
        if start.step and order == start.at_start_of(start.epoch):
            return
        if self._has_loaded_state:
            saved = f"seed {start.seed} and epoch {start.epoch}"
            raise ConfigError(
                f"the loaded state is of {saved if start.shuffle else 'files in list order'}, "
                f"not of seed {order.seed} and epoch {order.epoch}"
            )
        self._move_to(order)

    def state_dict(self, batch: Any = None) -> dict[str, Any]:
        """Returns the position in the pass, for a checkpoint. Before a pass, that is its start.

        Args:
            batch: The last batch that you trained on. Pass it if something reads ahead. The default
                is the last batch that the dataset yielded.

        Returns:
            A small dict of JSON values, always with the same keys. With `equal_steps`, it is the
            same on every rank at the same step. Otherwise it is this trainer's own.

        Raises:
            ConfigError: `batch` is not a stream's, or is missing although something reads ahead.
                Or worker processes read the pass.

        Examples:
            >>> stream.state_dict(next(iter(stream)))["step"]
            1
        """
        position = getattr(batch, "_position", None)
        if isinstance(position, Position) and position.basis.get("kind") == STREAM:
            return position.as_state()
        if self._workers.workers_began(self._cursor.id):
            raise ConfigError("a pass that worker processes read has no state: use num_workers=0")
        if batch is not None:
            raise ConfigError(f"{batch!r:.200} is not a batch of a QueueDataset")
        if self._is_lent:
            raise ConfigError("a loader reads this dataset, so save the loader's state_dict()")
        self._cursor.require_no_reader_ahead("pass the last batch that was trained on")
        return self._cursor.position.as_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes a pass, in the order of the state's seed and epoch.

        Passes then start at the saved position, until one of them has run to its end.

        Args:
            state: What `state_dict` returned, for the same files, number of trainers, `batch_size`
                and `shuffle_buffer`.

        Raises:
            ConfigError: The state is damaged. The pass checks the rest.

        Examples:
            >>> state = stream.state_dict(next(iter(stream)))
            >>> stream.load_state_dict(state)
            >>> [batch.size for batch in stream]  # the first batch is not repeated
            [2, 1]
        """
        check_position(position := Position.parse(state))
        self._move_to(position)

    def __iter__(self) -> Iterator[Batch]:
        """Starts a pass. Leaving the loop early ends its threads and pipe commands.

        Raises:
            DataError: A file cannot be read, or the pass has reached a bad line.
            ConfigError: A setting, such as `merge_size`, needs an `InMemoryDataset`. Or a loaded
                state is of other files or settings.

        Examples:
            >>> [batch["label"].tolist() for batch in stream]
            [[1, 0], [1, 0], [0]]
        """
        return self._read(ALONE)

    def equal_steps(self, fleet: object = None) -> Iterator[Batch]:
        """Starts a pass that has the same number of batches on every trainer.

        A trainer that runs out yields empty batches until all have. With `last_batch="drop"`, all
        stop with the first that runs out.

        Args:
            fleet: The default is the dataset's own. Every trainer must make the call.

        Returns:
            The batches. The iterator makes a collective call every 8 steps.

        Raises:
            FleetError: A trainer failed, or the ranks differ in their shared files, settings or
                loaded states.
            DataError: A file cannot be read, or the pass has reached a bad line.

        Examples:
            >>> [batch.size for batch in stream.equal_steps(fleet)]
            [2, 2, 1]
        """
        return self._read(self._peers_for(fleet, EQUAL_STEPS))

    def get_left_out_size(self, fleet: object = None) -> int:
        """Returns the number of rows that the last whole pass left out with `last_batch="drop"`.

        Args:
            fleet: With a fleet, this is a collective call that counts all trainers' rows.

        Raises:
            FleetError: A trainer failed, or the ranks passed different lists with `share_among`.

        Examples:
            >>> stream.update_settings(last_batch="drop")
            >>> batches = list(stream)
            >>> stream.get_left_out_size()
            1
        """
        peers = peers_of(fleet, "get_left_out_size")
        own = self._left_out if (by_workers := self._workers.left_out) is None else by_workers
        return peers.total("get_left_out_size", own, Terms(shared_files=self._shared_files))

    def get_skipped_lines(self) -> SkippedLines:
        """Returns the lines that `on_error="skip"` left out of the last whole pass.

        Examples:
            >>> stream.get_skipped_lines().count
            0
        """
        return self._skipped

    @property
    def _start(self) -> Position:
        """Of the next pass. A resume holds until a pass has given all that is left."""
        start = self._cursor.start
        if not self._cursor.is_spent:
            return start
        # Without `shuffle_files` nobody says which epoch it is, so the passes are counted.
        return start.at_start_of(start.epoch) if start.shuffle else start.next_epoch

    @property
    def _has_loaded_state(self) -> bool:
        return not (self._cursor.start.is_start or self._cursor.has_begun)

    def _move_to(self, start: Position) -> None:
        self._cursor, self._is_lent = Cursor(start), False
        self._workers.note_change()

    def _list(self, listing: Listing, fleet: object) -> None:
        """Other files give up a resume, unless it has yet to begin and so may be meant for them."""
        super()._list(listing, fleet)
        if self._cursor.has_begun:
            self._move_to(self._start.at_start_of(self._start.epoch))

    def _read(self, peers: Peers) -> Iterator[Batch]:
        start = self._start
        with peers.refusing_on_error(EQUAL_STEPS):
            one_pass = StreamPass(
                self._listing, self._settings, start, peers=peers, on_end=self._note_end
            )
        self._cursor, self._is_lent = Cursor(start), False  # A new one, which no worker has read.
        return self._cursor.follow(start, with_positions(one_pass.batches()))

    def _epochs(self, fleet: Membership) -> Epochs:
        self._is_lent = not self._cursor.has_begun
        return StreamEpochs(
            self._listing, self._settings, self._has_loaded_state, fleet, self._note_end
        )

    def _for_workers(self) -> WorkersPass:
        opener = partial(StreamPass, self._listing, self._settings, self._start)
        return WorkersPass(opener, self._workers, self._cursor.id)

    def _note_end(self, one_pass: StreamPass) -> None:
        self._left_out, self._skipped = one_pass.left_out, one_pass.stream.skipped
        self._shared_files = one_pass.stream.inputs.shared_files or "none"
        self._workers.forget_left_out()
        if self._left_out:
            _log.info("last_batch='drop' left %d instances out of this pass", self._left_out)
