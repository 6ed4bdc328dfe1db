"""A stream that can begin in the middle of its files, at a place that an earlier one noted."""

import json
import os
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.io.redaction import unsigned
from fleetfeed.dataset.loading.inputs import Inputs
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.columns import Columns, count_rows
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError

_ROWS_SKIPPED_AT_ONCE = 1024


class SeekPoint(NamedTuple):
    """The start of a piece, and checksums that tell whether the data is still the same."""

    file: int  # Its index, in the order of reading.
    byte: int
    row: int  # How many rows of the stream come before it.
    files_checksum: str
    row_checksum: str  # Of the first row there. Empty if the stream had shown none.

    @classmethod
    def parse(cls, value: object) -> "SeekPoint":
        name = "a seek point of the state"
        if len(items := checks.sequence(name, value)) != len(cls._fields):
            raise ConfigError(f"{name} is damaged: {value!r:.200}")
        file, byte, row = (checks.uint64(name, each) for each in items[:3])
        return cls(file, byte, row, *checks.names(name, items[3:]))


class SeekingStream(Stream):
    """Without `start`, it begins with its first file."""

    def __init__(
        self, inputs: Inputs, settings: Settings, free_memory: int, start: SeekPoint | None
    ) -> None:
        checksum = _files_checksum(inputs)
        self._start_point = start = start or SeekPoint(0, 0, 0, checksum, "")
        if start.files_checksum != checksum:
            raise misfit(
                "other files than this trainer's: their names, sizes, order or division among the "
                "trainers differ"
            )
        pieces = inputs.pieces[start.file :]
        if pieces and start.byte > pieces[0].start:
            if not inputs.reader_type.can_split(pieces[0], settings):
                raise ConfigError(
                    f"the state is of a place inside {pieces[0].path}, which can now be read only "
                    "from its start: use the settings that the state was saved with"
                )
            pieces[0] = replace(pieces[0], start=start.byte)
        super().__init__(inputs._replace(pieces=pieces), settings, free_memory)
        self._is_resumed = start.row > 0
        self._file_of = {
            task: file
            for file, tasks in enumerate(self._tasks_by_file, start.file)
            for task in tasks
        }
        self._points: deque[SeekPoint] = deque()
        self._rows_seen = start.row

    def skip_to(self, row: int) -> int:
        """Drops the rows before that one, and returns how many it lacks. Take none before."""
        start = self._start_point
        if start.row_checksum and not (self.has(1, wait=True) and self._points[0] == start):
            raise misfit(
                f"other data, or of other slots or settings: row {start.row + 1} of this "
                "trainer's files is not what it was"
            )
        left = row - start.row
        while left and (runs := self.take(min(left, _ROWS_SKIPPED_AT_ONCE))):
            left -= count_rows(runs)
        return left

    def point_before(self, row: int) -> SeekPoint:
        """The last one from which a stream would reach that row. `row` must never fall."""
        while len(self._points) > 1 and self._points[1].row <= row:
            self._points.popleft()
        return self._points[0] if self._points else self._start_point

    def _next_store(self, wait: bool) -> _native.Store | None:
        if (store := super()._next_store(wait)) is None:
            return None
        task = self._unfinished[0]
        if (file := self._file_of.pop(task, None)) is not None:  # These are the task's first rows.
            checksums = self._start_point.files_checksum, self._first_row_checksum(store)
            self._points.append(SeekPoint(file, task.piece.start, self._rows_seen, *checksums))
        self._rows_seen += len(store)
        return store

    def _first_row_checksum(self, store: _native.Store) -> str:
        row = Columns.of(self.schema, store.part(0, 1))
        return _checksum([row.flat(slot).tobytes().hex() for slot in self.schema.slots.values()])


def _files_checksum(inputs: Inputs) -> str:
    """Without folders and signatures, which may change when a job is restarted."""
    return _checksum(
        [
            (os.path.basename(unsigned(piece.file.key)), piece.file.size, piece.start, piece.end)
            for piece in inputs.pieces
        ]
    )


def _checksum(facts: object) -> str:
    return f"{_native.xxh64(json.dumps(facts).encode(), 0):016x}"


def misfit(difference: str) -> ConfigError:
    return ConfigError(
        f"the state is of {difference}. That state was loaded, or is where a loader's last pass "
        "was left early. Undo the change, or give up the rest of that epoch by passing a later "
        "one to the loader's set_epoch"
    )
