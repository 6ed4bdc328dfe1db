"""Building vocabularies: each owner ranks the ids that it has counted, and all gather the best."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.counting import Counting
from fleetfeed.dataset.features.recipes import Recipe, recipes_of
from fleetfeed.dataset.features.scan import Scan
from fleetfeed.dataset.features.seen_strings import SeenStrings
from fleetfeed.dataset.features.tally import Tally
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.reserving import portion, refuse
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.proto.coordinator_pb2 import Headroom

_ENTRY_BYTES = 16  # An id and its count.
_POINTER_BYTES = 8
_LEAST_STRING_BYTES = sys.getsizeof("") + _POINTER_BYTES + 16  # The allocator rounds up.
_FINDING_BYTES = 35  # Of a string, while those of its slot are being found.
_ENTRIES_AT_ONCE = 1 << 14
_THREAD_BYTES = 2 << 20  # For the entries or strings that it has in hand.
LEAST_SECTION_BYTES = 4 << 20  # A thread needs so much to add up what has spilled.
_WORK, _CURE = "the vocabularies", "raise min_count, or set a lower max_size"


def build_vocabularies(
    exchange: Exchange,
    scan: Scan,
    slots: object,
    min_count: object,
    max_size: object,
    extend: object,
) -> dict[str, Vocabulary]:
    values, recipes = recipes_of(scan, slots, min_count, max_size, extend)
    values.agree(
        exchange,
        min_count=[each.min_count for each in recipes],
        max_size=[each.max_size for each in recipes],
        extend=[each.old_checksum for each in recipes],
    )
    counting = Counting(exchange, values)
    try:
        counting.run()
        collectives.compare(exchange, scan.terms()[0])
        choosing = _Choosing(exchange, scan.budget.for_result(), counting)
        shares = choosing.shares(recipes)
        parts = zip(values.expressions, shares, counting.strings, recipes, strict=True)
        return {
            name: choosing.vocabulary(share, seen, recipe.made_from)
            for name, share, seen, recipe in parts
        }
    finally:
        counting.release()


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

    def __init__(self, exchange: Exchange, budget: Budget, counting: Counting) -> None:
        self._exchange, self._budget, self._counting = exchange, budget, counting
        self._ledger, self._headroom = counting.ledger, portion(exchange, budget).tightest()
        self._ledger.allow(self._headroom.available)
        self._headroom.available += self._ledger.taken

    def shares(self, recipes: list[Recipe]) -> list[_Share]:
        """Raises on every rank if the vocabularies would not fit on one."""
        counting, ledger = self._counting, self._ledger
        ids = sum(
            min(len(tally.table), recipe.most_new)
            for tally, recipe in zip(counting.owned, recipes, strict=True)
        )
        for_old = sum(each.index_bytes + each.old.counts.nbytes for each in recipes)
        counting.finish(frees_memory=ids * _ENTRY_BYTES + for_old > ledger.spare * 3 // 4)
        threads, room = self._threads_and_room()
        ledger.take(for_threads := threads * (_THREAD_BYTES + room), anyway=True)
        in_use = ledger.taken
        with ThreadPoolExecutor(threads) as pool:
            try:
                shares = list(pool.map(self._share, counting.owned, recipes, repeat(room)))
            finally:
                self._is_over = True
        ledger.give_back(for_threads)

        offered = np.array([each.offered for each in shares], np.uint64)
        collectives.add_up(self._exchange, offered)
        held = sum(len(each.new or ()) * _ENTRY_BYTES + each.more_counts.nbytes for each in shares)
        needed, for_text = self._memory_for(shares, offered.tolist())
        fits = all(each.new is not None for each in shares) and ledger.take(needed - held)
        if collectives.largest(self._exchange, int(not fits)):
            shares.clear()
            self._counting.release()
            short = None if fits else self._headroom
            indices = sorted((each.index_bytes for each in recipes), reverse=True)
            needed += for_text + in_use + sum(indices[:threads])
            refuse(self._exchange, self._budget, needed, short, _WORK, _CURE)
        return shares

    def vocabulary(
        self, share: _Share, seen: SeenStrings | None, made_from: str | None
    ) -> Vocabulary:
        assert share.new is not None
        room = self._counting.buffer_bytes
        old, new = share.old, best_of_all(self._exchange, share.new, share.limit, room)
        collectives.add_up(self._exchange, share.more_counts.view(np.uint64))
        known, size = len(old.ids), len(old.ids) + len(new)
        ids, counts = np.empty(size, np.int64), np.empty(size, np.int64)
        ids[:known] = old.ids
        np.add(old.counts, share.more_counts, counts[:known])
        for first in range(known, size, _ENTRIES_AT_ONCE):
            some = slice(first, first + _ENTRIES_AT_ONCE)
            ids[some], counts[some] = new.pop(_ENTRIES_AT_ONCE)
        if not (seen and size):
            return Vocabulary._of(ids, counts, None, made_from)
        strings = np.empty(size, object)
        strings[:known] = old._entries
        self._find_strings(seen, ids[known:], strings[known:])
        return Vocabulary._of(ids, counts, strings, made_from)

    def _threads_and_room(self) -> tuple[int, int]:
        """How many slots to rank at once, and the room of each to add up what has spilled."""
        counting, room = self._counting, self._headroom.available // 4
        most = min(counting.threads, len(counting.owned))
        if not counting.overflow.is_used:
            return max(1, min(most, room // _THREAD_BYTES)), 0
        room = min(room, counting.room)
        threads = max(1, min(most, room // LEAST_SECTION_BYTES))
        return threads, max(room // threads, LEAST_SECTION_BYTES)

    def _share(self, tally: Tally, recipe: Recipe, room: int) -> _Share:
        old, limit = recipe.old, recipe.most_new
        more_counts, for_index = np.zeros(len(old.ids), np.int64), recipe.index_bytes
        # Without the memory it goes on only to learn what it would need.
        fits = self._ledger.take(for_index + more_counts.nbytes, anyway=not for_index)
        index = recipe.new_index() if fits else _native.IdTable(0)
        new = _native.Ranking(limit) if fits else None
        offered = taken = 0
        for ids, counts in tally.entries(1 if len(index) else recipe.min_count, room):
            if self._is_over:
                break
            if len(index):
                is_old = (indices := index.look_up(ids)) > 0
                np.add.at(more_counts, indices[is_old] - 1, counts[is_old])
                is_offered = ~is_old & (counts >= recipe.min_count)
                ids, counts = ids[is_offered], counts[is_offered]
            offered += len(ids)
            if new is not None and self._ledger.take(new.memory_for(offered) - taken):
                taken = new.memory_for(offered)
                new.add(ids, counts)
            else:
                new = None
        tally.release()
        del index
        if new is not None:
            new.sort()
        self._ledger.give_back(fits * for_index + taken - len(new or ()) * _ENTRY_BYTES)
        return _Share(old, more_counts, limit, offered, new)

    def _memory_for(self, shares: list[_Share], offered: list[int]) -> tuple[int, int]:
        """What making the vocabularies takes, given all ranks' new ids, and a guess at the text."""
        exchange, counting = self._exchange, self._counting
        lasting = passing = for_text = most_sent = 0
        for share, count, seen in zip(shares, offered, counting.strings, strict=True):
            known, new = len(share.old.ids), min(count, share.limit)
            best, sent = _native.Ranking(share.limit).memory_for(count), count * _ENTRY_BYTES
            lasting += best + known * _ENTRY_BYTES + share.more_counts.nbytes
            # All ranks fill the ranking of the best at once, so each still has most of its own.
            unsent = min(share.offered, share.limit) * _ENTRY_BYTES - best // exchange.world_size
            passing, most_sent = max(passing, min(unsent, sent - best)), max(most_sent, sent)
            if seen:
                lasting += new * _LEAST_STRING_BYTES + known * _POINTER_BYTES
                passing = max(passing, new * _FINDING_BYTES)
                for_text += (text := int(new * seen.mean_bytes))
                most_sent = max(most_sent, text * exchange.world_size)
        added = max((each.more_counts.nbytes for each in shares), default=0)
        messages = collectives.memory_for_messages(
            exchange, counting.buffer_bytes, most_sent, added
        )
        return lasting + passing + messages + _THREAD_BYTES, for_text

    def _find_strings(
        self, seen: SeenStrings, ids: NDArray[np.int64], strings: NDArray[np.object_]
    ) -> None:
        lacking = 0  # Once memory is short it goes on only to learn how much.
        for places, texts in seen.find(self._exchange, ids, self._counting.buffer_bytes):
            size = sum(map(sys.getsizeof, texts)) - len(texts) * sys.getsizeof("")
            if lacking or not self._ledger.take(size):
                lacking += size
            else:
                strings[places] = texts
        if collectives.largest(self._exchange, lacking):
            short = Headroom(name=self._headroom.name, available=self._ledger.spare)
            refuse(self._exchange, self._budget, lacking, short if lacking else None, _WORK, _CURE)
        seen.release()


def best_of_all(exchange: Exchange, own: _native.Ranking, limit: int, room: int) -> _native.Ranking:
    """From each owner's sorted ranking. All ranks pass the same `room` for messages."""
    if exchange.world_size == 1:
        return own
    best = _native.Ranking(limit)

    def offered() -> Iterator[bytes]:
        while len(own):
            ids, counts = own.pop(_ENTRIES_AT_ONCE)
            if best.admits(ids[0], counts[0]):
                yield np.stack([ids, counts], axis=1).tobytes()

    for _, message in collectives.gathering(exchange, offered(), room):
        best.add(*np.frombuffer(message, np.int64).reshape(-1, 2).T.copy())
    best.sort()
    return best
