"""`InMemoryDataset`: the core's, with Paddle's page views, sampling and ids."""

import os
from collections.abc import Iterable, Set
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fleetfeed.common import checks
from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.common.seeds import draw_seed
from fleetfeed.dataset.batching.cursor import Cursor
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.joining import JoiningDataset
from fleetfeed.dataset.paddle import tdm, tree
from fleetfeed.dataset.paddle.aliases import InMemoryAliases
from fleetfeed.dataset.paddle.datasets import DatasetBase
from fleetfeed.dataset.paddle.settings import PaddleSettings
from fleetfeed.dataset.paddle.slots_shuffle import ShuffledSlots
from fleetfeed.dataset.paddle.unique_ids import unique_ids_by_shard
from fleetfeed.dataset.settings import MEMORY_FEED
from fleetfeed.dataset.state import Snapshot
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.errors import ConfigError


class InMemoryDataset(DatasetBase, JoiningDataset, InMemoryAliases):
    """Loads files into memory, shuffles the rows across trainers, and yields batches.

    Only one load, shuffle or release runs at a time, and a second raises `ConfigError`. So does
    reading or shuffling before the first load. A dataset with no files is empty.

    Examples:
        >>> ds = ff.InMemoryDataset()
        >>> ds.init(batch_size=2, use_var=slots)
        >>> ds.set_filelist("clicks.txt", share_among=fleet)
        >>> ds.load_into_memory()
        >>> report = ds.global_shuffle(seed=7)
        >>> [batch.size for batch in ds]
        [2, 2, 1]
    """

    _defaults = PaddleSettings(data_feed_type=MEMORY_FEED)
    _date: str | None = None
    _id_shards: int | None = None

    def preprocess_instance(self) -> None:
        """Forms page views, and starts phase 1 unless a phase is set.

        After a global shuffle they are whole already. Without `enable_pv_merge`, this is a
        `local_shuffle`.
        """
        if not self._settings.enable_pv_merge:
            self.local_shuffle()
            return
        with self._state.changing("preprocess_instance"), dropping_locals_on_error():
            self._state.update(shard=self._grouped_locally())
        if self._settings.current_phase is None:
            self.set_current_phase(1)

    def set_current_phase(self, current_phase: int) -> None:
        """Chooses how later passes read page views.

        Args:
            current_phase: With 1, a batch has `pv_batch_size` page views and the matrix
                `rank_offset`. With 0, it has `batch_size` instances.
        """
        phase = checks.integer("current_phase", current_phase, 0)
        self._use(replace(self._settings, current_phase=phase))

    def postprocess_instance(self) -> None:
        """Goes back from page views to single instances, shuffled locally, and unsets the phase."""
        if not self._settings.enable_pv_merge:
            return
        with self._state.changing("postprocess_instance"), dropping_locals_on_error():
            shard = self._shard_of(self._state.now).ungrouped
            shuffled = shard.shuffled_locally(draw_seed(), self._budget())
            self._state.update(shard=shuffled, cursor=Cursor(Position()))
            self._use(replace(self._settings, current_phase=None))

    def get_pv_data_size(self, fleet: object = None) -> int:
        """Returns the number of page views, or of groups. It is 0 until they are formed.

        Args:
            fleet: With a fleet, this is a collective call that counts all trainers'.
        """

        def count(shard: Shard, now: Snapshot) -> int:
            settings = self._settings
            are_formed = shard.groups or (settings.batches_page_views and not settings.merge_by_sid)
            return len(shard.rows) if are_formed else 0

        return self._size("get_pv_data_size", fleet, count)

    def slots_shuffle(self, slots: Iterable[str], seed: int | None = None) -> None:
        """Makes each row show another row's values in some slots, to measure their importance.

        The stored rows do not change, so each call starts from the true data.

        Args:
            slots: The names of the slots. An empty list restores the true data.
            seed: Fixes the choice of donor rows. Without one, it is different every time.

        Raises:
            ConfigError: The setting `fea_eval` is off, or a name is not a slot. Or
                `candidate_size` donors do not fit in memory.

        Examples:
            >>> ds.update_settings(fea_eval=True)
            >>> ds.slots_shuffle(["tags"], seed=1)
        """
        seed = checks.optional_uint64("seed", seed)
        if not self._settings.fea_eval:
            raise ConfigError("slots_shuffle needs the setting fea_eval=True")
        with self._state.changing("slots_shuffle"):
            shard = self._shard_of(self._state.now)
            given = checks.sequence("slots", list(slots) if isinstance(slots, Set) else slots)
            names = [shard.schema.slot("slots", name).name for name in given]
            shuffled = ShuffledSlots(
                tuple(names), draw_seed() if seed is None else seed, self._settings.candidate_size
            )
            if names:
                shuffled.require_room(shard, self._budget())
            self._state.update(editor=shuffled if names else None)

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
        """Replaces each row with one positive and some negatives for each level of a tree.

        Args:
            tree_name: Not used.
            tree_path: A tree file, as `write_tdm_tree` writes.
            tdm_layer_counts: The number of negatives on each level, from `start_sample_layer` down.
                Missing entries are 1.
            start_sample_layer: The highest level to sample, from 1 to the height minus 1. The root
                is level 0.
            with_hierarchy: Whether items in `history_slots` become their ancestors on the sample's
                level too. Without `history_slots`, it only warns.
            seed: 0 draws one. For data as it was loaded, the samples depend only on the seed, the
                paths, the files, and where `share_among` cut them.
            id_slot: The slot whose first value is the target: a name, or an index among the slots
                in use.
            label_slot: An id slot with one value. The default is the slot named "label", or else
                the first id slot after `id_slot`, and it must then hold only 0 or 1.
            history_slots: The slots for `with_hierarchy`. Ids that are not leaves stay as they are.

        Raises:
            DataError: The tree is unusable, a target is not a leaf, or the samples do not fit in
                memory. The data is unchanged.
            ConfigError: An argument does not fit the tree or the slots.

        Examples:
            >>> nodes = ff.write_tdm_tree("items.tree", [7, 8, 9, 10])
            >>> ds.set_data({"label": [1], "tags": [[9]]})
            >>> ds.load_into_memory()
            >>> ds.tdm_sample("items", "items.tree", [1, 2], 1, seed=7, id_slot="tags")
            >>> ds.get_memory_data_size()  # 2 positives and 3 negatives
            5
        """
        hierarchy = checks.flag("with_hierarchy", with_hierarchy)
        with self._state.changing("tdm_sample"), dropping_locals_on_error():
            samples = tdm.sample(
                self._shard_of(self._state.now).ungrouped,
                tree.read_tree(checks.path("tree_path", tree_path)),
                self._settings,
                self._budget(),
                layer_counts=tdm_layer_counts,
                start_layer=start_sample_layer,
                seed=checks.optional_uint64("seed", seed) or draw_seed(),
                id_slot=id_slot,
                label_slot=label_slot,
                history_slots=history_slots if hierarchy else (),
            )
            self._state.update(shard=samples, cursor=Cursor(Position()), pending=None)

    def set_date(self, date: str) -> None:
        """Sets the date that Paddle's dataset gets with the rows, for PS-GPU.

        Args:
            date: In the form YYYYMMDD.

        Raises:
            ConfigError: It is not such a date.

        Examples:
            >>> ds.set_date("20260301")
            >>> ds.get_date()
            '20260301'
        """
        self._date = checks.date("date", date)

    def get_date(self) -> str | None:
        """Returns the date passed to `set_date`, or None."""
        return self._date

    @property
    def gen_uni_feasigns(self) -> bool:
        """Whether `_set_generate_unique_feasigns` has turned the counting of ids on."""
        return self._id_shards is not None

    @property
    def local_shard_num(self) -> int | None:
        """The `shard_num` of that call."""
        return self._id_shards

    def _set_generate_unique_feasigns(self, generate_uni_feasigns: bool, shard_num: int) -> None:
        """Turns `_generate_local_tables_unlock` on or off, and sets its default `shard_num`."""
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
        """Returns this trainer's distinct ids: a sorted array per remainder modulo `shard_num`.

        The first four arguments have no effect.

        Raises:
            ConfigError: `_set_generate_unique_feasigns` has not turned it on.

        Examples:
            >>> ds._set_generate_unique_feasigns(True, 2)
            >>> [ids.tolist() for ids in ds._generate_local_tables_unlock()]
            [[0, 8], [1, 7, 9]]
        """
        if self._id_shards is None:
            raise ConfigError("call _set_generate_unique_feasigns(True, shard_num) first")
        count = self._id_shards if shard_num is None else checks.integer("shard_num", shard_num, 1)
        return unique_ids_by_shard(self._shard_of(self._state.now).ungrouped, count, self._budget())
