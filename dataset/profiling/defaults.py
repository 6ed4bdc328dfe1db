"""Rows are stored with their defaults filled in, so a missing value shows only by being equal."""

import threading
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.formats.readings import settings_of
from fleetfeed.dataset.formats.tables import TableReader
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.reading import Reading
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings


class Default(NamedTuple):
    values: NDArray[Any]  # As a row holds them, with strings as their hashes.
    is_list: bool  # Then it stands for a whole row, and else for any value.
    given: object  # As the user wrote it.

    def found_in(self, values: NDArray[Any], lengths: NDArray[np.int64]) -> NDArray[np.bool_]:
        """For each value of some rows."""
        if not self.is_list:
            return np.asarray(values == self.values[0])
        size, found = len(self.values), np.zeros(len(values), np.bool_)
        places = (lengths.cumsum()[lengths == size] - size)[:, None] + np.arange(size)
        found[places[(values[places] == self.values).all(axis=1)]] = True
        return found


def default_of(slot: Variable) -> Default | None:
    given, reading = slot.default, slot.reading or Reading("table", (slot.name,))
    if given is None and slot.dtype == "float32" and slot.dims is not None:
        given = reading.missing_value
    if given in (None, ()):
        is_filled = reading.drop_zeros and slot.dims is None and slot.dtype in ("int64", "float32")
        return Default(np.zeros(1, slot.dtype), True, [0]) if is_filled else None
    alone = replace(slot, default=given, columns=(slot.name,))
    values = _read_as_cell(alone, settings_of(reading, slot.name))
    if not len(values) or (values != values).all():
        return None
    is_list = isinstance(given, tuple)
    return Default(values, is_list, list(given) if isinstance(given, tuple) else given)


def _read_as_cell(slot: Variable, settings: Settings) -> NDArray[Any]:
    schema = Schema.of([slot])
    writer = _native.RowWriter(schema.native, False)
    reader = TableReader(schema, settings, writer, Findings())
    list(reader.read(Piece(File("", None), data={slot.name: [None]}), threading.Event()))
    values = Columns.of(schema, writer.take()).flat(schema.slots[slot.name])
    return _native.string_ids(values) if slot.dtype == "string" else values.copy()
