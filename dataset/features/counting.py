"""Building vocabularies. Each id has an owner among the trainers, which adds up its counts."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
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
from fleetfeed.dataset.schema.schema import Schema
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


class _Part(NamedTuple):
    """Some rows."""

    bytes: int
    ids: list[NDArray[np.int64]]  # By slot.


class _Counts(NamedTuple):
    ids: NDArray[np.int64]
    counts: NDArray[np.int64]

    def most_frequent(self, limit: int | None) -> "_Counts":
        """By falling count, and then by rising unsigned id."""
        order = np.argsort(self.ids.view(np.uint64))
        order = order[np.argsort(-self.counts[order], kind="stable")][:limit]
        return _Counts(self.ids[order], self.counts[order])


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

    def ids_in(rows: _native.Store) -> list[NDArray[np.int64]]:
        flat = Columns.of(scan.schema, rows).flat
        return [seen[each].add(flat(each)) if each in seen else flat(each) for each in columns]

    parts = (_Part(rows.bytes, ids_in(rows)) for rows in scan.stores)
    with ThreadPoolExecutor(settings.thread_num) as threads:
        owned = _owned_counts(exchange, parts, len(columns), threads, settings.may_share_memory)
    collectives.compare(exchange, scan.terms()[0])
    return {
        column.name: _vocabulary(
            exchange, owned.pop(0), min_count, max_size, start, seen.get(column)
        )
        for column, start in zip(columns, old, strict=True)
    }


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


def _owned_counts(
    exchange: Exchange,
    parts: Iterator[_Part],
    slots: int,
    threads: Executor,
    may_share_memory: bool,
) -> Tables:
    owned = [_native.IdTable(0) for _ in range(slots)]
    if exchange.world_size == 1:
        _count(parts, owned, threads, in_rounds=False)
        return owned
    has_more = True
    while has_more:
        seen = [_native.IdTable(0) for _ in range(slots)]
        is_full = _count(parts, seen, threads, in_rounds=True)
        for arrived in _sent_to_owners(exchange, seen, may_share_memory):
            _native.add_counts(arrived, owned)
        has_more = bool(collectives.largest(exchange, int(is_full)))
    return owned


def _count(parts: Iterator[_Part], tables: Tables, threads: Executor, in_rounds: bool) -> bool:
    """Goes on with the scan. Returns whether it stopped because a round is full."""
    counting: list[Future[None]] = []
    size, is_full = 0, False
    for part in parts:  # Each is made while the threads count the one before.
        _finish(counting)
        size += part.bytes
        is_full = in_rounds and (size > _BYTES_PER_ROUND or sum(map(len, tables)) > _IDS_PER_ROUND)
        counting = [
            threads.submit(table.add, ids, None)
            for table, ids in zip(tables, part.ids, strict=True)
        ]
        if is_full:
            break
    _finish(counting)
    return is_full


def _finish(futures: list[Future[None]]) -> None:
    for future in futures:
        future.result()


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


def _vocabulary(
    exchange: Exchange,
    owned: _native.IdTable,
    min_count: int,
    max_size: int | None,
    old: Vocabulary,
    seen: SeenStrings | None,
) -> Vocabulary:
    more_counts = owned.look_up(old.ids)
    collectives.add_up(exchange, more_counts.view(np.uint64))
    ids, counts = owned.entries(min_count)
    is_new = index_of(old.ids).look_up(ids) == 0
    room = None if max_size is None else max(0, max_size - len(old))
    own = _Counts(ids[is_new], counts[is_new])
    if room is not None:
        own = own.most_frequent(room)
    every = collectives.gathered(exchange, np.stack(own).tobytes())
    new = _Counts(*np.hstack([np.frombuffer(each, np.int64).reshape(2, -1) for each in every]))
    new = new.most_frequent(room)
    entries = [*old._entries, *seen.of(exchange, new.ids)] if seen else np.append(old.ids, new.ids)
    return Vocabulary(entries, np.append(old.counts + more_counts, new.counts))
