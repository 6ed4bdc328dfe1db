"""How `describe` reads the rows. Each column has an owner among the trainers, which adds it up.

A pass counts as many columns as the budget has room for. Their owners then tell every trainer
either a column's figures, or the ranges of its values that a further pass must count more finely.
"""

import math
import struct
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.features.quantiles import (
    MOST_EXACT_VALUES,
    SHARES,
    Cells,
    Distribution,
    Ranges,
    Search,
)
from fleetfeed.dataset.features.scan import Scan
from fleetfeed.dataset.features.statistics import Figures, Moments, Statistics
from fleetfeed.dataset.features.values import Values, expressions_of
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.schema import Column
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.messages import delivered
from fleetfeed.dataset.shuffle.reserving import portion, reserve
from fleetfeed.errors import ConfigError, DataError
from fleetfeed.proto.coordinator_pb2 import Contribution

_MOST_COLUMNS = 1 << 14
_BYTES_PER_ROUND = 2 << 20  # Of one rank's summaries, and of the answers that it gets.
_SENDERS_PER_ROUND = 64  # An owner gets a summary from each.
_MOST_BYTES_PER_VALUE = 16  # Of a result, with its count.
_BYTES_PER_FIGURES = 512  # Of the objects around a result's arrays.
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
    def of(cls, values: Values, name: str) -> "_Slot":
        schema, column = values.schema, values.schema.slots[name]
        if values.strings(name):
            raise ConfigError(f"slots names {name!r}, which holds strings and not numbers")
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

    @property
    def is_first(self) -> bool:
        """If not, the column has too many values for an exact result."""
        return not len(self.ranges.firsts)

    @property
    def inexact_bytes(self) -> int:
        return len(SHARES) * self.ranges.firsts.itemsize


_Counted = list[tuple[_Task, "_native._Summary"]]


def describe_slots(exchange: Exchange, scan: Scan, slots: object) -> dict[str, Statistics]:
    numeric = [name for name, column in scan.schema.slots.items() if column.kind != _native.TEXT]
    values = Values(scan, expressions_of(numeric if slots is None else slots, scan))
    chosen = [_Slot.of(values, name) for name in values.expressions]
    if (width := sum(slot.width for slot in chosen)) > _MOST_COLUMNS:
        raise ConfigError(f"describe takes {_MOST_COLUMNS} columns, not {width}: name fewer slots")
    values.agree(exchange)

    tasks: list[_Task] = []
    for slot in chosen:
        everything = Ranges(np.zeros(0, slot.dtype), np.zeros(0, slot.dtype))
        tasks += [_Task(len(tasks) + each, slot, each, everything) for each in range(slot.width)]
    found = _figures(exchange, scan, _Reader(values, chosen), tasks)
    figures = (found[number] for number in range(width))
    return {
        name: Statistics(
            list(islice(figures, slot.width)), slot.shape, slot.dtype, not values.is_slot(name)
        )
        for name, slot in zip(values.expressions, chosen, strict=True)
    }


def _figures(
    exchange: Exchange, scan: Scan, reader: "_Reader", tasks: list[_Task]
) -> dict[int, Figures]:
    owners, results, is_reserved = _Owners(exchange), scan.budget.for_result(), False

    def count(tasks: list[_Task]) -> tuple[_Counted, int]:
        """As many as all ranks have room for, and this rank's part of the system's memory."""
        system = portion(exchange, results).tightest().available
        room = min(system // 2, scan.budget.for_work().tightest().available)  # Results need some.
        counted = reader.count(tasks, room)
        if reader.passes == 1:
            collectives.compare(exchange, scan.terms()[0])
        del counted[exchange.sync(Contribution(size=len(counted))).sizes.smallest :]
        return counted, system

    def is_short(needed: int, system: int) -> bool:
        return bool(collectives.largest(exchange, int(needed > system)))

    while tasks:
        counted, system = count(tasks)
        later = tasks[len(counted) :]
        likely = _most_result_bytes(exchange, counted) + len(later) * owners.mean_bytes
        if is_reserved or not is_short(likely, system):
            tasks = [*owners.add_up(counted), *later]
            continue
        # Later columns may be smaller, so they are measured until a refusal is certain.
        measured = owners.measure(counted)
        while later and not is_short(measured, system):
            counted, _ = count(later)
            later = later[len(counted) :]
            measured += owners.measure(counted)
        needed = measured * len(tasks) // (len(tasks) - len(later))
        is_reserved = reserve(exchange, results, needed, "the statistics", "name fewer slots")
    return owners.figures


def _most_result_bytes(exchange: Exchange, counted: _Counted) -> int:
    sizes = [len(summary) for task, summary in counted if task.is_first]
    cells = exchange.sync(Contribution(size=sum(sizes))).sizes.total
    few = sum(size <= MOST_EXACT_VALUES for size in sizes)
    exact = exchange.sync(Contribution(size=few)).sizes.smallest  # At most.
    inexact = (len(counted) - exact) * max(task.inexact_bytes for task, _ in counted)
    values = min(cells, exact * MOST_EXACT_VALUES)
    return values * _MOST_BYTES_PER_VALUE + inexact + len(counted) * _BYTES_PER_FIGURES


class _Reader:
    """Makes the passes over this trainer's rows, and sees that each gives the same values."""

    def __init__(self, values: Values, slots: list[_Slot]) -> None:
        self._values, self._slots = values, slots
        self.passes = self._digest = 0

    def count(self, tasks: list[_Task], room: int) -> _Counted:
        """Does the first tasks. Their summaries grow, so the last give way if room is short."""
        counted: _Counted = []
        for task in tasks:
            counted.append((task, summary := task.new_summary()))
            if (room := room - summary.memory) < 0:
                break
        values, digest = self._values, 0
        with values.read(_LOAD) as stores:
            for columns in chain.from_iterable(map(values.of, stores)):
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
        self._bytes = 0  # Of the figures.

    @property
    def mean_bytes(self) -> int:
        return self._bytes // max(1, len(self.figures))

    def add_up(self, counted: _Counted) -> Iterator[_Task]:
        """Yields what is left to count, the same on every rank."""
        exchange, ranks = self._exchange, range(self._exchange.world_size)
        for tasks, totals in self._rounds(counted):
            own = [self._answer(tasks[number], total) for number, total in totals.items()]
            answers = delivered(exchange, [(rank, each) for each in own for rank in ranks])
            for answer in sorted(answers, key=_TO_OWNER.unpack_from):
                yield from self._take(tasks, answer)

    def measure(self, counted: _Counted) -> int:
        """The bytes that the figures of these columns would take on each rank."""
        size = 0
        for tasks, totals in self._rounds(counted):
            for number, total in totals.items():
                exact = tasks[number].is_first and Cells.of(total).exactly()
                size += sum(each.nbytes for each in exact) if exact else tasks[number].inexact_bytes
                size += _BYTES_PER_FIGURES
        return self._exchange.sync(Contribution(size=size)).sizes.total

    def _rounds(
        self, counted: _Counted
    ) -> Iterator[tuple[dict[int, _Task], dict[int, "_native._Summary"]]]:
        """Some tasks, and the totals of this rank's among them. Frees the summaries as it goes."""
        largest = collectives.largest(self._exchange, max(each.memory for _, each in counted))
        size = max(1, _BYTES_PER_ROUND // max(largest, MOST_EXACT_VALUES * _MOST_BYTES_PER_VALUE))
        while counted:
            tasks = {task.number: task for task, _ in counted[:size]}
            totals = self._totals(counted[:size])
            del counted[:size]
            yield tasks, totals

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
        self._bytes += len(data) + _BYTES_PER_FIGURES


def _encoded(number: int, moments: Moments, values: int, arrays: Distribution | Ranges) -> bytes:
    return _ANSWER.pack(number, *moments, values) + b"".join(each.tobytes() for each in arrays)
