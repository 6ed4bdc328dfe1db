"""The datasets that read their files afresh in each pass."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain, islice
from typing import Any

from fleetfeed.common import checks
from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.batching.stream_pass import Files, StreamingPass
from fleetfeed.dataset.fleets import peers_of
from fleetfeed.dataset.formats.instant_writer import write_records
from fleetfeed.dataset.loading.bad_lines import SkippedLines
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.variables import variable_list
from fleetfeed.dataset.settings import BINARY_FEED, Settings
from fleetfeed.dataset.shuffle import peers
from fleetfeed.dataset.shuffle.peers import Peers
from fleetfeed.errors import ConfigError

_log = logging.getLogger("fleetfeed")
# Ranks compare how many batches they have left once per this many steps.
_STEPS_PER_AGREEMENT = 8


class QueueDataset(DatasetBase):
    """Streams its files in bounded memory, in the order of the list and of their lines."""

    def __init__(self) -> None:
        super().__init__()
        self._file_order: tuple[int, int] | None = None
        self._left_out = 0
        self._skipped = SkippedLines()

    def shuffle_files(self, seed: int, epoch: int = 0) -> None:
        """Later passes read this trainer's files in an order that `seed` and `epoch` fix."""
        seed = checks.integer("seed", seed, 0, checks.MAX_UINT64)
        self._file_order = seed, checks.integer("epoch", epoch, 0, checks.MAX_UINT64)
        self._board.note_change()

    def __iter__(self) -> Iterator[Batch]:
        """One pass. Leaving it early ends its threads and commands."""
        return self._counting(self._for_workers().open())

    def equal_steps(self, fleet: object) -> Iterator[Batch]:
        """One pass with as many batches as on every other trainer, each of which must call it.

        A trainer that runs out yields batches without instances until all have. Under
        `last_batch="drop"` all stop with the first, and count what they leave out.
        """
        if (others := peers_of(fleet, "equal_steps")) is None:
            return iter(self)
        with peers.refusing_on_error(others, "equal_steps"):
            one_pass = self._for_workers().open(least_ahead=_STEPS_PER_AGREEMENT)
        return self._in_step(one_pass, others)

    def get_left_out_size(self, fleet: object = None) -> int:
        """The instances that the last whole pass left out under `last_batch="drop"`."""
        others = peers_of(fleet, "get_left_out_size")
        count = self._left_out if (theirs := self._board.left_out) is None else theirs
        return others.total("get_left_out_size", {}, count) if others else count

    def get_skipped_lines(self) -> SkippedLines:
        """What `on_error="skip"` left out of the last whole pass."""
        return self._skipped

    def _for_workers(self) -> Files:
        if self._settings.merges or self._settings.shuffle_by_uid:
            raise ConfigError("merging and shuffle_by_uid need an InMemoryDataset")
        return Files(self._listing, self._settings, self._file_order, self._board)

    def _counting(self, one_pass: StreamingPass) -> Iterator[Batch]:
        yield from one_pass.batches
        self._note_end(one_pass)

    def _in_step(self, one_pass: StreamingPass, others: Peers) -> Iterator[Batch]:
        last_batch = one_pass.settings.last_batch
        steps = _STEPS_PER_AGREEMENT
        with closing(one_pass.batches) as batches:
            while steps == _STEPS_PER_AGREEMENT:
                with peers.refusing_on_error(others, "equal_steps"):
                    ready = list(islice(batches, _STEPS_PER_AGREEMENT))
                fewest, most = others.extremes(
                    "equal_steps", {"last_batch": last_batch}, len(ready)
                )
                steps = fewest if last_batch == "drop" else most
                yield from ready[:steps]
                yield from (one_pass.batch_of([]) for _ in range(steps - len(ready)))
            unread = sum(batch.size for batch in chain(ready[steps:], batches))
        self._note_end(one_pass, unread)

    def _note_end(self, one_pass: StreamingPass, unread: int = 0) -> None:
        self._left_out, self._skipped = one_pass.left_out + unread, one_pass.stream.skipped
        self._board.forget_left_out()
        if self._left_out:
            _log.info("last_batch='drop' left %d instances out of this pass", self._left_out)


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
