"""The dataset that holds a trainer's instances in memory."""

import logging
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.common import checks
from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.batching.cursor import Cursor
from fleetfeed.dataset.batching.passes import ALL
from fleetfeed.dataset.batching.resume import Bookmark, Progress, SavedState
from fleetfeed.dataset.batching.shard_pass import ShardPass
from fleetfeed.dataset.batching.workers import WorkersPass
from fleetfeed.dataset.fleets import peers_of, process_peers
from fleetfeed.dataset.loading.bad_lines import SkippedLines
from fleetfeed.dataset.loading.load import Load
from fleetfeed.dataset.paddle import tdm, tree
from fleetfeed.dataset.paddle.aliases import InMemoryAliases
from fleetfeed.dataset.paddle.slots_shuffle import ShuffledSlots, ShuffledSlotsPass
from fleetfeed.dataset.paddle.unique_ids import unique_ids_by_shard
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.settings import MEMORY_FEED, Settings
from fleetfeed.dataset.shuffle.exchange import PREPARE, SHUFFLE
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.shuffling import ShuffleCall
from fleetfeed.dataset.state import DatasetState, Snapshot
from fleetfeed.dataset.store import memory
from fleetfeed.dataset.store.shard import Shard, ShuffledShard, draw_seed
from fleetfeed.errors import ConfigError

_log = logging.getLogger("fleetfeed")


class InMemoryDataset(DatasetBase, InMemoryAliases):
    """Loads files into memory, shuffles them here or across trainers, and yields batches."""

    _defaults = Settings(data_feed_type=MEMORY_FEED)

    def __init__(self) -> None:
        super().__init__()
        self._state = DatasetState(self._workers)
        self._date: str | None = None
        self._id_shards: int | None = None

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Reads this trainer's files; `is_shuffle` adds a local shuffle. Never a collective call.

        The new data replaces the old only once all of it has been read.
        """
        with self._state.changing("load_into_memory"):
            self._finish_load(self._new_load(self._settings), is_shuffle)

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """Starts a load in the background. The old data stays until `wait_preload_done`."""
        settings = self._settings.updated({} if thread_num is None else {"thread_num": thread_num})
        with self._state.changing("preload_into_memory"):
            load = self._new_load(settings)
            self._state.update(pending=load)
            load.begin_in_background()

    def wait_preload_done(self) -> None:
        """Waits for the preload and puts its data to use, or raises its error."""
        with self._state.changing("wait_preload_done", during_load=True):
            if isinstance(load := self._state.now.pending, Load):
                self._finish_load(load, is_shuffle=False)

    def release_memory(self) -> None:
        """Drops the data, and any preload. Its memory returns once no pass is still reading it."""
        with self._state.changing("release_memory", during_load=True):
            self._state.release()

    def local_shuffle(self, seed: int | None = None) -> None:
        """Permutes this trainer's present order; with no seed, differently every time."""
        seed = checks.optional_uint64("seed", seed)
        with self._state.changing("local_shuffle"):
            shard = self._shard_of(self._state.now)
            if self._state.now.cursor.start != Progress():
                raise ConfigError("a local shuffle in a resumed epoch would repeat and skip rows")
            self._state.update(shard=shard.shuffled_locally(draw_seed() if seed is None else seed))

    def global_shuffle(
        self,
        fleet: object = None,
        thread_num: int = 12,
        *,
        seed: int | None = None,
        epoch: int | None = None,
    ) -> ShuffleReport:
        """Redistributes all trainers' instances, in an order fixed by `seed` and `epoch`.

        Every trainer of `fleet` must call it. It sends to `thread_num` peers at a time (-1: the
        dataset's `thread_num`). With no seed the last one is kept, or rank 0 draws one. With no
        epoch it is the last one plus one, from 0. A `FleetError` other than `ShuffleInDoubt` leaves
        every trainer's data as it was.
        """
        with dropping_locals_on_error():
            report = self._shuffle_call(SHUFFLE, fleet, thread_num).run(seed, epoch)
        _log.info("%s", report)
        return report

    def prepare_shuffle(
        self,
        fleet: object = None,
        thread_num: int = 12,
        *,
        seed: int | None = None,
        epoch: int | None = None,
    ) -> None:
        """Stages the next `global_shuffle` in the background, which then only has to commit it.

        Every trainer of `fleet` must call it. It returns at once, and changes nothing that is read.
        """
        self._shuffle_call(PREPARE, fleet, thread_num).prepare(seed, epoch)

    def state_dict(self, batch: Any = None) -> dict[str, Any]:
        """Where the epoch stands after the last batch handed out, or after the one given."""
        now = self._state.now.usable()
        if batch is None and now.loaded_state:
            return now.loaded_state.as_dict()
        if not isinstance(shard := now.shard, ShuffledShard):
            raise ConfigError("a state is a place in a shuffled epoch: call global_shuffle first")
        bookmark: Bookmark | None = getattr(batch, "_bookmark", None)
        if batch is None:
            if self._workers.workers_began(now.cursor.id):
                raise ConfigError(
                    "worker processes read this epoch, and run ahead of the trainer: pass the last "
                    "batch that was trained on, as in state_dict(batch)"
                )
            bookmark = now.cursor.bookmark(shard.layout, self._settings)
        if bookmark is None or bookmark.layout != shard.layout:
            raise ConfigError(f"{batch!r:.200} is not a batch of this dataset's present epoch")
        return bookmark.state(shard.schema.descriptions).as_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `global_shuffle` that of the state, and the next pass go on from it."""
        saved = SavedState.parse(state)
        with self._state.changing("load_state_dict", during_load=True):
            now = self._state.now
            if now.shard and not isinstance(now.pending, Load):
                saved.require_slots(now.shard.schema.descriptions)
            self._state.discard_preparation()
            self._state.update(loaded_state=saved)

    def slots_shuffle(self, slots: Iterable[str], seed: int | None = None) -> None:
        """From now on, each instance shows another's values in these slots. Needs `fea_eval`.

        Each call starts from the true data, so an empty list restores it.
        """
        seed = checks.optional_uint64("seed", seed)
        if not self._settings.fea_eval:
            raise ConfigError("slots_shuffle needs the setting fea_eval=True")
        with self._state.changing("slots_shuffle"):
            schema = self._shard_of(self._state.now).schema
            given = checks.sequence("slots", list(slots) if isinstance(slots, Set) else slots)
            names = [schema.slot("slots", name).name for name in given]
            shuffled = ShuffledSlots(
                tuple(names), draw_seed() if seed is None else seed, self._settings.candidate_size
            )
            self._state.update(shuffled_slots=shuffled if names else None)

    def tdm_sample(
        self,
        tree_name: str,
        tree_path: str | os.PathLike[str],
        tdm_layer_counts: Iterable[int],
        start_sample_layer: int,
        with_hierarchy: bool = False,
        seed: int = 0,
        id_slot: int | str = 0,
        *,
        label_slot: int | str | None = None,
        history_slots: Iterable[int | str] | None = None,
    ) -> None:
        """Replaces each instance by a positive and some negatives for each level of a tree."""
        hierarchy = checks.flag("with_hierarchy", with_hierarchy)
        with self._state.changing("tdm_sample"), dropping_locals_on_error():
            samples = tdm.sample(
                self._shard_of(self._state.now),
                tree.read_tree(checks.path("tree_path", tree_path)),
                self._settings,
                layer_counts=tdm_layer_counts,
                start_layer=start_sample_layer,
                seed=checks.optional_uint64("seed", seed) or draw_seed(),
                id_slot=id_slot,
                label_slot=label_slot,
                history_slots=history_slots if hierarchy else (),
            )
            self._state.update(shard=samples, cursor=Cursor(), pending=None)

    def get_memory_data_size(self, fleet: object = None) -> int:
        """The instances held now: by this trainer or, as a collective call, by all of `fleet`."""
        return self._size("get_memory_data_size", fleet, lambda shard, now: len(shard.store))

    def get_shuffle_data_size(self, fleet: object = None) -> int:
        """As `get_memory_data_size` once the data has been through a global shuffle; 0 before."""
        return self._size(
            "get_shuffle_data_size",
            fleet,
            lambda shard, now: len(shard.store) if isinstance(shard, ShuffledShard) else 0,
        )

    def get_left_out_size(self, fleet: object = None) -> int:
        """The instances that a pass leaves out under `last_batch="drop"`, here or in `fleet`."""
        return self._size(
            "get_left_out_size", fleet, lambda shard, now: self._pass_over(shard, now).left_out
        )

    def get_skipped_lines(self) -> SkippedLines:
        """What `on_error="skip"` left out of this trainer's last successful load."""
        return self._state.now.skipped

    def set_date(self, date: str) -> None:
        """Keeps a date of the form YYYYMMDD, for `get_date`."""
        self._date = checks.date("date", date)

    def get_date(self) -> str | None:
        return self._date

    def __len__(self) -> int:
        """The batches in one pass; after a global shuffle, the same on every trainer."""
        now = self._state.now.usable()
        return len(self._pass_over(now.shard, now)) if now.shard else 0

    def __iter__(self) -> Iterator[Batch]:
        """One pass over the data as it is now, whatever is shuffled or released meanwhile."""
        now = self._state.now
        one_pass = self._pass_opener(now)(ALL)
        if one_pass.left_out:
            _log.info("last_batch='drop' leaves %d instances out of this pass", one_pass.left_out)
        return now.cursor.follow(one_pass)

    def _set_generate_unique_feasigns(self, generate_uni_feasigns: bool, shard_num: int) -> None:
        wanted = checks.flag("generate_uni_feasigns", generate_uni_feasigns)
        self._id_shards = checks.integer("shard_num", shard_num, 1) if wanted else None

    def _generate_local_tables_unlock(
        self,
        table_id: int = 0,
        fea_dim: int = 0,
        read_thread_num: int = 1,
        consume_thread_num: int = 1,
        shard_num: int | None = None,
    ) -> list[NDArray[np.int64]]:
        """This trainer's distinct ids, by shard. The first four arguments have no effect."""
        if self._id_shards is None:
            raise ConfigError("call _set_generate_unique_feasigns(True, shard_num) first")
        count = self._id_shards if shard_num is None else checks.integer("shard_num", shard_num, 1)
        return unique_ids_by_shard(self._shard_of(self._state.now), count)

    def _for_workers(self) -> WorkersPass:
        now = self._state.now
        return WorkersPass(self._pass_opener(now), self._workers, now.cursor.id)

    def _pass_opener(self, now: Snapshot) -> Callable[[slice], ShardPass]:
        """A function that opens some steps of a pass, in this process or in a worker."""
        shard, settings = self._shard_of(now), self._settings
        settings.require_batchable(shard.schema)
        if now.loaded_state:
            raise ConfigError("after load_state_dict, call global_shuffle before reading batches")
        now.cursor.require_same_steps(settings)
        if now.shuffled_slots:
            return partial(ShuffledSlotsPass, now.shuffled_slots, shard, settings, now.cursor.start)
        return partial(ShardPass, shard, settings, now.cursor.start)

    def _pass_over(self, shard: Shard, now: Snapshot) -> ShardPass:
        return ShardPass(shard, self._settings, now.cursor.start)

    def _shard_of(self, now: Snapshot) -> Shard:
        return now.usable().loaded_shard(self._settings, bool(self._listing))

    def _new_load(self, settings: Settings) -> Load:
        budget = memory.tightest_budget(settings.memory_limit, self._state.memory)
        return Load(self._listing, settings, budget)

    def _finish_load(self, load: Load, is_shuffle: bool) -> None:
        peers = process_peers()
        try:
            with dropping_locals_on_error():
                self._state.finish_load(load, draw_seed() if is_shuffle else None, peers.rank == 0)
        finally:
            peers.note_load(self._state.now.load_failure)

    def _shuffle_call(self, operation: str, fleet: object, thread_num: int) -> ShuffleCall:
        peers = peers_of(fleet, operation)
        if fleet is None and process_peers().world_size > 1:
            warnings.warn(
                f"{operation}() without a fleet shuffles only this trainer's instances; "
                f"call {operation}(fleet) to shuffle across trainers",
                RuntimeWarning,
                stacklevel=3,
            )
        return ShuffleCall(self._state, self._settings, bool(self._listing), peers, thread_num)

    def _size(self, operation: str, fleet: object, count: Callable[[Shard, Snapshot], int]) -> int:
        peers = peers_of(fleet, operation)
        with peers.refusing_on_error(operation):
            now = self._state.now.usable(peers)
        own = count(now.shard, now) if now.shard else 0
        return peers.sizes(operation, own, self._state.identity(now.shard)).total
