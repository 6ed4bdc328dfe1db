"""Bytes that go straight from trainer to trainer, as rows do, and not through rank 0."""

from collections.abc import Iterable
from functools import cache
from itertools import count

from fleetfeed import _native
from fleetfeed.dataset.schema.columns import Columns
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.shuffle.agreement import agree
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.moving import move
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.store.rows import MemoryRows
from fleetfeed.dataset.store.shard import FileOrigin, LoadedShard

_SINGLES = (Variable(name, "int64", (-1,)) for name in ("key", "size"))
_SCHEMA = Schema.of([*_SINGLES, Variable("words", "int64", None)])


def delivered(exchange: Exchange, messages: Iterable[tuple[int, bytes]]) -> list[bytes]:
    """Sends each message to its rank, and returns those that came to this one, in no order.

    Every rank calls it. The caller keeps what a rank sends and receives to a few megabytes.
    """
    if exchange.world_size == 1:
        return [data for _, data in messages]
    keys, phase = _keys_by_rank(exchange.world_size), exchange.phase
    rows = _native.messages_as_rows(_SCHEMA.native, [(keys[to], data) for to, data in messages])
    shard = LoadedShard(MemoryRows(_SCHEMA, rows), FileOrigin(None).renumbered(len(rows)))
    request = Request(shard=shard, routing=Routing(_SCHEMA.slots["key"]))
    (arrived,) = move(exchange, request, agree(exchange, request))[0].piles()
    exchange.phase, columns = phase, Columns.of(_SCHEMA, arrived)
    sizes, words = columns.flat(_SCHEMA.slots["size"]), columns.ragged(_SCHEMA.slots["words"])
    return [
        words.values[start:].view("u1")[:size].tobytes()
        for start, size in zip(words.offsets[:-1], sizes, strict=True)
    ]


@cache
def _keys_by_rank(ranks: int) -> dict[int, int]:
    """A keyed shuffle takes a row to the rank that is its key's hash, modulo the ranks."""
    keys: dict[int, int] = {}
    candidates = count()
    while len(keys) < ranks:
        key = next(candidates)
        keys.setdefault(_native.xxh64(key.to_bytes(8, "little"), 0) % ranks, key)
    return keys
