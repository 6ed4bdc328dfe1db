"""How `describe` reads the rows. Each column has an owner among the trainers, which adds it up.

A pass counts as many columns as the budget has room for. Their owners then tell every trainer
either a column's figures, or the ranges of its values that a further pass must count more finely.
"""

import math
import struct
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from typing import NamedTuple

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.features.quantiles import (
    MOST_EXACT_VALUES,
    Cells,
    Distribution,
    Ranges,
    Search,
)
from fleetfeed.dataset.features.scan import Scan, slot_names
from fleetfeed.dataset.features.statistics import Figures, Moments, Statistics
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.schema import Column, Schema
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.messages import delivered
from fleetfeed.dataset.shuffle.reserving import portion, reserve
from fleetfeed.dataset.shuffle.terms import argument_terms, combined
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.errors import ConfigError, DataError
from fleetfeed.proto.coordinator_pb2 import Contribution

_MOST_COLUMNS = 1 << 14
_BYTES_PER_ROUND = 2 << 20  # Of one rank's summaries, and of the answers that it gets.
_SENDERS_PER_ROUND = 64  # An owner gets a summary from each.
_MOST_BYTES_PER_VALUE = 16  # Of a result, with its count.
_LOAD = "load the rows into an InMemoryDataset, and describe that"
_TO_OWNER = struct.Struct("<q")  # The column's number, before its summary.
# The column's number, its moments, and the length of the distribution that follows.
_ANSWER = struct.Struct("<qqddq")
_RANGES = -1  # For that length, if the ranges to count next follow in its place.


class _Slot(NamedTuple):
    column: Column
    shape: tuple[int, ...]  # A slot whose rows differ in size is one column.
    width: int
    dtype: str
    summary_type: "type[_native._Summary]"

    @classmethod
    def of(cls, schema: Schema, name: str) -> "_Slot":
        column = schema.numeric_slot("slots", name)
        shape = (schema.variables[name].shape or ()) if column.ragged_number is None else ()
        if column.kind == _native.ID:
            return cls(column, shape, math.prod(shape), "int64", _native.IdSummary)
        return cls(column, shape, math.prod(shape), "float32", _native.FloatSummary)


class _Task(NamedTuple):
    """A histogram to count."""

    number: int  # Of the column, through all slots.
    slot: _Slot
    place: int  # In the slot.
    ranges: Ranges

    def new_summary(self) -> "_native._Summary":
        return self.slot.summary_type(*self.ranges)


_Counted = list[tuple[_Task, "_native._Summary"]]


def describe_slots(exchange: Exchange, scan: Scan, slots: object) -> dict[str, Statistics]:
    numeric = [name for name, column in scan.schema.slots.items() if column.kind != _native.TEXT]
    names = numeric if slots is None else slot_names(slots)
    chosen = [_Slot.of(scan.schema, name) for name in names]
    if (width := sum(slot.width for slot in chosen)) > _MOST_COLUMNS:
        raise ConfigError(f"describe takes {_MOST_COLUMNS} columns, not {width}: name fewer slots")
    terms, hints = scan.terms()
    collectives.compare(exchange, combined(terms, argument_terms(slots=names)), hints)

    tasks: list[_Task] = []
    for slot in chosen:
        everything = Ranges(np.zeros(0, slot.dtype), np.zeros(0, slot.dtype))
        tasks += [_Task(len(tasks) + each, slot, each, everything) for each in range(slot.width)]
    reader, owners = _Reader(scan, chosen), _Owners(exchange)
    while tasks:
        counted = reader.count(tasks, _room(exchange, scan.budget))
        if reader.passes == 1:
            collectives.compare(exchange, scan.terms()[0])
        del counted[exchange.sync(Contribution(size=len(counted))).sizes.smallest :]
        cells = exchange.sync(Contribution(size=sum(len(each) for _, each in counted))).sizes.total
        needed = min(cells, len(counted) * MOST_EXACT_VALUES) * _MOST_BYTES_PER_VALUE
        reserve(exchange, scan.budget.for_result(), needed, "the statistics", "name fewer slots")
        later = tasks[len(counted) :]
        tasks = [*owners.add_up(counted), *later]
    figures = (owners.figures[number] for number in range(width))
    return {
        name: Statistics(list(islice(figures, slot.width)), slot.shape, slot.dtype)
        for name, slot in zip(names, chosen, strict=True)
    }


def _room(exchange: Exchange, budget: Budget) -> int:
    """For the summaries of a pass. Half of the system's memory is kept for the results."""
    system = portion(exchange, budget.for_result()).tightest().available
    return min(system // 2, budget.for_work().tightest().available)


class _Reader:
    """Makes the passes over this trainer's rows, and sees that each gives the same values."""

    def __init__(self, scan: Scan, slots: list[_Slot]) -> None:
        self._scan, self._slots = scan, slots
        self.passes = self._digest = 0

    def count(self, tasks: list[_Task], room: int) -> _Counted:
        """Does the first tasks. Their summaries grow, so the last give way if room is short."""
        counted: _Counted = []
        for task in tasks:
            counted.append((task, summary := task.new_summary()))
            if (room := room - summary.memory) < 0:
                break
        scan, digest = self._scan, 0
        reading = scan.again(_LOAD) if self.passes else nullcontext((scan.schema, scan.stores))
        with reading as (schema, stores):
            for rows in stores:
                columns = Columns.of(schema, rows)
                digest = (digest + self._digest_of(columns)) % 2**64
                for task, summary in counted:
                    slot = task.slot
                    room -= summary.add(columns.flat(slot.column), task.place, slot.width)
                    while room < 0 and len(counted) > 1:
                        room += counted.pop()[1].memory
        if self.passes and digest != self._digest:
            raise DataError(f"describe read the files again, and they gave other rows: {_LOAD}")
        self.passes, self._digest = self.passes + 1, digest
        return counted

    def _digest_of(self, columns: Columns) -> int:
        return sum(
            (2 * number + 1) * slot.summary_type.digest_of(columns.flat(slot.column), slot.width)
            for number, slot in enumerate(self._slots)
        )


class _Owners:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self.figures: dict[int, Figures] = {}  # Of all columns that are done, by number.
        self._searches: dict[int, tuple[Moments, Search]] = {}  # Of this rank's that are not.

    def add_up(self, counted: _Counted) -> Iterator[_Task]:
        """Frees the summaries as it goes. Yields what is left to count, the same on every rank."""
        exchange, ranks = self._exchange, range(self._exchange.world_size)
        largest = collectives.largest(exchange, max(summary.memory for _, summary in counted))
        size = max(1, _BYTES_PER_ROUND // max(largest, MOST_EXACT_VALUES * _MOST_BYTES_PER_VALUE))
        while counted:
            tasks = {task.number: task for task, _ in counted[:size]}
            totals = self._totals(counted[:size])
            del counted[:size]
            own = [self._answer(tasks[number], total) for number, total in totals.items()]
            answers = delivered(exchange, [(rank, each) for each in own for rank in ranks])
            for answer in sorted(answers, key=_TO_OWNER.unpack_from):
                yield from self._take(tasks, answer)

    def _owner(self, task: _Task) -> int:
        """Rank 0 has enough else to do, so in a fleet it owns none, and gets only the answers."""
        others = self._exchange.world_size - 1
        return others and 1 + task.number % others

    def _totals(self, counted: _Counted) -> dict[int, "_native._Summary"]:
        """All ranks' summaries of the columns that this one owns."""
        exchange, rank = self._exchange, self._exchange.rank
        totals = {task.number: summary for task, summary in counted if self._owner(task) == rank}
        for first in range(0, exchange.world_size, _SENDERS_PER_ROUND):
            messages = (
                (self._owner(task), _TO_OWNER.pack(task.number) + summary.packed())
                for task, summary in counted
                if first <= rank < first + _SENDERS_PER_ROUND and task.number not in totals
            )
            for message in delivered(exchange, messages):
                totals[_TO_OWNER.unpack_from(message)[0]].merge(message[_TO_OWNER.size :])
        return totals

    def _answer(self, task: _Task, total: "_native._Summary") -> bytes:
        cells, number = Cells.of(total), task.number
        if number in self._searches:
            moments, search = self._searches.pop(number)
        else:
            moments = Moments.of(total, cells)
            if exact := cells.exactly():
                return _encoded(number, moments, len(exact.values), exact)
            search = Search(moments.size, task.slot.dtype)
        if ranges := search.narrow(cells):
            self._searches[number] = moments, search
            return _encoded(number, moments, _RANGES, ranges)
        return _encoded(number, moments, len(search.found.values), search.found)

    def _take(self, tasks: dict[int, _Task], answer: bytes) -> Iterator[_Task]:
        number, size, mean, std, values = _ANSWER.unpack_from(answer)
        task, data = tasks[number], np.frombuffer(answer, np.uint8, offset=_ANSWER.size)
        dtype = np.dtype(task.slot.dtype)
        if values == _RANGES:
            yield task._replace(ranges=Ranges(*data.view(dtype).reshape(2, -1)))
            return
        first, second = np.split(data, [values * dtype.itemsize])
        found = Distribution(first.view(dtype).copy(), second.view(np.min_scalar_type(size)).copy())
        self.figures[number] = Figures(Moments(size, mean, std), found)


def _encoded(number: int, moments: Moments, values: int, arrays: Distribution | Ranges) -> bytes:
    return _ANSWER.pack(number, *moments, values) + b"".join(each.tobytes() for each in arrays)
