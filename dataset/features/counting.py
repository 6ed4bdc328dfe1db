"""Building vocabularies. Each id has an owner among the trainers, which adds up its counts."""

from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.features.constants import index_of
from fleetfeed.dataset.features.scan import Scan, slot_names
from fleetfeed.dataset.features.seen_strings import SeenStrings
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.schema import Column, Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.moving import move
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.shuffle.terms import argument_terms, combined
from fleetfeed.dataset.store.rows import MemoryRows
from fleetfeed.dataset.store.shard import FileOrigin, LoadedShard
from fleetfeed.errors import ConfigError

# A rank sends its counts to their owners when it has so many, or has read so much.
_IDS_PER_ROUND, _BYTES_PER_ROUND = 2 << 20, 512 << 20
_COUNTS = Schema.of([Variable(name, "int64", (-1,)) for name in ("id", "slot", "count")])
Tables = list[_native.IdTable]  # By slot.


class _Counting(NamedTuple):
    scan: Scan
    columns: list[Column]
    seen: dict[Column, SeenStrings]  # Of the columns of strings.
    threads: Executor
    thread_num: int

    def go_on(self, in_rounds: bool) -> tuple[Tables, bool]:
        """The counts of the scan's next rows, and whether it stopped because a round is full."""
        tables = {column: _native.IdTable(0) for column in self.columns}
        of_ids = [(each.number, table) for each, table in tables.items() if each not in self.seen]
        counter = _native.IdCounter(self.scan.schema.native, of_ids)
        pending: deque[Future[None]] = deque()
        size, is_full = 0, False
        for rows in self.scan.stores:
            pending.append(self.threads.submit(counter.add, rows))
            if self.seen:
                flat = Columns.of(self.scan.schema, rows).flat
                for column, strings in self.seen.items():
                    tables[column].add(strings.add(flat(column)), None)
            if len(pending) > self.thread_num:
                pending.popleft().result()
            if in_rounds:
                size += rows.bytes
                ids = len(counter) + sum(len(tables[column]) for column in self.seen)
                if is_full := size > _BYTES_PER_ROUND or ids > _IDS_PER_ROUND:
                    break
        for future in pending:
            future.result()
        return list(tables.values()), is_full


class _Counts(NamedTuple):
    ids: NDArray[np.int64]
    counts: NDArray[np.int64]

    def most_frequent(self, limit: int | None) -> "_Counts":
        """By falling count, and then by rising unsigned id."""
        order = np.argsort(self.ids.view(np.uint64))
        order = order[np.argsort(-self.counts[order], kind="stable")][:limit]
        return _Counts(self.ids[order], self.counts[order])


class _Share(NamedTuple):
    """What the ids that one rank owns add to a vocabulary."""

    more_counts: NDArray[np.int64]  # Of the ids that it already has.
    new: _Counts
    room: int | None  # For the new ids of all ranks.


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
    seen = {column: SeenStrings() for column in columns if column.kind == _native.TEXT}
    min_count = checks.integer("min_count", min_count, 1, 2**62)
    max_size = None if max_size is None else checks.integer("max_size", max_size, 1)
    old = _to_extend(extend, names)
    for column, start in zip(columns, old, strict=True):
        if len(start.ids) and (start.strings is None) == (column in seen):
            kind = "strings" if column in seen else "ids"
            raise ConfigError(f"slot {column.name!r} holds {kind}, but its {start} does not")
    extended = [_native.xxh64(each.ids.tobytes() + each.counts.tobytes(), 0) for each in old]
    arguments = argument_terms(slots=names, min_count=min_count, max_size=max_size, extend=extended)
    terms, hints = scan.terms()
    collectives.compare(exchange, combined(terms, arguments), hints)

    threads = ThreadPoolExecutor(settings.thread_num)
    try:
        counting = _Counting(scan, columns, seen, threads, settings.thread_num)
        owned = _owned_counts(exchange, counting, settings.may_share_memory)
        collectives.compare(exchange, scan.terms()[0])
        shares = threads.map(partial(_share, min_count, max_size), owned, old)
        del owned  # Each table is freed once its share is known.
        return {
            column.name: _vocabulary(exchange, share, start, seen.get(column))
            for column, share, start in zip(columns, shares, old, strict=True)
        }
    finally:
        threads.shutdown(cancel_futures=True)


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


def _owned_counts(exchange: Exchange, counting: _Counting, may_share_memory: bool) -> Tables:
    if exchange.world_size == 1:
        return counting.go_on(in_rounds=False)[0]
    owned = [_native.IdTable(0) for _ in counting.columns]
    has_more = True
    while has_more:
        seen, is_full = counting.go_on(in_rounds=True)
        for arrived in _sent_to_owners(exchange, seen, may_share_memory):
            _native.add_counts(arrived, owned)
        del seen
        has_more = bool(collectives.largest(exchange, int(is_full)))
    return owned


def _sent_to_owners(
    exchange: Exchange, seen: Tables, may_share_memory: bool
) -> Iterator[_native.Store]:
    """Returns the counts that came to this rank."""
    rows = _native.counts_as_rows(_COUNTS.native, seen)
    request = Request(
        shard=LoadedShard(MemoryRows(_COUNTS, rows), FileOrigin(None).renumbered(len(rows))),
        routing=Routing(_COUNTS.slots["id"]),
        may_share_memory=may_share_memory,
    )
    return move(exchange, request, agree(exchange, request))[0].piles()


def _share(min_count: int, max_size: int | None, owned: _native.IdTable, old: Vocabulary) -> _Share:
    new = _Counts(*owned.entries(min_count))
    if len(old.ids):
        is_new = index_of(old.ids).look_up(new.ids) == 0
        new = _Counts(new.ids[is_new], new.counts[is_new])
    room = None if max_size is None else max(0, max_size - len(old))
    return _Share(owned.look_up(old.ids), new.most_frequent(room), room)


def _vocabulary(
    exchange: Exchange, share: _Share, old: Vocabulary, seen: SeenStrings | None
) -> Vocabulary:
    more_counts, new, room = share
    collectives.add_up(exchange, more_counts.view(np.uint64))
    if exchange.world_size > 1:
        every = collectives.gathered(exchange, np.stack(new).tobytes())
        new = _Counts(*np.hstack([np.frombuffer(each, np.int64).reshape(2, -1) for each in every]))
        new = new.most_frequent(room)
    entries = [*old._entries, *seen.of(exchange, new.ids)] if seen else np.append(old.ids, new.ids)
    return Vocabulary(entries, np.append(old.counts + more_counts, new.counts))
