"""Computes features for a request's cells, or for a batch, without a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.expression import Expression, operands_first
from fleetfeed.dataset.features.histories import read_by_histories
from fleetfeed.dataset.features.known_slots import Slots
from fleetfeed.dataset.features.request_cells import field_of, field_of_column, require_column
from fleetfeed.dataset.features.request_form import ROOM, Outlet, Parsers, RequestForm, Wants
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.computed import Compiled
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.strings import packed_rows
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

Table = Mapping[Any, Any]
Compile = Callable[[Schema], Compiled]
# What a history sees: nothing, the rows of a group, or a past.
Context = Literal["none", "groups", "past"]
_MOST_FORMS = 256


class _Plan(NamedTuple):
    form: RequestForm
    slots: Outlet  # Those that the result has as they were read.
    order: Outlet | None  # Of `order_by`, if that is given.


class Server:
    """It never changes but for its caches, so threads can share it."""

    def __init__(self, expressions: Mapping[str, Expression], slots: Slots, compile: Compile):
        self._expressions, self._slots, self._compile = expressions, slots, compile
        results = list(expressions.values())
        self._inputs, self._of_past = names_read(results), read_by_histories(results)
        self._of_rows = _read_beside_histories(results)
        self._order = order_for(results, slots)
        if self._order and self._order not in self._inputs:
            self._inputs.append(self._order)
        # In a past, a history of histories must know which rows are of one moment.
        histories = [part for part in operands_first(results) if part._operation == "history"]
        if self._order and any(read_by_histories(_operands_of(each)) for each in histories):
            self._of_past.append(self._order)
        self._parsers = Parsers(slots)
        self._dotted = [name for name in self._parsers.columns if "." in name]
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._programs: dict[bool, tuple[_native.Program, _native.Schema, Outlet]] = {}

    def __call__(
        self, batch: Table, shared: Table, past: Table | None, groups: list[int] | None
    ) -> dict[str, Any]:
        own, cells = batch, shared
        if self._dotted:
            own, cells = self._with_fields(batch, shared), self._with_fields(shared, batch, False)
        context: Context = "past" if past is not None else "none" if groups is None else "groups"
        plan = self._plan_for(self._new_plan, tuple(own), tuple(cells), context)
        table, rows = plan.form.read([*own.values(), *cells.values()])
        earlier, seen, has_order = None, 0, groups is not None
        if past is not None and self._of_past:
            earlier, seen, has_order = self._read_past(past, plan, table)
        program, output, features = self._programs.get(has_order) or self._new_program(has_order)
        try:
            computed = ROOM.made(partial(table.computed, program, output, earlier, seen, groups))
        except ValueError:
            raise _wrong_groups(rows, groups) from None
        result = dict(batch)
        for name, cell in shared.items():
            is_read = name in plan.form.given or name in self._expressions
            result[name] = None if is_read else [cell] * rows
        return features.fill(plan.slots.fill(result, table), computed)

    def _read_past(
        self, past: Table, plan: _Plan, request: _native.Table
    ) -> tuple[_native.Table, int, bool]:
        """With how many of its rows the request's see, and whether it has their order."""
        past = self._with_fields(past, {}) if self._dotted else past
        own = self._plan_for(self._new_past_plan, tuple(past))
        table, rows = own.form.read(list(past.values()))
        if own.order and plan.order and rows:
            rows = self._rows_before(_moments(plan.order, request), _moments(own.order, table))
        return table, rows, own.order is not None

    def _rows_before(self, now: NDArray[np.int64], past: NDArray[np.int64]) -> int:
        """As in training, a row sees nothing of its own moment or of later ones."""
        if (past[1:] < past[:-1]).any():
            raise ConfigError(f"the rows of past must rise by {self._order!r}: oldest first")
        if not len(now):
            return 0
        least, most = past.searchsorted([now.min(), now.max()]).tolist()
        if least != most:
            raise ConfigError(
                f"by {self._order!r}, row {least} of past is before some of the request's rows and "
                "not before others: send those in requests of their own, or pass group_offsets"
            )
        return int(least)

    def _plan_for(self, make: Callable[..., _Plan], *key: Any) -> _Plan:
        """An lru_cache of methods would be a cycle, and keep a replaced model's tables alive."""
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _MOST_FORMS:
                self._plans = {}
            plan = self._plans[key] = make(*key)
        return plan

    def _new_plan(self, own: Sequence[Any], shared: Sequence[Any], context: Context) -> _Plan:
        if context == "none" and self._of_past:
            raise ConfigError(
                "a history needs past=, which is {} if there is none, or group_offsets=; "
                "select leaves such features out"
            )
        needed = self._of_rows if context == "past" else self._inputs
        others = [name for name in self._slots.variables if name not in self._expressions]
        form = RequestForm(self._parsers, Wants(self._inputs, needed, others), own, shared)
        return self._plan_of(form, [name for name in form.given if name not in self._expressions])

    def _new_past_plan(self, names: Sequence[Any]) -> _Plan:
        wanted = {*self._of_past, self._order}
        unread = [name for name in self._inputs if name not in wanted]
        wants = Wants(self._inputs, self._of_past if names else (), unread=unread, is_past=True)
        return self._plan_of(RequestForm(self._parsers, wants, names, ()), [])

    def _plan_of(self, form: RequestForm, shown: Sequence[str]) -> _Plan:
        order = Outlet(form.schema, [self._order]) if self._order in form.given else None
        return _Plan(form, Outlet(form.schema, shown), order)

    def _new_program(self, has_order: bool) -> tuple[_native.Program, _native.Schema, Outlet]:
        schema = Schema.of([self._slots.variables[name] for name in self._inputs])
        program, output, _ = self._compile(schema.in_groups(self._order) if has_order else schema)
        assert program
        self._programs[has_order] = program, output.native, Outlet(output, self._expressions)
        return self._programs[has_order]

    def _with_fields(self, given: Table, beside: Table, has_rows: bool = True) -> Table:
        """Adds the columns that dotted names find inside its objects."""
        keys, fields = {str(key).casefold(): key for key in given}, {}
        for name in self._dotted:
            if name.casefold() in keys or name in beside:
                continue
            for end in (at for at, letter in enumerate(name) if letter == "."):
                key = name[:end] if name[:end] in given else keys.get(name[:end].casefold())
                if key is None:
                    continue
                try:
                    if has_rows:
                        require_column(given[key])
                    find = field_of_column if has_rows else field_of
                    fields[name] = find(given[key], name[end + 1 :])
                except (TypeError, ValueError) as error:
                    raise ConfigError(f"cannot read {name!r}: {error}") from None
        return {**given, **fields}


def computed_for_batch(
    expressions: Mapping[str, Expression],
    batch: Batch,
    groups: NDArray[np.int64] | None,
    order_by: str | None,
    compile: Compile,
) -> dict[str, Any]:
    """A batch's values are no cells: they are already hashed, filled in and split."""
    names = list(dict.fromkeys([*names_read(expressions.values()), *filter(None, [order_by])]))
    for name in names:
        if name not in batch:
            raise ConfigError(
                f"the features read the slot {name!r}, which the batch lacks: add it, or leave "
                "those features out with select"
            )
        if name in batch._computed:
            raise ConfigError(f"{name!r} is a feature already, computed by the batch's dataset")
    slots = {name: batch[name] for name in names}
    if len(sizes := {len(slot) for slot in slots.values()} or {batch.size}) > 1:
        found = {name: len(slot) for name, slot in slots.items()}
        raise ConfigError(f"the slots differ in their number of rows: {found}")
    rows = sizes.pop()
    schema = Schema.of([_variable_of(n, slots[n], batch._variables.get(n)) for n in names])
    schema = schema.with_cut_times(batch._cut_times)
    program, output, _ = compile(schema if groups is None else schema.in_groups(order_by))
    assert program
    given = [_arrays_of(slots[name], schema.variables[name]) for name in names]
    try:
        run = partial(program.run, given, min(rows, int(batch.mask.sum())), rows, groups)
        columns = Columns(output, ROOM.made(run))
    except ValueError:
        raise _wrong_groups(rows, groups) from None
    return {**batch, **{name: columns.slot(output.slots[name]) for name in expressions}}


def names_read(results: Any) -> list[str]:
    parts = operands_first(results)
    return sorted({part._arguments[0] for part in parts if part._operation == "col"})


def order_for(results: Any, slots: Slots) -> str | None:
    """The slot that tells a history which rows are of one moment."""
    if not (slots.orders and read_by_histories(results)):
        return None
    if len(slots.orders) > 1:
        raise ConfigError(
            f"these features were set on datasets whose order_by differs, {list(slots.orders)}: "
            "make new Features for each"
        )
    return slots.orders[0] if slots.orders[0] in slots.variables else None


def _operands_of(part: Expression) -> list[Expression]:
    return [each for each in part._arguments if isinstance(each, Expression)]


def _read_beside_histories(results: Sequence[Expression]) -> list[str]:
    """A request with a past need not have the others, such as whether its rows were clicked."""
    needed, names = set(map(id, results)), []
    for part in reversed(list(operands_first(results))):
        if id(part) in needed and part._operation == "col":
            names.append(part._arguments[0])
        elif id(part) in needed and part._operation != "history":
            needed.update(map(id, _operands_of(part)))
    return names


def _moments(outlet: Outlet, table: _native.Table) -> NDArray[np.int64]:
    ((name, slot),) = outlet.fill({}, table).items()
    if isinstance(slot, Ragged) and (slot.lengths != 1).any():
        raise ConfigError(f"each row must have exactly one value of {name!r}, which orders them")
    return np.ravel(slot.values if isinstance(slot, Ragged) else slot)


def _wrong_groups(rows: int, groups: object) -> ConfigError:
    return ConfigError(f"group_offsets must rise from 0 to {rows}: {groups!s:.200}")


def _variable_of(name: str, slot: NDArray[Any] | Ragged, declared: Variable | None) -> Variable:
    """Arrays do not tell how their ids were made, so that comes from the declaration."""
    dims = None if isinstance(slot, Ragged) else (-1, *slot.shape[1:])
    if declared:
        return replace(declared, dims=dims)
    return Variable(name, (slot.values if isinstance(slot, Ragged) else slot).dtype.name, dims)


def _arrays_of(slot: NDArray[Any] | Ragged, variable: Variable) -> tuple[Any, Any]:
    slot = packed_rows(slot) if variable.dtype == "string" else slot
    if isinstance(slot, Ragged):
        return np.ascontiguousarray(slot.values), slot.offsets
    return np.ascontiguousarray(slot), None
