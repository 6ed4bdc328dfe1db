"""A program under construction, and what is known of each node's values before any row is read."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

# An "id" is an integer as a slot or a hash gave it. The kernels hold the first three as int64,
# and the floats as float64.
Kind = Literal["bool", "id", "integer", "float32", "float64"]
Meaning = Literal["number", "time", "duration", "string"]
FLOATS = ("float32", "float64")
_KEEP_IDS = "first", "last", "where", "pad_left", "pad_right"


@dataclass(frozen=True)
class Term:
    node: int
    kind: Kind
    shape: tuple[int, ...] | None  # Of one row. None if it is ragged.
    lengths: object = None  # Equal for ragged terms whose rows are sure to be equally long.
    slot: Variable | None = None  # The one whose ids these are, unchanged.
    # Times and durations are microseconds, and a string is its hash.
    meaning: Meaning = "number"
    is_from_time: bool = False  # Then a number may count in any unit.
    indexed: NDArray[np.int64] | None = None  # The ids of a vocabulary, if these are its indices.
    filler: object = None  # With which such ids were padded.
    holds_ids: bool = False  # They became floats beside a float, and must not come out rounded.

    @property
    def is_float(self) -> bool:
        return self.kind in FLOATS

    @property
    def is_single(self) -> bool:
        return self.shape is not None and math.prod(self.shape) == 1

    def __str__(self) -> str:
        values = (
            "floats" if self.is_float else "truth values" if self.kind == "bool" else "integers"
        )
        values = values if self.meaning == "number" else f"{self.meaning}s"
        return f"ragged {values}" if self.shape is None else f"{values} of shape {list(self.shape)}"


class Given(NamedTuple):
    """An operand that a user gave, which is taken in the type of the term beside it.

    Those in saved features of version 1 stand bare, and follow numpy's rules.
    """

    value: Any


class Micros(NamedTuple):
    """A time or a duration that a user gave, or an array of times."""

    value: Any
    meaning: Meaning


def bare(operands: Iterable[Any]) -> list[Any]:
    return [each.value if isinstance(each, Given) else each for each in operands]


def origin_of(slot: Variable) -> str:
    """How its ids were made. Saved features hold this text, so it never changes."""
    ids = "hashes" if slot.hashed or slot.dtype == "string" else "ids"
    return f"{ids} in {slot.buckets} buckets" if slot.buckets else ids


def in_type_of(term: Term, constant: Any) -> Any:
    """A logged 9.99 was rounded to float32, so the 9.99 that it is to equal must be too."""
    if not isinstance(constant, Given):
        return constant
    if term.kind != "float32" or not isinstance(constant.value, np.ndarray):
        return constant.value
    with np.errstate(over="ignore"):
        return constant.value.astype(np.float32)


def kind_of(constant: Any) -> Kind:
    dtype = np.asarray(constant).dtype
    return "float32" if dtype == np.float32 else "float64" if dtype.kind == "f" else "integer"


def common_kind(term: Term, other: Any) -> Kind:
    """numpy's promotion, under which a Python number does not widen a float."""
    if isinstance(other, (int, float)) and term.is_float:
        return term.kind
    kinds = {term.kind, other.kind if isinstance(other, Term) else kind_of(other)}
    if kinds.isdisjoint(FLOATS):
        return "integer"
    return "float32" if kinds <= {"float32", "bool"} else "float64"


def kind_for(operation: str, left: Any, right: Any) -> Kind:
    term, other = (left, right) if isinstance(left, Term) else (right, left)
    kind = common_kind(term, other)
    is_large_id = isinstance(other, int) and other >= 2**63 and kind == "integer"
    if is_large_id and operation not in ("equal", "not_equal"):
        raise ConfigError(
            f"{other} is beyond int64, and such an id can only be tested for equality"
        )
    return kind


class Nodes:
    def __init__(self, stored: Schema, is_request: bool) -> None:
        """The stored rows may be groups."""
        self.stored, self.schema, self.is_request = stored, stored.members or stored, is_request
        self.program, self.draws = _native.Program(self.schema.native), False

    def call(self, operation: str, like: Term, *operands: Term | int, **changes: Any) -> Term:
        """The result is `like` the first operand, but for the changes. An int is a node."""
        nodes = [each.node if isinstance(each, Term) else each for each in (like, *operands)]
        if operation not in _KEEP_IDS:
            changes = {"slot": None, "indexed": None, "filler": None, "holds_ids": False} | changes
        return replace(like, node=self.program.call(operation, nodes), **changes)

    def constant(self, rows: Any, kind: Kind) -> int:
        """A `Ragged`, or an array whose first axis counts its rows."""
        offsets = None
        if isinstance(rows, Ragged):
            rows, offsets = rows.values, rows.offsets
        else:
            rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
        if kind not in FLOATS:
            return self.program.integers(np.ascontiguousarray(rows.astype(np.int64)), offsets)
        with np.errstate(over="ignore"):
            reals = rows.astype(kind).astype(np.float64, order="C")
        return self.program.reals(reals, offsets)

    def number(self, value: Any, kind: Kind = "integer") -> int:
        return self.constant(np.array([value]), kind)

    def converted(self, term: Term, kind: Kind) -> Term:
        if kind in FLOATS and not term.is_float:
            return self.call("to_float64", term, kind=kind)
        return replace(term, kind=kind)

    def checked(self, check: str, term: Term, *operands: int) -> Term:
        """The same values, once a kernel has looked at them."""
        return replace(term, node=self.program.call(check, [term.node, *operands]))

    def aligned(self, left: Any, right: Any, kind: Kind) -> tuple[Term, Term]:
        """Gives two operands the same kind and shape. One of them may be a constant."""
        terms = [each for each in (left, right) if isinstance(each, Term)]
        widest = max(terms, key=lambda term: (not term.is_single, len(term.shape or ())))
        return self._spread(left, widest, kind), self._spread(right, widest, kind)

    def _spread(self, operand: Any, like: Term, kind: Kind) -> Term:
        if not isinstance(operand, Term):
            row = Term(self.constant(_row_like(operand, like)[None], kind), kind, ())
            return self.call("tile", row, like, shape=like.shape, lengths=like.lengths)
        term = self.converted(operand, kind)
        if (term.shape, term.lengths) == (like.shape, like.lengths):
            return term
        if term.is_single:
            return self.call("repeat", term, like, shape=like.shape, lengths=like.lengths)
        advice = "; pad makes ragged rows dense" if None in (term.shape, like.shape) else ""
        others = "others of other lengths" if term.shape == like.shape else operand
        raise ConfigError(f"{like} cannot be paired with {others}{advice}")


def _row_like(constant: Any, like: Term) -> Any:
    if (array := np.asarray(constant)).size == 1:
        return array.reshape(1)
    try:
        return np.broadcast_to(array, like.shape or ())
    except ValueError:
        raise ConfigError(f"{like} cannot be paired with an array of shape {array.shape}") from None
