"""Which of a request's columns each slot reads. That is worked out once for the same names."""

from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.batching.room import Room
from fleetfeed.dataset.features.known_slots import Slots, differences
from fleetfeed.dataset.features.request_cells import plain_cell, plain_column, require_column
from fleetfeed.dataset.formats.names import Names, NoColumn
from fleetfeed.dataset.formats.readings import request_parsers
from fleetfeed.dataset.schema import strings
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

_ABSENT = -1
ROOM = Room(work="the request", cure="send fewer rows at a time")


class Way(NamedTuple):
    slot: Variable
    parser: _native.RequestParser
    columns: list[int]  # In the request: one for each of the slot's, or one for all.


class Parsers(dict[str, list[Way]]):
    """By slot, its ways without their columns. Forms copy the parsers, so they can share this."""

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        ways = (way for slot in slots.variables.values() for way in slot.ways)
        self.columns = dict.fromkeys(name for way in ways for name in way.columns_read)

    def __missing__(self, name: str) -> list[Way]:
        self.slots.require_alike([name])
        parsers = request_parsers(self.slots.variables[name])
        self[name] = [Way(slot, parser, []) for slot, parser in parsers]
        return self[name]


class Wants(NamedTuple):
    """What is to be read of a request, or of its past."""

    inputs: Sequence[str]  # Of the program. Those that are neither needed nor given are blank.
    needed: Collection[str]
    others: Collection[str] = ()  # These are read too, if they are given.
    unread: Collection[str] = ()  # These stay blank, even if they are given.
    is_past: bool = False


class Outlet:
    """Gives some of a table's slots as a batch would."""

    def __init__(self, schema: Schema, names: Collection[str]) -> None:
        slots = [schema.variables[name] for name in names]
        described = [(each.name, schema.slots[each.name].number, each.shape) for each in slots]
        self._native = _native.Outlet(described, Ragged)
        self._strings = [each for each in slots if each.dtype == "string"]

    def fill(self, result: dict[str, Any], table: _native.Table) -> dict[str, Any]:
        self._native.fill(result, table)
        for slot in self._strings:
            rows = result[slot.name]
            result[slot.name] = (
                strings.unpacked_rows(rows)
                if slot.shape is None
                else strings.unpacked(rows.values).reshape(-1, *slot.shape)
            )
        return result


class RequestForm:
    def __init__(self, parsers: Parsers, wants: Wants, own: Sequence[Any], shared: Sequence[Any]):
        """`own` and `shared` are the names of the request's columns, and of its shared cells."""
        self._keys, self._shared_from = [*own, *shared], len(own)
        self._parsers, self._slots, self._is_past = parsers, parsers.slots.variables, wants.is_past
        self._unknown = [
            str(k) for k in self._keys if k not in self._slots and k not in parsers.columns
        ]
        self._names = Names(map(str, self._keys))
        if twice := [key for key in own if key in shared]:
            raise ConfigError(f"{twice[0]!r} is both in the batch and in shared")
        ways = {
            name: [] if name in wants.unread else self._ways_of(name, name in wants.needed)
            for name in wants.inputs
        }
        for name in wants.others:
            if name not in ways and self._is_given(name):
                ways[name] = self._ways_of(name, is_needed=True)
        self._ways = list(ways.values())
        self.given = dict.fromkeys(name for name in ways if ways[name])
        self.schema = Schema.of([self._slots[name] for name in ways])
        parsing = [[(way.parser, way.columns) for way in each] for each in self._ways]
        self._reader = _native.RequestReader(self.schema.native, parsing, Ragged)
        read = sorted({at for each in self._ways for way in each for at in way.columns} - {_ABSENT})
        # The column that says how many rows there are.
        self._counted = min([at for at in read if at < len(own)] or [0]) if own else None

    def read(self, columns: list[Any]) -> tuple[_native.Table, int]:
        """With its number of rows. Columns in the list may be replaced."""
        try:
            rows = self._count(columns)
            made_plain = partial(self._make_plain, columns)
            read = partial(self._reader.read, columns, self._shared_from, rows, made_plain)
            return ROOM.made(read), rows
        except _native.WrongLength as error:
            at, count = error.args
            found = {self._keys[self._counted or 0]: rows, self._keys[at]: count}
            what = "the columns of past" if self._is_past else "the slots"
            raise ConfigError(f"{what} differ in their number of rows: {found}") from None
        except _native.BadCell as error:
            raise self._explained(*error.args) from None

    def _count(self, columns: list[Any]) -> int:
        if self._counted is None:
            return 0 if self._is_past else 1  # Shared cells alone make one row.
        if type(column := columns[self._counted]) is not list:
            self._attempt(self._counted, require_column, column)
        return len(column)

    def _make_plain(self, columns: list[Any], number: int) -> None:
        for at in {at for way in self._ways[number] for at in way.columns} - {_ABSENT}:
            if at < self._shared_from:
                self._attempt(at, require_column, columns[at])
            plain = plain_column if at < self._shared_from else plain_cell
            columns[at] = self._attempt(at, plain, columns[at])

    def _attempt(self, at: int, work: Callable[[Any], Any], column: Any) -> Any:
        try:
            return work(column)
        except (TypeError, ValueError, LookupError, ArithmeticError) as error:
            place = " of past" if self._is_past else ""
            raise ConfigError(f"cannot read {self._keys[at]!r}{place}: {error}") from None

    def _explained(self, number: int, row: int, problem: str, token: bytes) -> ConfigError:
        ways = self._ways[number]
        is_shared = all(not 0 <= at < self._shared_from for way in ways for at in way.columns)
        place = "in shared" if is_shared else f"in row {row}" + " of past" * self._is_past
        if token:
            problem += f" {token.decode(errors='replace')!r}"
        elif not problem and (rules := differences([way.slot for way in ways])):
            problem = (
                f"the features' datasets read such a cell in more than one way ({rules}): give "
                "them the same settings, or pass the cell as a number or a list"
            )
        elif not problem:
            problem = "it is given under its own name and as its columns, with different values"
        return ConfigError(f"cannot read {ways[0].slot.name!r} {place}: {problem}")

    def _index_of(self, name: str, slot: Variable) -> int:
        try:
            index = self._names.index_of(name, slot)
        except NoColumn as error:
            raise ConfigError(f"cannot read {slot.name!r}: {error}") from None
        is_rivals = index is not None and self._keys[index] in (slot.named_beside or ())
        return _ABSENT if index is None or (is_rivals and self._keys[index] != name) else index

    def _is_given(self, name: str) -> bool:
        """A column with the name of another slot is meant for that one."""
        return any(
            self._index_of(name, slot) != _ABSENT
            or (
                all(self._index_of(each, slot) != _ABSENT for each in slot.columns_read)
                and not all(each in self._slots for each in slot.columns_read)
            )
            for slot in self._slots[name].ways
        )

    def _ways_of(self, name: str, is_needed: bool) -> list[Way]:
        known = self._parsers[name]
        ways = [way._replace(columns=each) for way in known for each in self._columns_of(way.slot)]
        if ways or not is_needed:
            return ways
        # A history that took its default for every row would look right, and be empty.
        defaults = [] if self._is_past else [way for way in known if way.slot.default is not None]
        nearest = get_close_matches(name, self._unknown, n=1, cutoff=0.8)
        if defaults and not nearest:
            return [way._replace(columns=[_ABSENT]) for way in defaults]
        columns = list(known[0].slot.columns_read)
        raise ConfigError(
            f"the features read the slot {name!r}, which {'past' if self._is_past else 'the batch'}"
            + (" lacks" if columns == [name] else f" lacks, and has not all of {columns} either")
            + (f"; it has {nearest[0]!r}" if nearest else "")
            + (". For the slot's default, pass None" if defaults else "")
            + ". To leave out the features that read it, call select"
        )

    def _require_rivals(self, slot: Variable) -> None:
        if not (lacking := [name for name in slot.named_beside or () if name not in self._keys]):
            return
        for name in slot.name, *(slot.reading.columns if slot.reading else ()):
            if (at := self._index_of(name, slot)) != _ABSENT:
                raise ConfigError(
                    f"cannot read {slot.name!r}: {self._keys[at]!r} may be meant for either side "
                    f"of a join, so the slot {lacking[0]!r} must be given under its own name"
                )

    def _columns_of(self, slot: Variable) -> list[list[int]]:
        """A slot comes as the columns of its files, or under its own name."""
        self._require_rivals(slot)
        named = self._index_of(slot.name, slot)
        found = {name: self._index_of(name, slot) for name in slot.columns_read}
        present = [name for name in found if found[name] != _ABSENT]
        has_all = len(present) == len(found)
        if not (has_all or (present and slot.default is not None)):
            return [] if named == _ABSENT else [[named]]
        # A request by the slots' names may have these columns too, if slots have their names.
        may_be_named = named != _ABSENT and all(name in self._slots for name in present)
        columns = [found[name] for name in slot.columns_read]
        return (
            [columns, [named]] if may_be_named and not (has_all and named in columns) else [columns]
        )
