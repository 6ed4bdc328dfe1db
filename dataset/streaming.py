"""The datasets that read their files afresh in each pass."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from fleetfeed.common import checks
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.batching.passes import ALL
from fleetfeed.dataset.batching.stream_pass import StreamPass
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
    """Streams its files in bounded memory, in the order of the list and of their lines."""

    def __init__(self) -> None:
        super().__init__()
        self._file_order: tuple[int, int] | None = None
        self._left_out = 0
        self._skipped = SkippedLines()
        self._shared_files: str | None = None  # Of the last whole pass, like the two above.

    def __setstate__(self, state: dict[str, Any]) -> None:
        QueueDataset.__init__(self)  # A pickle of an earlier release lacks some attributes.
        vars(self).update(state)

    def shuffle_files(self, seed: int, epoch: int = 0) -> None:
        """Later passes read this trainer's files in an order that `seed` and `epoch` fix."""
        self._file_order = checks.uint64("seed", seed), checks.uint64("epoch", epoch)
        self._workers.note_change()

    def __iter__(self) -> Iterator[Batch]:
        """One pass. Leaving it early ends its threads and commands."""
        one_pass = self._pass_opener()(ALL)
        return self._follow(one_pass, one_pass.batches())

    def equal_steps(self, fleet: object) -> Iterator[Batch]:
        """One pass with as many batches as on every other trainer, each of which must call it.

        A trainer that runs out yields batches without instances until all have. Under
        `last_batch="drop"` all stop with the first, and count what they leave out.
        """
        if (peers := peers_of(fleet, "equal_steps")).world_size == 1:
            return iter(self)
        with peers.refusing_on_error("equal_steps"):
            one_pass = self._pass_opener()(ALL)
        return self._follow(one_pass, one_pass.equal_steps(peers))

    def get_left_out_size(self, fleet: object = None) -> int:
        """The instances that the last whole pass left out under `last_batch="drop"`."""
        peers = peers_of(fleet, "get_left_out_size")
        own = self._left_out if (by_workers := self._workers.left_out) is None else by_workers
        return peers.sizes("get_left_out_size", own, Terms(shared_files=self._shared_files)).total

    def get_skipped_lines(self) -> SkippedLines:
        """What `on_error="skip"` left out of the last whole pass."""
        return self._skipped

    def _for_workers(self) -> WorkersPass:
        return WorkersPass(self._pass_opener(), self._workers)

    def _pass_opener(self) -> Callable[[slice], StreamPass]:
        """A function that opens a pass over some of the files, in this process or in a worker."""
        if self._settings.merges or self._settings.shuffle_by_uid:
            raise ConfigError("merging and shuffle_by_uid need an InMemoryDataset")
        return partial(StreamPass, self._listing, self._settings, self._file_order)

    def _follow(self, one_pass: StreamPass, batches: Iterator[Batch]) -> Iterator[Batch]:
        yield from batches
        self._left_out, self._skipped = one_pass.left_out, one_pass.stream.skipped
        self._shared_files = one_pass.stream.inputs.shared_files or "none"
        self._workers.forget_left_out()
        if self._left_out:
            _log.info("last_batch='drop' left %d instances out of this pass", self._left_out)


class FileInstantDataset(QueueDataset):
    """Streams files of binary records, which it maps into memory."""

    _defaults = Settings(data_feed_type=BINARY_FEED)

    @staticmethod
    def write(
        path: str | os.PathLike[str], use_var: UseVar, batches: Iterable[Mapping[str, Any]]
    ) -> int:
        """Writes such a file, whole or not at all, and returns the number of records.

        `batches` is a dataset, or mappings from each slot's name to an array, a `Ragged` or a list
        of rows.
        """
        return write_records(checks.path("path", path), variable_list("use_var", use_var), batches)
