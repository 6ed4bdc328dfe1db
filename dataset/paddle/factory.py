"""The classes of `paddle.base`: the same datasets, with `set_*` names and batches of 32."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

from fleetfeed.common import checks
from fleetfeed.dataset.fleets import peers_of, process_fleet
from fleetfeed.dataset.paddle.datasets import DatasetBase, FileInstantDataset, QueueDataset
from fleetfeed.dataset.paddle.in_memory import InMemoryDataset
from fleetfeed.errors import ConfigError


class LegacyDataset(DatasetBase):
    def __init__(self) -> None:
        super().__init__()
        self._settings = replace(self._settings, batch_size=32)

    set_batch_size = DatasetBase._set_batch_size
    set_thread = DatasetBase._set_thread
    set_use_var = DatasetBase._set_use_var
    set_pipe_command = DatasetBase._set_pipe_command
    set_input_type = DatasetBase._set_input_type
    set_hdfs_config = DatasetBase._set_hdfs_config
    set_download_cmd = DatasetBase._set_download_cmd
    desc = DatasetBase.get_data_feed_desc

    def set_so_parser_name(self, so_parser_name: str) -> None:
        """Raises `ConfigError`, unless the name is empty."""
        if so_parser_name:
            raise ConfigError("a parser library is not supported: set data_format or pipe_command")


class LegacyInMemoryDataset(LegacyDataset, InMemoryDataset):
    set_feed_type = InMemoryDataset._set_feed_type
    set_queue_num = InMemoryDataset._set_queue_num
    set_parse_ins_id = InMemoryDataset._set_parse_ins_id
    set_parse_content = InMemoryDataset._set_parse_content
    set_parse_logkey = InMemoryDataset._set_parse_logkey
    set_merge_by_lineid = InMemoryDataset._set_merge_by_lineid
    set_fleet_send_batch_size = InMemoryDataset._set_fleet_send_batch_size
    set_fleet_send_sleep_seconds = InMemoryDataset._set_fleet_send_sleep_seconds
    set_fea_eval = InMemoryDataset._set_fea_eval
    set_enable_pv_merge = InMemoryDataset._set_enable_pv_merge
    set_merge_by_sid = InMemoryDataset._set_merge_by_sid
    set_pv_batch_size = InMemoryDataset._set_pv_batch_size
    set_rank_offset = InMemoryDataset._set_rank_offset
    set_generate_unique_feasigns = InMemoryDataset._set_generate_unique_feasigns
    generate_local_tables_unlock = InMemoryDataset._generate_local_tables_unlock

    @property
    def trainer_num(self) -> int:
        """The size of this process's fleet."""
        return self.get_trainer_num()

    @trainer_num.setter
    def trainer_num(self, count: int) -> None:
        if count not in (-1, size := peers_of(process_fleet(), None).world_size):
            raise ConfigError(f"trainer_num is the size of the fleet, which is {size}, not {count}")

    def _set_trainer_num(self, trainer_num: int) -> None:
        """Stands for assigning `trainer_num`."""
        self.trainer_num = trainer_num

    def set_graph_config(self, config: object) -> NoReturn:
        """Raises `ConfigError`: the rows of graph training come from Paddle's own walks."""
        raise ConfigError("GPU graph training needs Paddle's own dataset: leave install() out")


class _CannotShuffle(ConfigError, NotImplementedError):
    """Paddle raises NotImplementedError here, which scripts may catch."""


class LegacyQueueDataset(LegacyDataset, QueueDataset):
    def local_shuffle(self, *arguments: object, **keywords: object) -> NoReturn:
        """Raises `ConfigError`, because only an `InMemoryDataset` can shuffle rows."""
        raise _CannotShuffle("a dataset that streams cannot shuffle: use an InMemoryDataset")

    global_shuffle = slots_shuffle = set_fea_eval = local_shuffle


class LegacyFileInstantDataset(LegacyQueueDataset, FileInstantDataset):
    pass


class DatasetFactory:
    """Makes datasets by name, as `paddle.base.DatasetFactory` does."""

    _classes: Mapping[str, type[DatasetBase]] = {
        "InMemoryDataset": LegacyInMemoryDataset,
        "QueueDataset": LegacyQueueDataset,
        "FileInstantDataset": LegacyFileInstantDataset,
    }

    def create_dataset(self, datafeed_class: str = "QueueDataset") -> Any:
        """Returns a new dataset that has batches of 32 and Paddle's legacy `set_*` methods.

        Args:
            datafeed_class: "InMemoryDataset", "QueueDataset" or "FileInstantDataset".

        Raises:
            ConfigError: The name is none of those.

        Examples:
            >>> ds = ff.DatasetFactory().create_dataset("InMemoryDataset")
            >>> ds.set_batch_size(64)
        """
        return self._classes[checks.choice("datafeed_class", datafeed_class, self._classes)]()
