"""Building vocabularies: each owner ranks the ids that it has counted, and all gather the best."""

import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.features.constants import index_of
from fleetfeed.dataset.features.counting import Counting, refuse
from fleetfeed.dataset.features.scan import Scan, slot_names
from fleetfeed.dataset.features.seen_strings import OBJECT_BYTES, SeenStrings
from fleetfeed.dataset.features.tally import Tally
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.reserving import portion
from fleetfeed.dataset.shuffle.terms import argument_terms, combined
from fleetfeed.dataset.store.budget import Budget, shortage
from fleetfeed.errors import ConfigError, DataError

_ENTRY_BYTES = 16  # An id and its count.
_LEAST_STRING_BYTES = OBJECT_BYTES + sys.getsizeof("")
_FINDING_BYTES = 34  # Of a string, while those of its slot are being found.
_ENTRIES_AT_ONCE = 1 << 14
_NO_LIMIT = 2**56
_LEAST_SECTION_BYTES = 4 << 20  # A thread needs so much to add up what has spilled.
_WORK, _CURE = "the vocabularies", "raise min_count, or set a lower max_size"


def build_vocabularies(
    exchange: Exchange,
    scan: Scan,
    settings: Settings,
    slots: object,
    min_count: int,
    max_size: int | None,
    extend: Mapping[str, Vocabulary] | None,
) -> dict[str, Vocabulary]:
    names = slot_names(slots)
    columns = [scan.schema.key_slot("slots", name) for name in names]
    min_count = checks.integer("min_count", min_count, 1, 2**62)
    max_size = None if max_size is None else checks.integer("max_size", max_size, 1)
    old = _to_extend(extend, names)
    for column, start in zip(columns, old, strict=True):
        if len(start.ids) and (start.strings is None) == (
            has_strings := column.kind == _native.TEXT
        ):
            kind = "strings" if has_strings else "ids"
            raise ConfigError(f"slot {column.name!r} holds {kind}, but its {start} does not")
    extended = [_native.xxh64(each.counts.data, _native.xxh64(each.ids.data, 0)) for each in old]
    arguments = argument_terms(slots=names, min_count=min_count, max_size=max_size, extend=extended)
    terms, hints = scan.terms()
    collectives.compare(exchange, combined(terms, arguments), hints)

    counting = Counting(exchange, scan, columns, settings)
    try:
        counting.run()
        collectives.compare(exchange, scan.terms()[0])
        choosing = _Choosing(exchange, scan.budget.for_result(), counting, min_count, max_size)
        shares = choosing.shares(old)
        return {
            column.name: choosing.vocabulary(share, seen)
            for column, share, seen in zip(columns, shares, counting.strings, strict=True)
        }
    finally:
        counting.release()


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


class _Share(NamedTuple):
    """What the ids that one rank owns add to a vocabulary."""

    old: Vocabulary
    more_counts: NDArray[np.int64]  # Of the ids that it already has.
    limit: int  # Of the new ids of all ranks.
    offered: int  # How many new ids here are frequent enough.
    new: _native.Ranking | None  # The best of them, unless memory ran short.


class _Choosing:
    """The vocabularies are the caller's, so they may take all that the system has."""

    _is_over = False  # Stops the other threads, once one has failed or Ctrl-C has come.

    def __init__(
        self,
        exchange: Exchange,
        budget: Budget,
        counting: Counting,
        min_count: int,
        max_size: int | None,
    ) -> None:
        self._exchange, self._budget, self._counting = exchange, budget, counting
        self._min_count, self._max_size = min_count, min(max_size or _NO_LIMIT, _NO_LIMIT)
        self._workspace = workspace = counting.workspace
        self._headroom = portion(exchange, budget).tightest()
        spare = self._headroom.available
        self._headroom.available += workspace.taken
        self._section_room = min(workspace.room, self._headroom.available // 4)
        workspace.room = self._headroom.available
        ids = sum(min(len(each.table), self._max_size) for each in counting.owned)
        counting.finish(frees_memory=ids * _ENTRY_BYTES > spare)

    def shares(self, old: list[Vocabulary]) -> list[_Share]:
        """Raises on every rank if the vocabularies would not fit on one."""
        workspace, threads = self._workspace, self._counting.threads
        if workspace.has_overflowed:
            threads = max(1, min(threads, self._section_room // _LEAST_SECTION_BYTES))
            workspace.take(self._section_room, anyway=True)
        room, in_use = max(self._section_room // threads, _LEAST_SECTION_BYTES), workspace.taken
        with ThreadPoolExecutor(threads) as pool:
            try:
                shares = list(pool.map(self._share, self._counting.owned, old, repeat(room)))
            finally:
                self._is_over = True
        workspace.give_back(workspace.has_overflowed * self._section_room)

        offered = np.array([each.offered for each in shares], np.uint64)
        collectives.add_up(self._exchange, offered)
        held = sum(len(each.new or ()) for each in shares) * _ENTRY_BYTES
        needed, for_text = _memory_for(shares, offered.tolist(), self._counting.strings)
        fits = all(each.new is not None for each in shares) and workspace.take(needed - held)
        if collectives.largest(self._exchange, int(not fits)):
            shares.clear()
            self._counting.release()
            short = None if fits else self._headroom
            needed += for_text + in_use
            refuse(self._exchange, self._budget, needed, short, _WORK, _CURE)
        return shares

    def vocabulary(self, share: _Share, seen: SeenStrings | None) -> Vocabulary:
        old, new = share.old, self._gathered(share)
        collectives.add_up(self._exchange, share.more_counts.view(np.uint64))
        known, size = len(old.ids), len(old.ids) + len(new)
        ids, counts = np.empty(size, np.int64), np.empty(size, np.int64)
        ids[:known] = old.ids
        np.add(old.counts, share.more_counts, counts[:known])
        for first in range(known, size, _ENTRIES_AT_ONCE):
            some = slice(first, first + _ENTRIES_AT_ONCE)
            ids[some], counts[some] = new.pop(_ENTRIES_AT_ONCE)
        if not (seen and size):
            return Vocabulary._of(ids, counts, None)
        strings = np.empty(size, object)
        strings[:known] = old._entries
        self._find_strings(seen, ids[known:], strings[known:])
        return Vocabulary._of(ids, counts, strings)

    def _share(self, tally: Tally, old: Vocabulary, room: int) -> _Share:
        limit = max(0, self._max_size - len(old))
        index, more_counts = index_of(old.ids), np.zeros(len(old.ids), np.int64)
        new: _native.Ranking | None = _native.Ranking(limit)
        offered = taken = 0
        for ids, counts in tally.entries(1 if len(index) else self._min_count, room):
            if self._is_over:
                break
            if len(index):
                is_old = (indices := index.look_up(ids)) > 0
                more_counts[indices[is_old] - 1] = counts[is_old]
                is_offered = ~is_old & (counts >= self._min_count)
                ids, counts = ids[is_offered], counts[is_offered]
            offered += len(ids)
            if new is not None and self._workspace.take(new.memory_for(offered) - taken):
                taken = new.memory_for(offered)
                new.add(ids, counts)
            else:
                new = None
        tally.release()
        if new is not None:
            new.sort()
        self._workspace.give_back(taken - len(new or ()) * _ENTRY_BYTES)
        return _Share(old, more_counts, limit, offered, new)

    def _gathered(self, share: _Share) -> _native.Ranking:
        own = share.new
        assert own is not None
        if self._exchange.world_size == 1:
            return own
        best = _native.Ranking(share.limit)

        def offered() -> Iterator[bytes]:
            while len(own):
                ids, counts = own.pop(_ENTRIES_AT_ONCE)
                if best.admits(ids[0], counts[0]):
                    yield np.stack([ids, counts], axis=1).tobytes()

        room = self._counting.buffer_bytes
        for _, message in collectives.gathering(self._exchange, offered(), room):
            best.add(*np.frombuffer(message, np.int64).reshape(-1, 2).T.copy())
        best.sort()
        return best

    def _find_strings(
        self, seen: SeenStrings, ids: NDArray[np.int64], strings: NDArray[np.object_]
    ) -> None:
        found = taken = 0
        for count, size in seen.fill(self._exchange, ids, strings, self._counting.buffer_bytes):
            size -= count * _LEAST_STRING_BYTES  # That much was set aside.
            found, taken = found + count, taken + size
            if not self._workspace.take(size):
                needed = self._workspace.taken + size + taken * (len(ids) - found) // max(1, found)
                raise DataError(shortage(_WORK, needed, self._headroom, _CURE))
        seen.release()


def _memory_for(
    shares: list[_Share], offered: list[int], strings: list[SeenStrings | None]
) -> tuple[int, int]:
    """What the vocabularies take, given all ranks' new ids, and a guess at their text's part."""
    known = for_text = most_strings = 0
    for share, count, seen in zip(shares, offered, strings, strict=True):
        known += _native.Ranking(share.limit).memory_for(count)
        known += len(share.old.ids) * _ENTRY_BYTES + share.more_counts.nbytes
        if seen:
            new = min(count, share.limit)
            known += new * _LEAST_STRING_BYTES
            for_text, most_strings = for_text + int(new * seen.mean_bytes), max(most_strings, new)
    return known + most_strings * _FINDING_BYTES, for_text
