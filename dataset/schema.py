"""How the fields of an instance map to the columns of a packed row."""

import math
from typing import NamedTuple

from fleetfeed.dataset import _native
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.slot import Slot


class Column(NamedTuple):
    name: str
    kind: int
    shape: tuple[int, ...] | None
    place: int  # Among all columns.
    ragged_place: int  # Among the ragged columns.


class Schema:
    """The columns in the order of a line: text fields, then slots."""

    def __init__(self, settings: Settings) -> None:
        self.columns: list[Column] = []
        self._ragged_count = 0
        wanted = {"ins_id": settings.parse_ins_id, "content": settings.parse_content}
        self.texts = {name: self._add(name, _native.TEXT, None) for name in wanted if wanted[name]}
        self.slots = {
            slot.name: self._add(slot.name, _kind(slot), slot.shape) for slot in settings.use_var
        }
        self.native = _native.Schema(
            [(c.kind, 0 if c.shape is None else math.prod(c.shape)) for c in self.columns]
        )
        self.descriptions = [*self.texts, *map(_describe, settings.use_var)]

    def _add(self, name: str, kind: int, shape: tuple[int, ...] | None) -> Column:
        self.columns.append(Column(name, kind, shape, len(self.columns), self._ragged_count))
        self._ragged_count += shape is None
        return self.columns[-1]


def _kind(slot: Slot) -> int:
    return _native.ID if slot.dtype == "int64" else _native.FLOAT


def _describe(slot: Slot) -> str:
    return f"{slot.name!r} {slot.dtype} {'ragged' if slot.shape is None else list(slot.shape)}"
