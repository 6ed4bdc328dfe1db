"""The dataset that holds a trainer's instances in memory."""

import logging
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.common import checks
from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.batching.passes import Pass, ShuffledSlots
from fleetfeed.dataset.batching.resume import Bookmark, Place, SavedState
from fleetfeed.dataset.fleets import peers_of
from fleetfeed.dataset.loading.bad_lines import SkippedLines
from fleetfeed.dataset.paddle.aliases import InMemoryAliases
from fleetfeed.dataset.paddle.unique_ids import unique_ids_by_shard
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.settings import MEMORY_FEED, Settings
from fleetfeed.dataset.shuffle import peers
from fleetfeed.dataset.shuffle.peers import PREPARE
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.shuffle.request import Shuffle
from fleetfeed.dataset.state import Holding
from fleetfeed.dataset.store.shard import Share, draw_seed
from fleetfeed.errors import ConfigError

_log = logging.getLogger("fleetfeed")


class InMemoryDataset(DatasetBase, InMemoryAliases):
    """Loads files into memory, shuffles them here or across trainers, and yields batches."""

    _defaults = Settings(data_feed_type=MEMORY_FEED)

    def __init__(self) -> None:
        super().__init__()
        self._holding = Holding(self._board)
        self._date: str | None = None
        self._id_shards: int | None = None

    def load_into_memory(self, is_shuffle: bool = False) -> None:
        """Reads this trainer's files; `is_shuffle` adds a local shuffle. Never a collective call.

        The new data replaces the old only once all of it has been read.
        """
        with self._holding.changing("load_into_memory"):
            self._holding.begin_load(self._listing, self._settings)
            self._finish_load(is_shuffle)

    def preload_into_memory(self, thread_num: int | None = None) -> None:
        """Starts a load in the background. The old data stays until `wait_preload_done`."""
        settings = self._settings.updated({} if thread_num is None else {"thread_num": thread_num})
        with self._holding.changing("preload_into_memory"):
            self._holding.begin_load(self._listing, settings)

    def wait_preload_done(self) -> None:
        """Waits for the preload and puts its data to use, or raises its error."""
        with self._holding.changing("wait_preload_done", during_load=True):
            if self._holding.loading:
                self._finish_load(is_shuffle=False)

    def release_memory(self) -> None:
        """Drops the data, and any preload. Its memory returns once no pass is still reading it."""
        with self._holding.changing("release_memory", during_load=True):
            self._holding.release()

    def local_shuffle(self, seed: int | None = None) -> None:
        """Permutes this trainer's present order; with no seed, differently every time."""
        seed = checks.optional_uint64("seed", seed)
        with self._holding.changing("local_shuffle"):
            share = self._loaded(self._holding.certain())
            if self._holding.tracker.start != Place():
                raise ConfigError("a local shuffle in a resumed epoch would repeat and skip rows")
            self._holding.share = share.shuffled_locally(draw_seed() if seed is None else seed)

    def global_shuffle(
        self,
        fleet: object = None,
        thread_num: int = 12,
        *,
        seed: int | None = None,
        epoch: int | None = None,
    ) -> ShuffleReport:
        """Deals all trainers' instances out again, in an order fixed by `seed` and `epoch`.

        Every trainer of `fleet` must call it. It sends to `thread_num` peers at a time (-1: the
        dataset's `thread_num`). With no seed the last one is kept, or rank 0 draws one. With no
        epoch it is the last one plus one, from 0. A `FleetError` other than `ShuffleInDoubt` leaves
        every trainer's data as it was.
        """
        with dropping_locals_on_error():
            report = self._shuffle("global_shuffle", fleet, thread_num, seed, epoch).run()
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
        self._shuffle(PREPARE, fleet, thread_num, seed, epoch).prepare()

    def state_dict(self, batch: Any = None) -> dict[str, Any]:
        """Where the epoch stands after the last batch handed out, or after the one given."""
        tracker, share = self._holding.tracker, self._holding.readable()
        if batch is None and tracker.loaded_state:
            return tracker.loaded_state.as_dict()
        if share is None or share.deal is None:
            raise ConfigError("a state is a place in a shuffled epoch: call global_shuffle first")
        bookmark: Bookmark | None = getattr(batch, "_bookmark", None)
        if batch is None:
            bookmark = tracker.bookmark(share.deal, self._settings)
        if bookmark is None or bookmark.deal != share.deal:
            raise ConfigError(f"{batch!r:.200} is not a batch of this dataset's present epoch")
        return bookmark.state(share.schema.descriptions).as_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `global_shuffle` that of the state, and the next pass go on from it."""
        saved = SavedState.parse(state)
        with self._holding.changing("load_state_dict", during_load=True):
            if self._holding.share and not self._holding.loading:
                saved.require_slots(self._holding.share.schema.descriptions)
            self._holding.drop_prepared()
            self._holding.tracker.loaded_state = saved

    def slots_shuffle(self, slots: Iterable[str], seed: int | None = None) -> None:
        """From now on, each instance shows another's values in these slots. Needs `fea_eval`.

        Each call starts from the true data, so an empty list restores it.
        """
        seed = checks.optional_uint64("seed", seed)
        if not self._settings.fea_eval:
            raise ConfigError("slots_shuffle needs the setting fea_eval=True")
        with self._holding.changing("slots_shuffle"):
            schema = self._loaded(self._holding.certain()).schema
            given = checks.sequence("slots", list(slots) if isinstance(slots, Set) else slots)
            names = [schema.slot("slots", name).name for name in given]
            shuffled = ShuffledSlots(
                tuple(names), draw_seed() if seed is None else seed, self._settings.candidate_size
            )
            self._holding.shuffled_slots = shuffled if names else None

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
        from fleetfeed.dataset.paddle import tdm, tree

        hierarchy = checks.flag("with_hierarchy", with_hierarchy)
        with self._holding.changing("tdm_sample"), dropping_locals_on_error():
            samples = tdm.sample(
                self._loaded(self._holding.certain()),
                tree.read_tree(checks.path("tree_path", tree_path)),
                self._settings.memory_limit,
                layer_counts=tdm_layer_counts,
                start_layer=start_sample_layer,
                seed=checks.optional_uint64("seed", seed) or draw_seed(),
                id_slot=id_slot,
                label_slot=label_slot,
                history_slots=history_slots if hierarchy else (),
            )
            self._holding.rewrite(samples)

    def get_memory_data_size(self, fleet: object = None) -> int:
        """The instances held now: by this trainer or, as a collective call, by all of `fleet`."""
        return self._size("get_memory_data_size", fleet, lambda share: len(share.store))

    def get_shuffle_data_size(self, fleet: object = None) -> int:
        """As `get_memory_data_size` once the data has been through a global shuffle; 0 before."""
        return self._size("get_shuffle_data_size", fleet, lambda s: len(s.store) if s.deal else 0)

    def get_left_out_size(self, fleet: object = None) -> int:
        """The instances that a pass leaves out under `last_batch="drop"`, here or in `fleet`."""
        return self._size("get_left_out_size", fleet, lambda share: self._pass_over(share).left_out)

    def get_skipped_lines(self) -> SkippedLines:
        """What `on_error="skip"` left out of this trainer's last successful load."""
        return self._holding.skipped

    def set_date(self, date: str) -> None:
        """Keeps a date of the form YYYYMMDD, for `get_date`."""
        self._date = checks.date("date", date)

    def get_date(self) -> str | None:
        return self._date

    def __len__(self) -> int:
        """The batches in one pass; after a global shuffle, the same on every trainer."""
        share = self._holding.readable()
        return len(self._pass_over(share)) if share else 0

    def __iter__(self) -> Iterator[Batch]:
        """One pass over the data as it is now, whatever is shuffled or released meanwhile."""
        one_pass = self._next_pass()
        if one_pass.left_out:
            _log.info("last_batch='drop' leaves %d instances out of this pass", one_pass.left_out)
        return self._holding.tracker.hand_out(one_pass)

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
        return unique_ids_by_shard(self._loaded(self._holding.readable()), count)

    def _for_workers(self) -> object:
        from fleetfeed.dataset.store.portable import WorkersPass

        return WorkersPass(self._next_pass(), self._board, self._holding.tracker.round)

    def _next_pass(self) -> Pass:
        share = self._loaded(self._holding.readable())
        share.schema.require_batchable(self._settings)
        self._holding.tracker.require_readable(self._settings)
        return self._pass_over(share)

    def _pass_over(self, share: Share) -> Pass:
        holding = self._holding
        return Pass(share, self._settings, holding.shuffled_slots, holding.tracker.start)

    def _finish_load(self, is_shuffle: bool) -> None:
        try:
            with dropping_locals_on_error():
                self._holding.finish_load(draw_seed() if is_shuffle else None)
        finally:
            if peers.current:
                peers.current.note_load(self._holding.load_failure)

    def _loaded(self, share: Share | None) -> Share:
        return self._holding.or_empty(share, self._settings, bool(self._listing))

    def _shuffle(
        self, operation: str, fleet: object, thread_num: int, seed: int | None, epoch: int | None
    ) -> Shuffle:
        others = peers_of(fleet, operation)
        if fleet is None and peers.current:
            warnings.warn(
                f"{operation}() without a fleet shuffles only this trainer's instances; "
                f"call {operation}(fleet) to shuffle across trainers",
                RuntimeWarning,
                stacklevel=3,
            )
        has_files = bool(self._listing)
        return Shuffle(self._holding, self._settings, has_files, others, thread_num, seed, epoch)

    def _size(self, operation: str, fleet: object, count: Callable[[Share], int]) -> int:
        holding, others = self._holding, peers_of(fleet, operation)
        with peers.refusing_on_error(others, operation):
            held = holding.for_peers() if others else holding.readable()
        share = holding.or_empty(held, self._settings, has_files=False)
        return (
            others.total(operation, holding.identity(share), count(share))
            if others
            else count(share)
        )
