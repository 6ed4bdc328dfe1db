"""The datasets that read their files afresh in each pass."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from fleetfeed.common import checks
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.batching.stream_cursor import StreamCursor
from fleetfeed.dataset.batching.stream_pass import StreamPass
from fleetfeed.dataset.batching.stream_state import StreamOrder, StreamState
from fleetfeed.dataset.batching.workers import WorkersPass
from fleetfeed.dataset.fleets import peers_of
from fleetfeed.dataset.formats.instant_writer import write_records
from fleetfeed.dataset.loading.bad_lines import SkippedLines
from fleetfeed.dataset.options import UseVar
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.variables import variable_list
from fleetfeed.dataset.settings import BINARY_FEED, Settings
from fleetfeed.errors import ConfigError
from fleetfeed.proto.terms_pb2 import Terms

_log = logging.getLogger("fleetfeed")


class QueueDataset(DatasetBase):
    """Streams files of any size in bounded memory. Each pass reads them again, in list order.

    It has the same settings and batches as `InMemoryDataset`, but no `len`. It shuffles its files,
    and its rows as far as the setting `shuffle_buffer` reaches.

    Examples:
        >>> stream = ff.QueueDataset()
        >>> stream.init(batch_size=2, use_var=slots)
        >>> stream.set_filelist("clicks.txt")
        >>> [batch.size for batch in stream]
        [2, 2, 1]
    """

    def __init__(self) -> None:
        super().__init__()
        self._cursor = StreamCursor()
        self._left_out = 0
        self._skipped = SkippedLines()
        self._shared_files: str | None = None  # Of the last whole pass, like the two above.

    def __setstate__(self, state: dict[str, Any]) -> None:
        QueueDataset.__init__(self)  # A pickle of an earlier release lacks some attributes.
        vars(self).update(state)
        if order := vars(self).pop("_file_order", None):
            self._cursor = StreamCursor(StreamState(StreamOrder(order[0], order[1], True)))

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
        order = StreamOrder(checks.uint64("seed", seed), checks.uint64("epoch", epoch), True)
        self._cursor = self._cursor.on(self._listing).in_order(order)
        self._workers.note_change()

    def state_dict(self, batch: Any = None) -> dict[str, Any]:
        """Returns the position in the pass, for a checkpoint. Before a pass, that is its start.

        Args:
            batch: The last batch that you trained on. Pass it if something reads ahead. The default
                is the last batch that the dataset yielded.

        Returns:
            A small dict of JSON values, always with the same keys. With `equal_steps`, it is the
            same on every rank at the same step. Otherwise it is this trainer's own.

        Raises:
            ConfigError: `batch` is not a stream's, or worker processes read the pass.

        Examples:
            >>> batch = next(iter(stream))
            >>> stream.state_dict()["step"]
            1
        """
        cursor = self._cursor.on(self._listing)
        if batch is None and not self._workers.workers_began(cursor.id):
            return (cursor.latest or cursor.start).as_dict()
        if isinstance(state := getattr(batch, "_bookmark", None), StreamState):
            return state.as_dict()
        if self._workers.workers_began(cursor.id):
            raise ConfigError("a pass that worker processes read has no state: use num_workers=0")
        raise ConfigError(f"{batch!r:.200} is not a batch of a QueueDataset")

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
        self._cursor = StreamCursor(StreamState.parse(state))
        self._workers.note_change()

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
        one_pass = self._pass_opener()()
        return self._follow(one_pass, self._new_cursor().follow(one_pass.batches()))

    def equal_steps(self, fleet: object) -> Iterator[Batch]:
        """Starts a pass that has the same number of batches on every trainer.

        A trainer that runs out yields empty batches until all have. With `last_batch="drop"`, all
        stop with the first that runs out.

        Args:
            fleet: The fleet. Every trainer must make the call.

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
        if (peers := peers_of(fleet, "equal_steps")).world_size == 1:
            return iter(self)
        with peers.refusing_on_error("equal_steps"):
            one_pass = self._pass_opener()(peers=peers)
        return self._follow(one_pass, self._new_cursor().follow(one_pass.equal_steps()))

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
        return peers.sizes("get_left_out_size", own, Terms(shared_files=self._shared_files)).total

    def get_skipped_lines(self) -> SkippedLines:
        """Returns the lines that `on_error="skip"` left out of the last whole pass.

        Examples:
            >>> stream.get_skipped_lines().count
            0
        """
        return self._skipped

    def _begin_epoch(self, seed: int, epoch: int, shuffle: bool) -> None:
        """For a loader: the next pass is all of this epoch, whatever state was loaded."""
        self._cursor = StreamCursor(StreamState(StreamOrder(seed, epoch, shuffle)))
        self._workers.note_change()

    def _for_workers(self) -> WorkersPass:
        return WorkersPass(self._pass_opener(), self._workers, self._cursor.id)

    def _pass_opener(self) -> Callable[..., StreamPass]:
        """A function that opens a pass over some of the files, in this process or in a worker."""
        if self._settings.merges or self._settings.shuffle_by_uid:
            raise ConfigError("merging and shuffle_by_uid need an InMemoryDataset")
        if self._settings.grouping or self._settings.enable_pv_merge:
            raise ConfigError("groups and page views need an InMemoryDataset")
        start = self._cursor.on(self._listing).start
        return partial(StreamPass, self._listing, self._settings, start)

    def _new_cursor(self) -> StreamCursor:
        self._cursor = StreamCursor(self._cursor.on(self._listing).start, self._listing)
        return self._cursor

    def _follow(self, one_pass: StreamPass, batches: Iterator[Batch]) -> Iterator[Batch]:
        yield from batches
        self._left_out, self._skipped = one_pass.left_out, one_pass.stream.skipped
        self._shared_files = one_pass.stream.inputs.shared_files or "none"
        self._workers.forget_left_out()
        if self._left_out:
            _log.info("last_batch='drop' left %d instances out of this pass", self._left_out)


class FileInstantDataset(QueueDataset):
    """A `QueueDataset` for local files of binary records, which it maps into memory.

    Examples:
        >>> records = ff.FileInstantDataset.write("clicks.bin", slots, ds)
        >>> binary = ff.FileInstantDataset()
        >>> binary.init(batch_size=4, use_var=slots)
        >>> binary.set_filelist("clicks.bin")
        >>> [batch.size for batch in binary]
        [4, 1]
    """

    _defaults = Settings(data_feed_type=BINARY_FEED)

    @staticmethod
    def write(
        path: str | os.PathLike[str], use_var: UseVar, batches: Iterable[Mapping[str, Any]]
    ) -> int:
        """Writes a file of binary records, whole or not at all.

        Args:
            path: The file to write.
            use_var: The slots of a record, in order.
            batches: A dataset, or mappings from each slot's name to an array, a `Ragged` or a list
                of rows. A dataset gives what a pass does, features included, but no padding.

        Returns:
            The number of records.

        Raises:
            ConfigError: A batch does not fit the slots, or a row has over 65,535 values in a slot.

        Examples:
            >>> ff.FileInstantDataset.write("one.bin", slots, [{"label": [1], "tags": [[7, 8]]}])
            1
        """
        return write_records(checks.path("path", path), variable_list("use_var", use_var), batches)
