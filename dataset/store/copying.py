"""New rows of a known size, written into memory or onto disk."""

from collections.abc import Iterable

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.store.rows import MemoryRows, Rows
from fleetfeed.dataset.store.spill import Spill
from fleetfeed.dataset.store.spill_space import SpillSpace
from fleetfeed.dataset.store.spill_writers import SpillWriter


class Copier:
    """Give some rows to `writer` and `flush` them, again and again."""

    def __init__(self, schema: Schema, space: SpillSpace | None, disk_needed: int) -> None:
        """With a `space` the rows go there. `disk_needed` is for all that the call writes."""
        self._schema, self._space, self._disk_needed = schema, space, disk_needed
        self.writer = _native.RowWriter(schema.native, False)
        if space:
            space.require_disk(disk_needed)
            with space.writing(disk_needed):
                self._spilled = SpillWriter(space, schema)

    def flush(self) -> None:
        if self._space:
            with self._space.writing(self._disk_needed):
                self._spilled.drain(self.writer)

    def finish(self) -> Rows:
        if self._space:
            return Spill(self._spilled.finish())
        return MemoryRows(self._schema, self.writer.finish())

    def copy(self, parts: Iterable[_native.Store], first_number: int | None = None) -> Rows:
        """The rows keep their numbers, or are numbered in this order from `first_number`."""
        self.writer.next_number = first_number or 0
        add = self.writer.copy_all if first_number is None else self.writer.copy_renumbered
        for part in parts:
            add(part)
            self.flush()
        return self.finish()
