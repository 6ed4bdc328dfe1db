"""What `build_vocabulary` was asked for: the ids to count, and how to choose among them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.features.constants import index_of
from fleetfeed.dataset.features.expression import Expression, operands_first
from fleetfeed.dataset.features.keys import may_be_cells, table_of_vocabulary
from fleetfeed.dataset.features.operands import Term, origin_of
from fleetfeed.dataset.features.scan import Scan
from fleetfeed.dataset.features.values import Values, expressions_of
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError

_NO_LIMIT = 2**56
_INDEX_BYTES_PER_ID = 16
_BYTES_PER_CELL = 160  # Its spellings, in arrays and in the index.
# Each makes of the real ids what it would have made of them beside padding.
_ID_BY_ID = "cross", "modulo", "floor_divide", "lookup", "join", "bucketize"


class Recipe(NamedTuple):
    """For one vocabulary."""

    min_count: int
    max_size: int | None
    old: Vocabulary  # The one to extend.
    made_from: str | None  # Of the result.
    hashed: Term | None  # The slot's, if the old ids may be its cells and not their hashes.

    @property
    def most_new(self) -> int:
        return max(0, min(self.max_size or _NO_LIMIT, _NO_LIMIT) - len(self.old))

    @property
    def old_checksum(self) -> int:
        return _native.xxh64(self.old.counts.data, _native.xxh64(self.old.ids.data, 0))

    def new_index(self) -> _native.IdTable:
        """From the ids that are counted to the old indices, as a lookup finds them."""
        if self.hashed:
            return table_of_vocabulary(self.hashed, self.old, reads_cells=True)
        return index_of(self.old.ids)

    @property
    def index_bytes(self) -> int:
        """Its table is half full, and has entries of half the size if no id needs over 32 bits."""
        if self.hashed:
            return len(self.old.ids) * _BYTES_PER_CELL
        is_wide = int(self.old.ids.view(np.uint64).max(initial=0)) >= 2**32
        return len(self.old.ids) * _INDEX_BYTES_PER_ID * (1 + is_wide)


def recipes_of(
    scan: Scan, slots: object, min_count: object, max_size: object, extend: object
) -> tuple[Values, list[Recipe]]:
    given = expressions_of(slots, scan)
    values = Values(scan, {name: unpadded(name, each) for name, each in given.items()})
    names, recipes = list(given), []
    min_counts = _by_name("min_count", min_count, names, default=1)
    max_sizes = _by_name("max_size", max_size, names, default=None)
    for name, old in zip(names, _to_extend(extend, names), strict=True):
        values.schema.key_slot("slots", name)
        has_strings = values.strings(name) is not None
        if len(old.ids) and (old.strings is None) == has_strings:
            kind = "strings" if has_strings else "ids"
            raise ConfigError(f"slot {name!r} holds {kind}, but its {old} does not")
        least = checks.integer("min_count", min_counts[name], 1, 2**62)
        most = None if max_sizes[name] is None else checks.integer("max_size", max_sizes[name], 1)
        recipes.append(Recipe(least, most, old, *_origins(values.source(name), old)))
    return values, recipes


def _origins(slot: Variable | None, old: Vocabulary) -> tuple[str | None, Term | None]:
    """A recipe's last two fields. Old ids that the slot could never hold are refused."""
    if slot is None:
        return "", None
    if old.strings is not None or not len(old.ids) or old._made_from == origin_of(slot):
        return origin_of(slot), None
    term = Term(0, "id", slot.shape, slot=slot)
    return (None, term) if may_be_cells(term, old) else (origin_of(slot), None)


def _by_name(argument: str, given: object, names: Sequence[str], default: object) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, given)
    if unknown := [name for name in given if name not in names]:
        raise ConfigError(f"{argument} names {unknown[0]!r}, but the vocabularies are {names}")
    return {name: given.get(name, default) for name in names}


def _to_extend(extend: object, names: list[str]) -> list[Vocabulary]:
    given = {} if extend is None else extend
    if not isinstance(given, Mapping) or not all(isinstance(v, Vocabulary) for v in given.values()):
        raise ConfigError(f"extend must map slots' names to vocabularies, not be {extend!r:.200}")
    if given and (missing := [name for name in names if name not in given]):
        # Starting afresh in silence would give a trained table's rows to other ids.
        raise ConfigError(
            f"extend lacks {missing[0]!r}; to start it afresh, give ff.Vocabulary([])"
        )
    return [given.get(name) or Vocabulary([]) for name in names]


def unpadded(name: str, part: Expression) -> Expression:
    """The same ids without padding, which would else be the most frequent and take an index."""
    if not any(each._operation == "pad" for each in operands_first([part])):
        return part
    operation, arguments = part._operation, part._arguments
    if operation == "pad":
        ragged, width, side, _ = arguments
        real = unpadded(name, ragged)
        return real.last(width) if side == "left" else real.first(width)
    if operation in _ID_BY_ID:
        operands = (unpadded(name, a) if isinstance(a, Expression) else a for a in arguments)
        return Expression(operation, *operands)
    if operation == "history" and unpadded(name, arguments[0]) is arguments[0]:
        return part  # Only its condition is padded.
    raise ConfigError(
        f"in {name!r}, {operation} would make padding count as an id: write first(n) or last(n) "
        "in place of pad(n), and pad after the lookup"
    )
