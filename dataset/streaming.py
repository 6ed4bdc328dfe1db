"""The datasets that read their files afresh in each pass."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fleetfeed.dataset import checks
from fleetfeed.dataset.ahead import prepared_ahead
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.batch import Batch
from fleetfeed.dataset.columns import Columns
from fleetfeed.dataset.instant_writer import write_records
from fleetfeed.dataset.settings import BINARY_FEED, Settings
from fleetfeed.dataset.stream import Stream
from fleetfeed.dataset.variables import variable_list
from fleetfeed.errors import ConfigError


class QueueDataset(DatasetBase):
    """Streams its files in bounded memory, in the order of the list and of their lines."""

    def __iter__(self) -> Iterator[Batch]:
        """One pass. Leaving it early ends its threads and commands."""
        settings = self._settings
        if settings.merges or settings.shuffle_by_uid:
            raise ConfigError("merging and shuffle_by_uid need an InMemoryDataset")
        return _batches(Stream(self._paths, settings), settings)


class FileInstantDataset(QueueDataset):
    """Streams files of binary records, which it maps into memory."""

    _defaults = Settings(data_feed_type=BINARY_FEED)

    @staticmethod
    def write(
        path: str | os.PathLike[str], use_var: Iterable[Any], batches: Iterable[Mapping[str, Any]]
    ) -> int:
        """Writes such a file, whole or not at all, and returns the number of records.

        `batches` is a dataset, or mappings from each slot's name to an array, a `Ragged` or a list
        of rows.
        """
        return write_records(checks.path("path", path), variable_list("use_var", use_var), batches)


def _batches(stream: Stream, settings: Settings) -> Iterator[Batch]:
    def batches_from(step: int) -> Iterator[Batch]:
        if step:
            raise ConfigError("a forked child cannot go on with a pass that its parent began")
        stream.start()
        for runs in stream.batches(settings.batch_size):
            yield Batch(stream.schema, Columns(stream.schema, runs))

    return prepared_ahead(batches_from, settings.prefetch_batches, stream.stop)
