"""What a pass counts of one slot, feature or column: its values, its lengths and its gaps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.counting import Counting, Pieces
from fleetfeed.dataset.profiling.defaults import Default
from fleetfeed.dataset.profiling.frequencies import Integers, Kind, keys_of
from fleetfeed.dataset.profiling.slot_profile import Gaps, SlotProfile
from fleetfeed.dataset.profiling.summing import frequencies_of
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.schema import Column
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange

# A wider slot of floats is a vector. Its columns have no meaning of their own, and nearly all its
# values differ, so they are counted to three digits.
_MOST_COLUMNS = 64
_THREE_DIGITS = 0xFFFFE000
_PARTS_OF_A_ROW = math.lcm(*range(1, 17))  # Sums of integers do not depend on their order.
_KINDS: dict[str, Kind] = {"int64": "integers", "float32": "floats", "time": "times"}
NewTally = Callable[[bool], int]  # Takes whether it is of strings, and returns its index.


class Series:
    def __init__(
        self, slot: Variable, new_tally: NewTally, are_ids: bool, default: Default | None = None
    ) -> None:
        self._slot, self._default = slot, default
        self._kind = "ids" if are_ids else _KINDS.get(slot.dtype, "ids")
        self._width = None if slot.shape is None or -1 in slot.shape else slot.width
        self._is_rounded = self._kind == "floats" and (self._width or 0) > _MOST_COLUMNS
        self._values = new_tally(slot.dtype == "string")
        self._lengths = None if self._width else new_tally(False)
        self._parts = self._width or _PARTS_OF_A_ROW
        self._gaps = np.zeros(len(Gaps._fields), np.uint64)  # In such parts of a row.
        self._columns: dict[str, Series] = {}

    @classmethod
    def of_slot(cls, slot: Variable, new_tally: NewTally, default: Default | None) -> "Series":
        """With each of its columns, if they are likely to mean different things."""
        are_ids = bool(slot.hashed or slot.buckets)
        whole = cls(slot, new_tally, are_ids, default)
        width, names = whole._width or 0, slot.columns_read
        are_named = len(set(names)) == width and slot.dtype != "string"
        if 1 < width <= _MOST_COLUMNS and (slot.dtype == "float32" or are_named):
            for place, name in enumerate(names if are_named else map(str, range(width))):
                own = default and default._replace(values=default.values[place : place + 1])
                whole._columns[name] = cls(
                    replace(slot, name=name, dims=()), new_tally, are_ids, own
                )
        return whole

    def add(self, part: Columns, column: Column, counting: Counting) -> Pieces:
        values = part.flat(column)
        seen = counting.strings[self._values]
        if self._width:
            lengths = np.full(part.size, self._width)
        elif seen:
            ends = np.flatnonzero(values == _native.STRING_END)
            lengths = np.diff(ends.searchsorted(part.ragged(column).offsets))
        else:
            lengths = part.ragged(column).lengths
        values = seen.add(values) if seen else values
        is_default = self._default.found_in(values, lengths) if self._default else None
        yield from self._add(values, lengths, is_default)
        for place, each in enumerate(self._columns.values()):
            own = slice(place, None, self._width)
            yield from each._add(
                values[own], lengths, None if is_default is None else is_default[own]
            )

    def profile(
        self, exchange: Exchange, counting: Counting, words: Mapping[int, str]
    ) -> SlotProfile:
        """Every rank calls it. `words` has the text of some hashes."""
        collectives.add_up(exchange, self._gaps)
        values = frequencies_of(exchange, counting, self._values, self._kind)
        lengths = None
        if self._lengths is not None:
            lengths = frequencies_of(exchange, counting, self._lengths, "integers")
        columns = {n: each.profile(exchange, counting, words) for n, each in self._columns.items()}
        return SlotProfile(
            name=self._slot.name,
            columns=columns,
            _slot=self._slot,
            _default=self._default,
            _gaps=Gaps(*(parts / self._parts for parts in self._gaps.tolist())),
            _values=replace(values, strings={**words, **values.strings}),
            _lengths=lengths,
            _is_rounded=self._is_rounded,
        )

    def _add(
        self, values: NDArray[Any], lengths: Integers, is_default: NDArray[np.bool_] | None
    ) -> Pieces:
        is_nan = np.isnan(values) if self._kind == "floats" else None
        rows, empty = len(lengths), len(lengths) - int(np.count_nonzero(lengths))
        marked = (self._parts_of(each, lengths) for each in (is_nan, is_default))
        self._gaps += np.array([rows * self._parts, empty * self._parts, *marked], np.uint64)
        keys = keys_of(values[~is_nan] if is_nan is not None and is_nan.any() else values)
        yield self._values, keys & _THREE_DIGITS if self._is_rounded else keys
        if self._lengths is not None:
            yield self._lengths, lengths

    def _parts_of(self, is_marked: NDArray[np.bool_] | None, lengths: Integers) -> int:
        """Each row weighs the same, however many values it has."""
        if is_marked is None or not (count := int(np.count_nonzero(is_marked))):
            return 0
        if self._width:
            return count
        by_row = np.diff(np.flatnonzero(is_marked).searchsorted(lengths.cumsum()), prepend=0)
        return int((by_row * self._parts // np.maximum(1, lengths)).sum())
