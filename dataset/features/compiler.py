"""Checks expressions against a dataset's slots, and turns them into a native program."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features import comparisons, histories, sampling
from fleetfeed.dataset.features.expression import Expression, operands_first
from fleetfeed.dataset.features.keys import Hashes, table_of_keys, table_of_vocabulary
from fleetfeed.dataset.features.meanings import count_in_other_unit, meaning_of
from fleetfeed.dataset.features.operands import (
    FLOATS,
    Given,
    Kind,
    Meaning,
    Micros,
    Nodes,
    Term,
    bare,
    common_kind,
    in_type_of,
    kind_for,
    kind_of,
)
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.schema.computed import Compiled
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.slot import MAX_WIDTH
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

_HOUR, _DAY = 3600, 86400
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday.
_STORED: dict[str, tuple[Kind, Meaning]] = {
    "int64": ("id", "number"),
    "float32": ("float32", "number"),
    "time": ("integer", "time"),
    "string": ("id", "string"),
}


def compile_features(
    expressions: Mapping[str, Expression], schema: Schema, is_request: bool = False
) -> Compiled:
    """Its batches have the slots of `schema`, with these features in or after them."""
    compiler = _Compiler(schema, is_request)
    terms = {
        name: compiler.term_of(f"feature {name!r}", each) for name, each in expressions.items()
    }
    for name, term in terms.items():
        if term.meaning == "string" and expressions[name]._operation != "col":
            raise ConfigError(f"feature {name!r} would hold strings: end it with lookup")
    output = schema.with_slots([_variable(name, term) for name, term in terms.items()])
    output.computed, output.order_by = frozenset(terms), schema.order_by
    return compiler.finished(output, terms)


def compile_condition(name: str, condition: Expression, schema: Schema) -> Compiled:
    """Its batches have one slot, `name`, which is 1 where the condition holds."""
    compiler = _Compiler(schema, is_request=False)
    term = compiler.term_of(name, condition)
    if term.kind != "bool" or not (term.is_single or term.shape is None):
        raise ConfigError(f"{name} must be a comparison with one result for a row, not {term}")
    return compiler.finished(Schema.of([_variable(name, term)]), {name: term})


def compile_values(expressions: Mapping[str, Expression], schema: Schema) -> Compiled:
    """Its batches have only these. Strings come as their ids, unless they are a whole slot."""
    compiler, terms = _Compiler(schema, is_request=False), {}
    for name, each in expressions.items():
        term = compiler.term_of(f"expression {name!r}", each)
        is_ids = term.meaning == "string" and each._operation != "col"
        terms[name] = replace(term, meaning="number") if is_ids else term
    return compiler.finished(Schema.of([_variable(*each) for each in terms.items()]), terms)


def _variable(name: str, term: Term) -> Variable:
    dims = None if term.shape is None else (-1, *term.shape)
    if term.meaning in ("time", "string"):
        return Variable(name, term.meaning, dims)
    return Variable(name, "float32" if term.is_float else "int64", dims)


class _Compiler(Nodes):
    def __init__(self, schema: Schema, is_request: bool) -> None:
        if schema.line_is_batch:
            raise ConfigError("expressions are computed for rows, and input_type=1 has none")
        super().__init__(schema, is_request)
        self._terms: dict[int, Term] = {}  # By the id of their expression.
        self._strings: dict[int, str] = {}  # The slot of strings that a node reads.

    def term_of(self, name: str, expression: Expression) -> Term:
        for part in operands_first([expression]):
            if id(part) in self._terms:
                continue
            given = part._arguments
            arguments = [self._terms[id(a)] if isinstance(a, Expression) else a for a in given]
            try:
                self._terms[id(part)] = self._applied(part._operation, arguments)
            except ConfigError as error:
                raise ConfigError(f"{name}, in {part._operation}: {error}") from None
        return self._terms[id(expression)]

    def _applied(self, operation: str, arguments: list[Any]) -> Any:
        meaning = meaning_of(operation, arguments)
        if (count := count_in_other_unit(operation, arguments)) is not None:
            arguments[0] = self.checked("checked_unit", arguments[0], self.number(count))
        plain = [each.value if isinstance(each, Micros) else each for each in arguments]
        result = OPERATIONS[operation](self, *plain)
        if operation == "col" or not isinstance(result, Term):
            return result
        if result.is_float and meaning == "time":
            raise ConfigError("a time is moved by a timedelta, or by whole microseconds")
        terms = [each for each in bare(arguments) if isinstance(each, Term) and each.kind != "bool"]
        is_from_time = any(t.is_from_time or t.meaning in ("time", "duration") for t in terms)
        return replace(result, meaning=meaning, is_from_time=is_from_time)

    def finished(self, output: Schema, terms: Mapping[str, Term]) -> Compiled:
        sources = [(False, self.schema.texts[name].number) for name in output.texts]
        for name in output.slots:
            if name in terms and terms[name].meaning != "string":
                term = terms[name]
                is_rounded = term.holds_ids and term.is_float
                sources.append(
                    (True, (self.checked("checked_ids", term) if is_rounded else term).node)
                )
            else:
                stored = self.schema.slots[
                    self._strings[terms[name].node] if name in terms else name
                ]
                sources += [(False, each.number) for each in (stored.sizes, stored) if each]
        self.program.set_output(output.native, sources)
        return Compiled(self.program, output, self.draws)

    def col(self, name: str) -> Term:
        if (variable := self.schema.variables.get(name)) is None:
            advice = "an expression reads slots, and never a feature, so declare or join it first"
            if nearest := get_close_matches(name, self.schema.variables, n=1):
                advice = f"the nearest is {nearest[0]!r}"
            elif not self.schema.variables:
                advice = "pass use_var to init first"
            raise ConfigError(f"no slot {name!r} is stored; {advice}")
        if -1 in (variable.shape or ()):
            raise ConfigError(f"the shape of slot {name!r} is not fixed")
        node = self.program.read(self.schema.slots[name].number)
        if variable.dtype == "string":
            self._strings[node] = name
        kind, meaning = _STORED[variable.dtype]
        lengths = name if variable.shape is None else None
        return Term(node, kind, variable.shape, lengths, variable, meaning)

    def arithmetic(self, left: Any, right: Any, operation: str) -> Term:
        kind = kind_for(operation, left, right)
        if operation in ("divide", "power") and kind not in FLOATS:
            kind = "float64"
        if operation in ("divide", "floor_divide", "modulo") and _has_zero(right):
            raise ConfigError("the divisor is 0")
        if operation == "modulo" and kind == "integer" and _is_id(left) and _is_positive(right):
            operation = "unsigned_modulo"
        return self._rounded(self.call(operation, *self.aligned(left, right, kind)))

    def choice(self, term: Term, given: Any, operation: str) -> Term:
        """Its result is one of its operands, which needs no rounding."""
        if operation != "fill_nan":
            comparisons.require_order(term, given)
        other = in_type_of(term, given)
        operands = self.aligned(term, other, kind_for(operation, term, other))
        return self.call(operation, *operands, holds_ids=_keeps_ids(term, given))

    def logic(self, *operands: Any, operation: str) -> Term:
        for each in operands:
            if not (each.kind == "bool" if isinstance(each, Term) else isinstance(each, bool)):
                raise ConfigError(
                    f"it takes comparisons, not {each}; put each comparison in parentheses"
                )
        if operation != "not":
            operands = self.aligned(operands[0], operands[1], "bool")
        return self.call(operation, *operands)

    def signed(self, term: Term, operation: str) -> Term:
        return self.call(operation, term, kind=term.kind if term.is_float else "integer")

    def log1p(self, term: Term) -> Term:
        real = self.converted(term, term.kind if term.is_float else "float64")
        return self._rounded(self.call("log1p", real))

    def hour(self, times: Term, is_checked: bool = False) -> Term:
        return self.arithmetic(self._periods(times, _HOUR, is_checked), _DAY // _HOUR, "modulo")

    def weekday(self, times: Term, is_checked: bool = False) -> Term:
        days = self._periods(times, _DAY, is_checked)
        return self.arithmetic(self.arithmetic(days, _FIRST_WEEKDAY, "add"), 7, "modulo")

    def lookup(self, ids: Term, vocabulary: Vocabulary, reads_cells: bool = False) -> Term:
        indices = self._indices(ids, table_of_vocabulary(ids, vocabulary, reads_cells))
        return replace(indices, indexed=vocabulary.ids)

    def isin(self, ids: Term, wanted: Any) -> Term:
        table = table_of_keys(ids, wanted, what=None)
        return self.call("is_known", self._indices(ids, table), kind="bool")

    def join(self, ids: Term, keys: Any, table: NDArray[Any] | Ragged) -> Term:
        kind = kind_of(table.values if isinstance(table, Ragged) else table)
        kind = "id" if kind == "integer" else kind
        indices = self._indices(ids, table_of_keys(ids, keys, "a table's keys"))
        joined = self.call("gather", indices, self.constant(table, kind), kind=kind)
        if isinstance(table, Ragged) or (ids.shape is None and table.size != len(table)):
            return _with_new_lengths(joined)
        if ids.shape is None or table.ndim == 1:
            return joined
        return _dense(joined, (() if ids.is_single else ids.shape) + table.shape[1:])

    def cross(self, buckets: int, *parts: Term) -> Term:
        nodes = [self.number(buckets), *(_integers(part).node for part in parts)]
        crossed = Term(self.program.call("cross", nodes), "id", None)
        if len(wide := [part for part in parts if not part.is_single]) < 2:
            like = (wide or parts)[0]
            return replace(crossed, shape=like.shape, lengths=like.lengths)
        if any(part.shape is None for part in wide):
            return _with_new_lengths(crossed)
        return _dense(crossed, (math.prod(size for part in wide for size in part.shape or ()),))

    def length(self, term: Term) -> Term:
        return self.call("length", _ragged(term), kind="integer", shape=(), lengths=None)

    def shortened(self, term: Term, most: int, operation: str) -> Term:
        return self.call(operation, _ragged(term), self.number(most), lengths=(most, term.lengths))

    def pad(self, term: Term, width: int, side: str, given: Any) -> Term:
        filler = in_type_of(term, given)
        kind = common_kind(_ragged(term), filler)
        kind = "id" if (term.kind, kind) == ("id", "integer") else kind
        kept = self.shortened(term, width, "last") if side == "left" else term
        operands = self.converted(kept, kind), self.number(width), self.number(filler, kind)
        facts = {"filler": filler, "holds_ids": _keeps_ids(term, given)}
        return _dense(self.call(f"pad_{side}", *operands, **facts), (width,))

    def _periods(self, times: Term, seconds: int, is_checked: bool) -> Term:
        """Since 1970."""
        ticks = _ticks_per_second(_integers(times))
        if is_checked and ticks == 1:
            comparisons.require_order(times, Given(np.inf))
            times = self.checked("checked_seconds", times)
        return self.arithmetic(times, seconds * ticks, "floor_divide")

    def _indices(self, ids: Term, table: _native.IdTable) -> Term:
        return self.call("look_up", _integers(ids), self.program.table(table), kind="integer")

    def _rounded(self, term: Term) -> Term:
        return self.call("round_to_float32", term) if term.kind == "float32" else term


def _each(method: Callable[..., Term], *operations: str) -> dict[str, Callable[..., Term]]:
    return {operation: partial(method, operation=operation) for operation in operations}


# Saved features hold these names and their arguments, so neither ever changes. An operation that
# has come to mean more has a further argument, or takes its constants as "given".
OPERATIONS: dict[str, Callable[..., Any]] = {
    **_each(_Compiler.arithmetic, "add", "subtract", "multiply", "power"),
    **_each(_Compiler.arithmetic, "divide", "floor_divide", "modulo"),
    **_each(_Compiler.choice, "at_least", "at_most", "fill_nan"),
    **_each(comparisons.comparison, "equal", "not_equal"),
    **_each(comparisons.comparison, "less", "less_equal", "greater", "greater_equal"),
    **_each(_Compiler.logic, "and", "or", "not"),
    **_each(_Compiler.signed, "negative", "abs"),
    **_each(_Compiler.shortened, "first", "last"),
    "col": _Compiler.col,
    "given": lambda _, value: Given(value),
    "hashes": lambda _, *ids: Hashes(*ids),
    "time": lambda _, count: Micros(count, "time"),
    "duration": lambda _, count: Micros(count, "duration"),
    "log1p": _Compiler.log1p,
    "hour": _Compiler.hour,
    "weekday": _Compiler.weekday,
    "bucketize": comparisons.bucketize,
    "lookup": _Compiler.lookup,
    "isin": _Compiler.isin,
    "join": _Compiler.join,
    "cross": _Compiler.cross,
    "length": _Compiler.length,
    "pad": _Compiler.pad,
    "history": histories.history,
    "later_rows": histories.later_rows,
    "negatives": sampling.negatives,
}


def _keeps_ids(term: Term, given: Any) -> bool:
    return isinstance(given, Given) and (term.kind == "id" or term.holds_ids)


def _is_id(operand: Any) -> bool:
    return isinstance(operand, Term) and operand.kind == "id"


def _has_zero(operand: Any) -> bool:
    return not isinstance(operand, Term) and not np.all(operand)


def _is_positive(operand: Any) -> bool:
    return not isinstance(operand, Term) and bool(np.all(operand > 0))


def _ticks_per_second(times: Term) -> int:
    if times.meaning == "number" and times.is_from_time:
        raise ConfigError(
            "a number that was computed from a time has no unit: pass the time itself, and round "
            "it as in time - time % timedelta(minutes=5)"
        )
    return 1 if times.meaning == "number" else 10**6


def _integers(term: Term) -> Term:
    if term.is_float:
        raise ConfigError(f"it takes integers, not {term}")
    return term


def _ragged(term: Term) -> Term:
    if term.shape is not None:
        raise ConfigError(f"it takes ragged values, not {term}")
    return term


def _with_new_lengths(term: Term) -> Term:
    return replace(term, shape=None, lengths=term.node)


def _dense(term: Term, shape: tuple[int, ...]) -> Term:
    if math.prod(shape) > MAX_WIDTH:
        raise ConfigError(f"a row of shape {list(shape)} is over the limit of {MAX_WIDTH} values")
    return replace(term, shape=shape, lengths=None)
