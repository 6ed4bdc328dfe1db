"""Finding a term's ids among constants: those of a comparison, a vocabulary or a side table."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.constants import distinct_ids, hashes_of, index_of, numbers_of
from fleetfeed.dataset.features.operands import Given, Term, origin_of
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.errors import ConfigError

Ids = NDArray[np.int64]


class Hashes(NamedTuple):
    """Of strings that a user gave, in each way that a slot may hash them."""

    exact: Ids
    trimmed: Ids | None = None  # None where it is as the one before.
    as_values: Ids | None = None

    def in_slot(self, term: Term) -> Ids:
        if term.meaning == "string":
            return self.exact
        if not ((slot := term.slot) and slot.hashed):
            raise ConfigError("strings can be found only in a slot of strings, or with hashed=True")
        ways = self[: {"text": 1, True: 2, "value": 3}[slot.hashed]]
        ids = [each for each in ways if each is not None][-1]
        return (ids.view(np.uint64) % slot.buckets).view(np.int64) if slot.buckets else ids


def spellings_of(term: Term, constant: Any) -> list[Any]:
    """Each form in which the term may hold the constant. One that it never could is refused."""
    if isinstance(constant, Hashes):
        return [constant.in_slot(term)]
    if not isinstance(constant, Given):
        return [constant]
    slot, value = term.slot, constant.value
    if slot and (slot.hashed or slot.dtype == "string"):
        if slot.buckets:
            raise ConfigError(
                f"slot {slot.name!r} is hashed into buckets, so a number may be a value or a "
                "bucket: give values as strings, or look for buckets in "
                f"ff.col({slot.name!r}) % {slot.buckets}"
            )
        if (ids := numbers_of("a constant", value)).dtype != np.int64:
            raise ConfigError(f"slot {slot.name!r} holds text, so give its values as strings")
        # An integer is a cell as it was logged, or an id from a batch. No hash is both.
        signed = _native.hashes_of_signed(ids.ravel())
        unsigned = _native.hashes_of_unsigned(ids.ravel().view(np.uint64))
        return [ids, signed.reshape(ids.shape), unsigned.reshape(ids.shape)]
    if slot and slot.buckets:
        numbers = np.asarray(value)
        if (odd := numbers[(numbers < 0) | (numbers >= slot.buckets)]).size:
            raise ConfigError(
                f"slot {slot.name!r} has {slot.buckets} buckets, so no id is {odd[0]}: give the "
                "slot no buckets, or take the keys modulo that"
            )
    return [value]


def table_of_keys(term: Term, keys: Any, what: str | None) -> _native.IdTable:
    """Maps the term's ids to their keys' places. Unless `what` names them, keys may repeat."""
    first, *others = spellings_of(term, keys)
    ids, places = first, np.arange(1, len(first) + 1)
    for spelling, before in zip(others, [first, *others], strict=False):
        (new,) = np.nonzero(spelling != before)
        ids, places = np.append(ids, spelling[new]), np.append(places, new + 1)
    if others:  # Padding is no hash, whatever cell has its digits.
        is_real = (ids != 0) & (ids != term.filler)
        ids, places = ids[is_real], places[is_real]
    if what is None:
        return index_of(np.unique(ids))
    return index_of(distinct_ids(f"{what}, as the slot reads them,", ids), places)


def table_of_vocabulary(term: Term, vocabulary: Vocabulary, reads_cells: bool) -> _native.IdTable:
    """Saved features of version 1 take a vocabulary's ids as they stand."""
    what = "a vocabulary's entries"
    if (strings := vocabulary.strings) is not None:
        if term.meaning == "string":
            return vocabulary._table
        as_values = hashes_of(strings, "value") if reads_cells else None
        return table_of_keys(
            term, Hashes(vocabulary.ids, hashes_of(strings, True), as_values), what
        )
    if reads_cells and may_be_cells(term, vocabulary):
        return table_of_keys(term, Given(vocabulary.ids), what)
    return vocabulary._table


def may_be_cells(term: Term, vocabulary: Vocabulary) -> bool:
    """Whether the term may hold its ids as hashes. Those that it could never hold are refused."""
    made_from = vocabulary._made_from
    if not (slot := term.slot) or made_from == origin_of(slot):
        return False
    if made_from is not None and (made_from, origin_of(slot)) != ("ids", "hashes"):
        raise ConfigError(
            f"the vocabulary was built from {made_from or 'an expression'}, and slot "
            f"{slot.name!r} holds {origin_of(slot)}: declare both slots alike, or look up that "
            "expression; if the slot does hold such ids, pass ff.Vocabulary(old.ids, old.counts)"
        )
    return len(spellings_of(term, Given(vocabulary.ids))) > 1
