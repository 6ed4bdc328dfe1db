"""The dataset that holds a trainer's instances in memory."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from typing_extensions import Self

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.common.seeds import draw_seed
from fleetfeed.dataset.base import Dataset
from fleetfeed.dataset.batching.cursor import Cursor, with_positions
from fleetfeed.dataset.batching.epochs import Epochs
from fleetfeed.dataset.batching.position import SHUFFLED, Position
from fleetfeed.dataset.batching.shard_pass import ShardPass, basis_of, batched, draws_of
from fleetfeed.dataset.batching.workers import WorkersPass
from fleetfeed.dataset.features.scan import Scan, small_parts
from fleetfeed.dataset.features.selections import Candidates
from fleetfeed.dataset.fleets import Membership, peers_of, process_peers
from fleetfeed.dataset.loading.bad_lines import SkippedLines
from fleetfeed.dataset.memory_epochs import MemoryEpochs
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.exchange import PREPARE, SHUFFLE, Peers
from fleetfeed.dataset.shuffle.grouping import grouped_locally
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.shuffle.terms import combined, row_terms
from fleetfeed.dataset.shuffle_call import ShuffleCall
from fleetfeed.dataset.state import DatasetState, Snapshot
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.load import Load
from fleetfeed.dataset.store.shard import Shard, ShuffledShard, ShuffleLayout
from fleetfeed.errors import ConfigError

_log = logging.getLogger("fleetfeed")


class MemoryDataset(Dataset):
    """The core of `InMemoryDataset`."""

    def __init__(self) -> None:
        super().__init__()
        self._state = DatasetState(self._workers)
        self._is_selection = False

    def __copy__(self) -> Self:
        twin, now = super().__copy__(), self._state.now
        twin._state = DatasetState(twin._workers)
        twin._state.now = replace(
            now, cursor=Cursor(now.start), pending=None, is_lent=False, loan=None
        )
        return twin

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Reads this trainer's files, in list order. It never waits for other trainers.

        The new data replaces the old only when all of it has been read. After a failed load you can
        still read the old data, but collective calls on the dataset fail until a load succeeds.

        Args:
            is_shuffle: Whether to follow the load with a `local_shuffle`.

        Raises:
            DataError: A file cannot be read, a line is bad, or the rows do not fit in memory,
                or with `spill_dir` on disk.
            ConfigError: The settings do not fit together, or a preload is running.

        Examples:
            >>> ds.load_into_memory()
            >>> ds.get_memory_data_size()
            5
        """
        if isinstance(is_shuffle, (str, os.PathLike, list)):
            raise ConfigError("is_shuffle must be True or False; files go to set_filelist")
        with self._state.changing("load_into_memory"):
            shuffles_rows = is_shuffle and not self._settings.grouping
            self._finish_load(self._new_load(self._settings), shuffles_rows)
        if is_shuffle and not shuffles_rows:
            self.local_shuffle()

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """Starts a load in the background, and returns at once.

        The files are listed in the background too, so errors in the input, even a missing file,
        come from `wait_preload_done`. Until then you can read the old data, but not change it.

        Args:
            thread_num: Reader threads for this load. The default is the dataset's setting.

        Raises:
            ConfigError: `thread_num` is wrong, or a preload is already running.

        Examples:
            >>> ds.preload_into_memory()
            >>> labels = [batch["label"] for batch in ds]  # still the old data
            >>> ds.wait_preload_done()
        """
        settings = self._settings.updated({} if thread_num is None else {"thread_num": thread_num})
        with self._state.changing("preload_into_memory"):
            load = self._new_load(settings)
            self._state.update(pending=load)
            load.begin_in_background()

    def wait_preload_done(self) -> None:
        """Waits for the preload and switches to its data. Without a preload, it does nothing.

        Raises:
            DataError: The preload failed, as `load_into_memory` would have.
            ConfigError: The settings do not fit together.

        Examples:
            >>> ds.set_filelist("missing.txt")
            >>> ds.preload_into_memory()
            >>> ds.wait_preload_done()
            Traceback (most recent call last):
            fleetfeed.errors.DataError: missing.txt: ...
        """
        with self._state.changing("wait_preload_done", during_load=True):
            if isinstance(load := self._state.now.pending, Load):
                self._finish_load(load, is_shuffle=False)

    def release_memory(self) -> None:
        """Drops the data, and cancels any preload or prepared shuffle.

        The memory returns to the system once no pass is reading it.

        Examples:
            >>> ds.release_memory()
            >>> ds.get_memory_data_size()
            0
        """
        with self._state.changing("release_memory", during_load=True):
            self._state.release()

    def local_shuffle(self, seed: int | None = None) -> None:
        """Permutes this trainer's rows, or their groups. No row moves to another trainer.

        Args:
            seed: From 0 to 2^64 - 1. Without one, the order is different every time.

        Raises:
            ConfigError: The files are not loaded, or the dataset is in a resumed epoch.
            DataError: The rows are spilled, and the disk has no room for them a second time.

        Examples:
            >>> ds.local_shuffle(seed=1)
        """
        seed = checks.optional_uint64("seed", seed)
        with self._state.changing("local_shuffle"):
            if not self._state.now.start.is_start:
                raise ConfigError("a local shuffle in a resumed epoch would repeat and skip rows")
            seed = draw_seed() if seed is None else seed
            with dropping_locals_on_error():
                shard = self._grouped_locally()
                self._state.update(shard=shard.shuffled_locally(seed, self._budget()))

    def global_shuffle(
        self,
        fleet: object = None,
        thread_num: int = 12,
        *,
        seed: int | None = None,
        epoch: int | None = None,
    ) -> ShuffleReport:
        """Shuffles all trainers' rows together, and gives each trainer a new shard.

        The order depends only on the files, `seed` and `epoch`. A keyed shuffle's also depends on
        the number of trainers. The default seed and epoch carry over to the next load.

        Args:
            fleet: The default is the dataset's own. Every trainer must make the call.
            thread_num: How many peers to fetch from at once, or -1 for the dataset's `thread_num`.
            seed: From 0 to 2^64 - 1. The default is the last seed, or one that rank 0 draws.
            epoch: From 0 to 2^64 - 1. The default is the last committed epoch plus one, or 0.

        Returns:
            What the shuffle did on this trainer.

        Raises:
            FleetError: A trainer failed, disagrees, or lacks memory or disk. The data is unchanged.
            ShuffleInDoubt: Rank 0 was lost during the vote. Every trainer must load again.
            ConfigError: The files are not loaded, or the call does not fit a loaded state.
            DataError: A row does not have exactly one id in the `uid_slot`, or spilled rows are
                damaged.

        Examples:
            >>> ds.global_shuffle(seed=7).epoch
            0
            >>> report = ds.global_shuffle()
            >>> report.seed, report.epoch
            (7, 1)
        """
        return self._shuffle_call(SHUFFLE, fleet, thread_num).run(seed, epoch)

    def prepare_shuffle(
        self,
        fleet: object = None,
        thread_num: int = 12,
        *,
        seed: int | None = None,
        epoch: int | None = None,
    ) -> None:
        """Starts the next `global_shuffle` in the background, and returns at once.

        The data that you read does not change. The next `global_shuffle` commits the prepared one,
        or raises its error. Until then, the dataset holds both the old shard and the new.

        Args:
            fleet: As for `global_shuffle`. Every trainer must make the call, between the same two
                shuffles.
            thread_num: As for `global_shuffle`.
            seed: As for `global_shuffle`.
            epoch: As for `global_shuffle`.

        Raises:
            ConfigError: The files are not loaded, or an argument is wrong.

        Examples:
            >>> for epoch in range(2):
            ...     report = ds.global_shuffle(seed=7, epoch=epoch)
            ...     ds.prepare_shuffle()
            ...     labels = [batch["label"] for batch in ds]
        """
        self._shuffle_call(PREPARE, fleet, thread_num).prepare(seed, epoch)

    def state_dict(self, batch: Any = None) -> dict[str, Any]:
        """Returns the position in the epoch, for a checkpoint.

        Args:
            batch: The last batch that you trained on. Pass it if something reads ahead, such as a
                `DataLoader`'s workers. The default is the last batch that the dataset yielded.

        Returns:
            A small dict of JSON values. It is the same on every rank at the same step.

        Raises:
            ConfigError: There was no global shuffle, or a local one followed it. Or `batch` is from
                another epoch, or is missing although something reads ahead.

        Examples:
            >>> report = ds.global_shuffle(seed=7)
            >>> ds.state_dict(next(iter(ds)))["position"]
            2
        """
        now = self._state.now.usable()
        if batch is None and now.loaded_state:
            return now.loaded_state.as_state()
        if batch is None and now.is_lent and not now.cursor.has_begun:
            raise ConfigError("a loader reads this dataset, so save the loader's state_dict()")
        if not isinstance(shard := now.shard, ShuffledShard):
            raise ConfigError("a state is a place in a shuffled epoch: call global_shuffle first")
        if batched(shard, self._settings) is not shard:
            raise ConfigError("a state counts whole groups, and so page views only in phase 1")
        position = self._position(now) if batch is None else getattr(batch, "_position", None)
        layout, basis = shard.layout, basis_of(shard, shard.layout, self._settings)
        if not isinstance(position, Position) or not _is_of(position, layout):
            raise ConfigError(f"{batch!r:.200} is not a batch of this dataset's present epoch")
        # A batch knows the settings that it was cut by, and a local shuffle spoils any position.
        is_own = position.basis and layout.in_order
        return (position if is_own else position._replace(basis=basis)).as_state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes an epoch. Call `global_shuffle` next, which takes the state's seed and epoch.

        Passes then start at the saved position, until one of them has run to its end.

        Args:
            state: What `state_dict` returned. After a keyed shuffle, it must come from a job with
                the same number of trainers, `batch_size` and `last_batch`.

        Raises:
            ConfigError: The state is damaged, or is for other slots. The shuffle checks the rest.

        Examples:
            >>> report = ds.global_shuffle(seed=7)
            >>> state = ds.state_dict(next(iter(ds)))
            >>> ds.load_state_dict(state)
            >>> report = ds.global_shuffle()
            >>> [batch.size for batch in ds]  # the first batch is not repeated
            [2, 1]
        """
        saved = Position.parse(state)
        saved.require({"kind": SHUFFLED})
        with self._state.changing("load_state_dict", during_load=True):
            now = self._state.now
            if now.shard and not isinstance(now.pending, Load):
                saved.require({"slots": now.shard.schema.descriptions})
            self._state.discard_preparation()
            self._state.update(loaded_state=saved)

    def get_memory_data_size(self, fleet: object = None) -> int:
        """Returns the number of rows in memory.

        Args:
            fleet: With a fleet, this is a collective call that counts all trainers' rows.

        Raises:
            FleetError: The collective call failed.

        Examples:
            >>> ds.get_memory_data_size(fleet)
            5
        """
        return self._size(
            "get_memory_data_size", fleet, lambda shard, now: len(shard.ungrouped.rows)
        )

    def get_shuffle_data_size(self, fleet: object = None) -> int:
        """Returns the number of rows after a global shuffle or a loader's, and 0 before one.

        Args:
            fleet: With a fleet, this is a collective call that counts all trainers' rows.

        Raises:
            FleetError: The collective call failed.

        Examples:
            >>> ds.get_shuffle_data_size(fleet)
            0
        """
        return self._size(
            "get_shuffle_data_size",
            fleet,
            lambda shard, now: len(shard.ungrouped.rows) if now.is_shuffled else 0,
        )

    def get_left_out_size(self, fleet: object = None) -> int:
        """Returns the number of rows that a pass leaves out with `last_batch="drop"`.

        Args:
            fleet: With a fleet, this is a collective call that counts all trainers' rows.

        Raises:
            FleetError: The collective call failed.

        Examples:
            >>> ds.update_settings(last_batch="drop")
            >>> ds.get_left_out_size()
            1
        """
        return self._size("get_left_out_size", fleet, self._left_out)

    def get_skipped_lines(self) -> SkippedLines:
        """Returns the lines that `on_error="skip"` left out of the last successful load.

        Examples:
            >>> ds.get_skipped_lines().count
            0
        """
        return self._state.now.skipped

    def __len__(self) -> int:
        """Returns the number of batches in a pass. A global shuffle makes it equal on all ranks.

        Examples:
            >>> len(ds)
            3
        """
        now = self._state.now.usable()
        return len(self._pass_over(now.shard, now)) if now.shard else 0

    def __iter__(self) -> Iterator[Batch]:
        """Starts a pass over the data as it is now. Later shuffles and releases do not affect it.

        Raises:
            ConfigError: The files are not loaded, or a loaded state is waiting for its shuffle.
            ShuffleInDoubt: The last shuffle ended in doubt.

        Examples:
            >>> [batch["label"].tolist() for batch in ds]
            [[1, 0], [1, 0], [0]]
        """
        now = self._state.now
        one_pass = self._pass_opener(now)()
        if one_pass.left_out:
            _log.info("last_batch='drop' leaves %d instances out of this pass", one_pass.left_out)
        return now.cursor.follow(now.start, with_positions(one_pass.batches()))

    def _epochs(self, fleet: Membership) -> Epochs:
        return MemoryEpochs(self._state, self._settings, bool(self._listing), fleet)

    def _for_workers(self) -> WorkersPass:
        now = self._state.now
        return WorkersPass(self._pass_opener(now), self._workers, now.cursor.id)

    def _pass_opener(self, now: Snapshot) -> Callable[..., ShardPass]:
        """A function that opens some steps of a pass, in this process or in a worker."""
        shard = self._shard_of(now)
        if now.loaded_state:
            raise ConfigError("after load_state_dict, call global_shuffle before reading batches")
        return partial(ShardPass, shard, self._settings, now.start, editor=now.editor)

    def _pass_over(self, shard: Shard, now: Snapshot) -> ShardPass:
        """Only to count its steps and rows, so without features."""
        return ShardPass(shard, replace(self._settings, features=None), now.start)

    def _left_out(self, shard: Shard, now: Snapshot) -> int:
        if now.loan and now.loan.settings is self._settings and not now.cursor.has_begun:
            return now.loan.left_out
        return self._pass_over(shard, now).left_out

    def _position(self, now: Snapshot) -> Position:
        cure = "pass the last batch that was trained on, as in state_dict(batch)"
        if self._workers.workers_began(now.cursor.id):
            raise ConfigError(
                f"worker processes read this epoch, and run ahead of the trainer: {cure}"
            )
        now.cursor.require_no_reader_ahead(cure)
        return now.cursor.position

    def _shard_of(self, now: Snapshot) -> Shard:
        return now.usable().loaded_shard(self._settings, bool(self._listing))

    def _grouped_locally(self) -> Shard:
        settings, state = self._settings, self._state
        if settings.grouping and not self._shard_of(state.now).has_groups_for(settings.grouping, 1):
            state.make_room_to_gather(settings)
        return grouped_locally(self._shard_of(state.now), settings, self._budget())

    def _draws(self) -> _native.Draws:
        now = self._state.now
        return draws_of(self._shard_of(now), now.start)

    def _stored_schema(self) -> Schema:
        """That of the rows, unless they were loaded with other slots than the next load's."""
        declared, shard = self._settings.schema(), self._state.now.shard
        if shard and (self._is_selection or not declared.slots):
            return shard.schema.members or shard.schema
        return declared

    def _next_slots(self) -> list[Variable]:
        """Loaded rows were read by the settings of that time."""
        shard = self._state.now.shard
        return [*super()._next_slots(), *(shard.schema.variables.values() if shard else ())]

    def _candidates(self, peers: Peers) -> Candidates:
        shard = self._shard_of(self._state.now.usable(peers)).ungrouped
        terms, hints = row_terms(shard, peers)
        return Candidates(
            shard, combined(self._state.identity(shard), terms), hints, self._state.now.key_ranges
        )

    @contextmanager
    def _rows_in_order(self) -> Iterator[tuple[Schema, Iterator[_native.Store], int]]:
        shard = self._shard_of(self._state.now)
        yield shard.schema, small_parts(shard.rows, in_order=True), len(shard.rows)

    @contextmanager
    def _scan(self, peers: Peers) -> Iterator[Scan]:
        _, terms, hints, _ = self._candidates(peers)
        shard = self._shard_of(self._state.now)
        yield Scan.of(shard, self._settings, self._budget(), (terms, hints))

    def _new_load(self, settings: Settings) -> Load:
        if self._is_selection and not self._listing:
            raise ConfigError("this dataset is a selection, which is loaded and has no files")
        self._is_selection = False
        return Load(self._listing, settings, self._budget())

    def _budget(self) -> Budget:
        return self._state.budget(self._settings)

    def _finish_load(self, load: Load, is_shuffle: bool) -> None:
        peers = process_peers()
        try:
            with dropping_locals_on_error():
                self._state.finish_load(load, draw_seed() if is_shuffle else None)
        finally:
            peers.note_load(self._state.now.load_failure)
        self._tell_features()

    def _shuffle_call(self, operation: str, fleet: object, thread_num: int) -> ShuffleCall:
        peers = self._peers_for(fleet, operation)
        return ShuffleCall(self._state, self._settings, bool(self._listing), peers, thread_num)

    def _size(self, operation: str, fleet: object, count: Callable[[Shard, Snapshot], int]) -> int:
        peers = peers_of(fleet, operation)
        with peers.refusing_on_error(operation):
            now = self._state.now.usable(peers)
        own = count(now.shard, now) if now.shard else 0
        return peers.total(operation, own, self._state.identity(now.shard))


def _is_of(position: Position, layout: ShuffleLayout) -> bool:
    checksum = f"{layout.checksum:016x}"
    own = position.seed, position.epoch, position.basis.get("checksum", checksum)
    return own == (layout.seed, layout.epoch, checksum)
