"""Counts and other bytes that go straight from trainer to trainer, and not through rank 0."""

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
    keys = keys_of_ranks(exchange.world_size)
    rows = _native.messages_as_rows(_SCHEMA.native, [(keys[to], data) for to, data in messages])
    columns = Columns.of(_SCHEMA, sent_by_key(exchange, _SCHEMA, rows))
    sizes, words = columns.flat(_SCHEMA.slots["size"]), columns.ragged(_SCHEMA.slots["words"])
    return [
        words.values[start:].view("u1")[:size].tobytes()
        for start, size in zip(words.offsets[:-1], sizes, strict=True)
    ]


def sent_by_key(
    exchange: Exchange, schema: Schema, rows: _native.Store, may_share_memory: bool = False
) -> _native.Store:
    """Sends each row to the rank whose key is in its slot "key", and returns those that came."""
    shard = LoadedShard(MemoryRows(schema, rows), FileOrigin(None).renumbered(len(rows)))
    routing, phase = Routing(schema.slots["key"]), exchange.phase
    request = Request(shard=shard, routing=routing, may_share_memory=may_share_memory)
    (arrived,) = move(exchange, request, agree(exchange, request))[0].piles()
    exchange.phase = phase  # A later error is not one of the move.
    return arrived


@cache
def keys_of_ranks(ranks: int) -> list[int]:
    """A keyed shuffle takes a row to the rank that is its key's hash, modulo the ranks."""
    keys: dict[int, int] = {}
    candidates = count()
    while len(keys) < ranks:
        key = next(candidates)
        keys.setdefault(_native.xxh64(key.to_bytes(8, "little"), 0) % ranks, key)
    return [keys[rank] for rank in range(ranks)]
