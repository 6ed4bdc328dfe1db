"""What a join makes of its two sides' slots, and why it may refuse their keys."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.formats.names import WantedColumns
from fleetfeed.dataset.formats.readings import settings_of
from fleetfeed.dataset.joins.repeats import Repeats
from fleetfeed.dataset.joins.request_names import told_apart
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.collectives import add_up, compare
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.terms import argument_terms, combined, field_terms
from fleetfeed.dataset.store.rows import MemoryRows
from fleetfeed.errors import ConfigError, DataError
from fleetfeed.proto.terms_pb2 import Terms

_ID_BYTES = 8


class KeyedSchema(Schema):
    """Some slots, and after them a key as bytes."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        super().__init__([], variables, True, False, False, False)
        self.key_column = self._add_column("key", _native.TEXT)
        self.native = _native.Schema(self._layouts)


class Matching:
    """native/shuffle/join.h says what entries are."""

    def __init__(
        self, left: Schema, right: Schema, on: object, keep: object, order_by: str | None
    ) -> None:
        if isinstance(on, Mapping):
            raise ConfigError(
                "on must be a name or a list of names, not a mapping: give the key's slot one name "
                "in both datasets, as in Slot(name, ..., columns=[...])"
            )
        names = [on] if isinstance(on, str) else list(checks.names("on", on))
        if not names or len(set(names)) < len(names):
            raise ConfigError(f"on must name one slot, or several that differ, not {names}")
        kept = None if keep is None else checks.choice("keep", keep, ["first", "last"])
        self.repeats = Repeats(kept, order_by if kept else None)
        self._keys = [_key_of(left, right, name) for name in names]
        added = [each for each in right.variables.values() if each.name not in names]
        _require_addable(left, right, added)
        self.added = [each.name for each in added]
        slots = told_apart(list(left.variables.values()), added)
        self.schema = left.with_slots(slots).with_cut_times(right.cut_times)
        self.entry_schema = KeyedSchema(added)
        self._columns = [right.slots[name].number for name in self.added]

        self._right_defaults = [_key_defaults(key) for key in self._keys]
        of_both = [_key_defaults(left.variables[key.name], key) for key in self._keys]
        self.left_key = _key_in(left, names, of_both)
        self._right_key = _key_in(right, names, self._right_defaults)
        rows = {each.name: _default_row(each) for each in added}
        self._without_default = [name for name in rows if rows[name] is None]
        self._defaults = MemoryRows.empty(self.entry_schema).store
        if not self._without_default:
            values = list(filter(None, rows.values()))
            self._defaults = _native.entry_of(values, self.entry_schema.native)

    def agree(self, exchange: Exchange, terms: Terms) -> None:
        """Every rank calls it, before any row is joined."""
        arguments = argument_terms(
            on=[(each.name, each.hashed, each.default) for each in self._keys],
            keep=self.repeats.keep,
            order_by=self.repeats.order_by,
            defaults=f"{_native.checksum(self._defaults, [0]):016x}",
        )
        compare(exchange, combined(terms, field_terms(self.schema), arguments))
        # A slot's values come from any rank, and what is known of them must come along.
        are_cut = np.array([name in self.schema.cut_times for name in self.added], np.uint64)
        add_up(exchange, are_cut)
        self.schema = self.schema.with_cut_times(compress(self.added, are_cut))

    def entries(
        self, piece_starts: Sequence[int], right: _native.Stretch
    ) -> tuple[_native.Store, int]:
        schema = self.entry_schema.native
        return _native.make_entries(right, self._right_key, piece_starts, self._columns, schema)

    def join(self, table: _native.JoinTable, left: _native.Stretch) -> tuple[_native.Store, int]:
        return _native.join(left, self.left_key, table, self._defaults, self.schema.native)

    @contextmanager
    def explaining_keys(self) -> Iterator[None]:
        try:
            yield
        except _native.BadKey as error:
            raise self._explained(*error.args) from None

    def _explained(self, problem: str, key: bytes, first: int, second: int) -> DataError:
        if problem == "several values":
            message = f"cannot join: a row has {second} values in this slot, and a key must be one"
            return DataError(message, slot=self._keys[first].name)
        if problem == "unmatched":
            row = f"has the key {self._shown(key)}, which the other dataset lacks" if key else ""
            return DataError(
                f"cannot join: a row {row or 'has no key'}, and this dense slot has no value for "
                "it; give the slot a default= where the other dataset is read",
                slot=self._without_default[0],
            )
        if problem == "repeated":
            first, second = sorted([first, second])
            return DataError(
                f"cannot join: the other dataset's rows {first} and {second} both have the key "
                f"{self._shown(key)}; {self.repeats.cure_for(first, second)}"
            )
        is_right = any(map(list.__contains__, self._right_defaults, self._parts(key)))
        side = "the other one" if is_right else "this one"
        return DataError(
            f"cannot join: both datasets have the key {self._shown(key)}, but in {side} that may "
            "be the slot's default, which stands for a missing key; filter those rows out of the "
            f"other dataset or, if the key is real, give the slot in {side} another default or none"
        )

    def _parts(self, key: bytes) -> Iterator[bytes]:
        for slot in self._keys:
            size = key.index(_native.STRING_END) + 1 if slot.dtype == "string" else _ID_BYTES
            yield key[:size]
            key = key[size:]

    def _shown(self, key: bytes) -> str:
        parts = []
        for slot, part in zip(self._keys, self._parts(key), strict=True):
            if slot.dtype == "string":
                shown = f"{part[:-1].decode(errors='backslashreplace')!r:.200}"
            else:
                value = int.from_bytes(part, "little", signed=True)
                shown = str(np.datetime64(value, "us") if slot.dtype == "time" else value)
            parts.append(f"{slot.name}={shown}{' (hashed)' * bool(slot.hashed)}")
        return ", ".join(parts)


def _key_of(left: Schema, right: Schema, name: str) -> Variable:
    """The right side's."""
    left.key_slot("on", name)
    right.key_slot("on, for the other dataset,", name)
    own, other = left.variables[name], right.variables[name]
    if own.width > 1 or other.width > 1:
        wide = own if own.width > 1 else other
        raise ConfigError(f"a key is one value, so on cannot name the slot {wide}")
    if _kind_of(own) != _kind_of(other):
        raise ConfigError(
            f"the key {name!r} is {_kind_of(own)} here, and {_kind_of(other)} in the other "
            "dataset, so equal cells may give different keys: declare the two slots alike"
        )
    if name in left.cut_times | right.cut_times:
        raise ConfigError(
            f"the key {name!r} holds times without their fractions of a second, so times that "
            'differ would match: give the slot the type "time" in both datasets'
        )
    return other


def _kind_of(key: Variable) -> str:
    """Rows from several datasets may have been hashed in several ways."""
    modes = " or ".join(sorted({repr(way.hashed) for way in key.ways}))
    return f"{key.dtype} with hashed={modes}" if key.hashed else key.dtype


def _require_addable(left: Schema, right: Schema, added: Sequence[Variable]) -> None:
    if left.line_is_batch or right.line_is_batch:
        raise ConfigError("rows that are loaded with input_type=1 cannot be joined")
    if not added:
        raise ConfigError("the other dataset has no slot but the key, so a join would add nothing")
    if both := [each.name for each in added if each.name in left.slots or each.name in left.texts]:
        raise ConfigError(
            f"both datasets have the slots {both}: leave them out of one, or give them other "
            "names there, as in Slot(name, ..., columns=[...])"
        )


def _key_in(schema: Schema, names: Sequence[str], defaults: list[list[bytes]]) -> _native.JoinKey:
    parts = [
        (schema.slots[name].number, own, _settings_of(schema.variables[name]).drop_zeros)
        for name, own in zip(names, defaults, strict=True)
    ]
    return _native.JoinKey(schema.native, parts)


def _key_defaults(*slots: Variable) -> list[bytes]:
    """What may stand for a missing key in any of these slots, as a key's bytes."""
    found = set()
    for slot in slots:
        plain = Schema.of([replace(slot, buckets=None)])
        for row in _default_rows(slot, plain):
            found.add(Columns.of(plain, row).flat(plain.slots[slot.name]).tobytes())
    return sorted(found - {b""})


def _default_row(slot: Variable) -> _native.Store | None:
    if len(rows := _default_rows(slot, Schema.of([slot]))) > 1:
        raise ConfigError(
            f"the parts of the other dataset have different defaults for the slot {slot.name!r}: "
            "read them with the same one"
        )
    return rows[0] if rows else None


def _default_rows(slot: Variable, schema: Schema) -> list[_native.Store]:
    """Of this slot alone: what a missing cell gives in each of its ways, unless it is an error."""
    rows = {}
    for way in (replace(slot, default=1),) if slot.is_weight else slot.ways:
        settings = _settings_of(way)
        wanted = WantedColumns(Schema.of([way]).fields, settings)
        writer = _native.RowWriter(schema.native, settings.drop_zeros)
        with suppress(_native.BadLine):
            parser = _native.TableParser(writer, wanted.targets, wanted.rules)
            parser.parse([None] * len(wanted.names), 1)
            row = writer.take()
            rows[_native.checksum(row, [0])] = row
    return list(rows.values())


def _settings_of(slot: Variable) -> Settings:
    if (reading := slot.reading) is None:
        return Settings()
    return replace(settings_of(reading, slot.name), drop_zeros=reading.drop_zeros)
