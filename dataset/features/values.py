"""The values of named expressions, in the rows of a scan."""

from collections.abc import Iterable, Iterator, Mapping

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.batching.room import Room
from fleetfeed.dataset.features import saving
from fleetfeed.dataset.features.compiler import compile_values
from fleetfeed.dataset.features.expression import Expression, col, operands_first
from fleetfeed.dataset.features.features import Features
from fleetfeed.dataset.features.histories import needs_groups
from fleetfeed.dataset.features.scan import Reading, Scan, reading
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.computed import Compiled
from fleetfeed.dataset.schema.schema import Column
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.readings import sync_with_readings
from fleetfeed.dataset.shuffle.terms import argument_terms, combined
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.errors import ConfigError
from fleetfeed.proto.coordinator_pb2 import Barrier, Contribution

# What a user passes to say which values a call is about.
Wanted = str | Expression | Iterable[str | Expression] | Mapping[str, str | Expression] | Features
_PICK_VALUES = "first", "last", "history", "pad"
_SMALLER = "shorten the expressions' histories, pads and crosses, or raise memory_limit"


class Values:
    """`schema` has a slot for each name, with which to read the `Columns` of each part."""

    def __init__(self, scan: Scan, expressions: Mapping[str, Expression]) -> None:
        self.scan, self.expressions = scan, expressions
        self.is_of_groups = needs_groups(expressions.values())
        stored = scan.schema_of_groups() if self.is_of_groups else scan.schema
        # Slots as they are need no program, which some could not have.
        self.are_stored = all(self.is_slot(name, name) for name in expressions)
        self._compiled = Compiled(None, scan.schema)
        if not self.are_stored:
            texts = {
                _strings_name(name): col(slot.name)
                for name in expressions
                if (slot := self.source(name)) and slot.dtype == "string" and not self.is_slot(name)
            }
            self._compiled = compile_values({**expressions, **texts}, stored)
        self.schema = self._compiled.schema
        self._groups: Shard | None = None

    def agree(self, exchange: Exchange, **arguments: object) -> None:
        """Every rank calls it before it reads, with the call's other arguments."""
        scan = self.scan
        terms, hints = scan.terms()
        arguments["slots"] = [
            name if self.is_slot(name, name) else f"{name} ({saving.digest({name: each})})"
            for name, each in self.expressions.items()
        ]
        if self.is_of_groups:
            terms = combined(terms, scan.grouping_terms(exchange))
        terms = combined(terms, argument_terms(**arguments))
        own = Contribution(terms=terms, hints=hints, barrier=Barrier())
        sync_with_readings(exchange, own, scan.schema)
        self._groups = groups = scan.groups(exchange) if self.is_of_groups else None
        program, _, needs_draws = self._compiled
        draws = scan.draws(exchange, groups) if needs_draws else None
        self.stored = (groups or scan).schema  # Of what `read` gives.
        self._maker = _native.BatchMaker(self.stored.native, 0, program, draws)

    def read(self, cure: str) -> Reading:
        """A pass over the stored rows, or their groups, for `of`."""
        return reading(self._groups.rows) if self._groups else self.scan.read(cure)

    def of(self, rows: _native.Store) -> Iterator[Columns]:
        """In small parts. Groups give the values of their members."""
        if self.are_stored:
            yield Columns(self.schema, self._maker.make([(rows, 0, len(rows))]))
            return
        work = f"computing the values of one {'group' if self.is_of_groups else 'row'}"
        room = Room(self.scan.budget.for_work(), work, _SMALLER)
        for part in room.in_parts(self._maker, rows, makes_objects=False):
            yield Columns(self.schema, part)

    def is_slot(self, name: str, slot: str | None = None) -> bool:
        """Whether these values are all of a slot's, or of that slot's, as they are stored."""
        each = self.expressions[name]
        is_col = each._operation == "col" and each._arguments[0] in self.scan.schema.slots
        return is_col and slot in (None, each._arguments[0])

    def source(self, name: str) -> Variable | None:
        """The slot from which these values are picked, unchanged."""
        part = picked_from(self.expressions[name])
        is_col = part._operation == "col"
        return self.scan.schema.variables.get(part._arguments[0]) if is_col else None

    def strings(self, name: str) -> Column | None:
        """A column with all of these values, if they are strings. Their own may have only ids."""
        column = self.schema.slots.get(_strings_name(name)) or self.schema.slots[name]
        return column if column.kind == _native.TEXT else None


def picked_from(part: Expression) -> Expression:
    """The expression of which this one takes some values, unchanged."""
    while part._operation in _PICK_VALUES:
        part = part._arguments[0]
    return part


def expressions_of(wanted: object, scan: Scan) -> dict[str, Expression]:
    """By name. One that has none is called after the first slot that it reads."""
    if isinstance(wanted, Features):
        return dict(wanted._expressions)
    # Any other mapping, such as earlier vocabularies, is a list of its keys.
    if isinstance(wanted, Mapping) and any(map(_says_what_to_compute, wanted.values())):
        return {
            checks.text("a name in slots", name): _expression(each, scan)
            for name, each in wanted.items()
        }
    given = [wanted] if isinstance(wanted, (str, Expression)) else checks.sequence("slots", wanted)
    expressions = [_expression(each, scan) for each in given]
    names = [_name_of(each) if isinstance(each, Expression) else str(each) for each in given]
    if len(set(names)) < len(names):
        raise ConfigError(
            f"slots has a name twice: {names}; to name expressions, pass {{name: expression}}"
        )
    return dict(zip(names, expressions, strict=True))


def _says_what_to_compute(value: object) -> bool:
    return isinstance(value, (str, Expression)) or callable(value)


def _expression(given: object, scan: Scan) -> Expression:
    """A name means the stored slot, as in `col`, even if a feature has replaced that."""
    if isinstance(given, Expression):
        return given
    if not isinstance(given, str):
        raise ConfigError(f"slots takes names and expressions, not {given!r:.200}")
    slots, features = scan.schema.slots, scan.settings.features
    added = features._expressions if isinstance(features, Features) else {}
    if given in slots:
        return col(given)
    if given in added:
        return added[given]
    others = f", and the features {list(added)}" if added else ""
    raise ConfigError(f"slots names {given!r}, but the slots are {list(slots)}{others}")


def _name_of(expression: Expression) -> str:
    parts = list(operands_first([expression]))
    slots = (part._arguments[0] for part in parts if part._operation == "col")
    return next(slots, parts[0]._operation)


def _strings_name(name: str) -> str:
    return f"\0{name}"
