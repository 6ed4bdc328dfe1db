"""The public datasets: those of the core, with Paddle's names and settings."""

import os
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from fleetfeed.common import checks
from fleetfeed.dataset.fleets import process_peers
from fleetfeed.dataset.formats.instant_writer import write_records
from fleetfeed.dataset.paddle.aliases import BaseAliases
from fleetfeed.dataset.paddle.refusals import guard_data_loader
from fleetfeed.dataset.paddle.settings import PaddleSettings
from fleetfeed.dataset.schema.variables import variable_list
from fleetfeed.dataset.setting_values import UseVar
from fleetfeed.dataset.settings import BINARY_FEED
from fleetfeed.dataset.streaming import StreamDataset


class DatasetBase(BaseAliases):
    """The settings and the input files, which every kind of dataset has.

    Use a subclass: `InMemoryDataset`, `QueueDataset` or `FileInstantDataset`.

    Examples:
        >>> isinstance(ff.QueueDataset(), ff.DatasetBase)
        True
    """

    _defaults = PaddleSettings()

    def __init__(self) -> None:
        super().__init__()
        guard_data_loader()

    @property
    def dataset(self) -> Any:
        """Stands for the object within Paddle's dataset, and has its `get_*` methods."""
        names = (name for name in dir(type(self)) if name.startswith("get_"))
        return SimpleNamespace(**{name: getattr(self, name) for name in names})

    def get_thread_num(self) -> int:
        """Returns the setting `thread_num`."""
        return self._settings.thread_num

    def get_trainer_num(self) -> int:
        """Returns `worker_num()` of this process's fleet, or 1 if none is open."""
        return process_peers().world_size

    def get_hdfs_config(self) -> tuple[str, str]:
        """Returns the settings `fs_name` and `fs_ugi`."""
        return self._settings.fs_name, self._settings.fs_ugi

    def get_download_cmd(self) -> str:
        """Returns the setting `download_cmd`."""
        return self._settings.download_cmd

    def get_data_feed_desc(self) -> str:
        """Returns the settings as the protobuf text of a Paddle descriptor.

        Examples:
            >>> "batch_size: 2" in ds.get_data_feed_desc()
            True
        """
        return self._settings.as_descriptor()

    _desc = get_data_feed_desc


class QueueDataset(DatasetBase, StreamDataset):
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

    _defaults = PaddleSettings(data_feed_type=BINARY_FEED)

    @staticmethod
    def write(
        path: str | os.PathLike[str], use_var: UseVar, batches: Iterable[Mapping[str, Any]]
    ) -> int:
        """Writes a file of binary records, whole or not at all.

        Only you can read a new file. One that replaces another keeps that one's permissions.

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
