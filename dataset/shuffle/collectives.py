"""Syncs whose values may be larger than one message."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.shuffle.exchange import Exchange, Peers
from fleetfeed.dataset.store.spill_space import LEAST_BUFFER_BYTES
from fleetfeed.proto.coordinator_pb2 import Barrier, Contribution
from fleetfeed.proto.terms_pb2 import Terms
from fleetfeed.proto.value_pb2 import Array, Value

_BYTES_PER_SYNC = 2 << 20  # Of all ranks together. Rank 0 holds them several times over.
# Of each rank, since a sync of a large fleet costs rank 0 more than such messages do.
_LEAST_GATHERED_BYTES, _LEAST_ADDED_BYTES = 1 << 10, 32 << 10
_WORD_BYTES = 8
# A message exists in gRPC, as bytes, and parsed, and malloc keeps some of those before it.
_COPIES_RECEIVED, _COPIES_SENT = 5, 2


@contextmanager
def collective_call(peers: Peers, operation: str) -> Iterator[Exchange]:
    """It succeeds on a rank only if the block has succeeded on all."""
    with peers.call(operation) as exchange:
        yield exchange
        exchange.sync(Contribution(barrier=Barrier(), is_last=True))


def compare(exchange: Exchange, terms: Terms, hints: Terms | None = None) -> None:
    exchange.sync(Contribution(terms=terms, hints=hints, barrier=Barrier()))


def largest(exchange: Exchange, size: int) -> int:
    return exchange.sync(Contribution(size=size)).sizes.largest


def gathering(
    exchange: Exchange, chunks: Iterator[bytes], room: int = LEAST_BUFFER_BYTES
) -> Iterator[tuple[int, bytes]]:
    """Each rank's bytes as they come, with the rank. They are cut at multiples of 16 bytes.

    All ranks pass the same `room` for messages, which is what rank 0 may take.
    """
    ranks = exchange.world_size
    if ranks == 1:
        yield from ((0, chunk) for chunk in chunks)
        return
    size, unsent, has_more = _gathered_at_once(ranks, room), bytearray(), True
    while has_more:
        while len(unsent) < size and (chunk := next(chunks, None)) is not None:
            unsent += chunk
        own = Value(blob=bytes(unsent[:size]))
        del unsent[:size]
        blobs = [each.blob for each in exchange.sync(Contribution(gather=own)).gathered.items]
        has_more = size in map(len, blobs)
        yield from enumerate(blobs)


def memory_for_messages(exchange: Exchange, room: int, gathered: int, added: int) -> int:
    """What this rank takes while all gather so many bytes in all, or add up so many each."""
    ranks = exchange.world_size
    if ranks == 1:
        return 0
    gathered = min(gathered, ranks * _gathered_at_once(ranks, room))
    added = min(added, _added_at_once(ranks))
    if exchange.rank:
        return max(gathered, added) * _COPIES_RECEIVED
    return max(gathered * _copies_on_rank_0(ranks), added * ranks * _COPIES_RECEIVED)


def _copies_on_rank_0(ranks: int) -> int:
    """Of what is gathered, which it also sends to each rank."""
    return _COPIES_RECEIVED + ranks * _COPIES_SENT


def _gathered_at_once(ranks: int, room: int) -> int:
    """From each rank."""
    of_all = min(room // _copies_on_rank_0(ranks), _BYTES_PER_SYNC)
    return max(of_all // ranks // 16 * 16, _LEAST_GATHERED_BYTES)


def _added_at_once(ranks: int) -> int:
    return max(_BYTES_PER_SYNC // ranks, _LEAST_ADDED_BYTES)


def gathered(exchange: Exchange, data: bytes) -> list[bytes]:
    """Each rank's bytes."""
    chunks: list[list[bytes]] = [[] for _ in range(exchange.world_size)]
    for rank, chunk in gathering(exchange, iter([data])):
        chunks[rank].append(chunk)
    return list(map(b"".join, chunks))


def gathered_numbers(exchange: Exchange, number: int) -> list[int]:
    """Each rank's."""
    return [
        int.from_bytes(each, "little") for each in gathered(exchange, number.to_bytes(8, "little"))
    ]


def add_up(exchange: Exchange, words: NDArray[np.uint64]) -> None:
    """Replaces a flat array by the sum of all ranks'."""
    if exchange.world_size == 1:
        return
    size = _added_at_once(exchange.world_size) // _WORD_BYTES
    for start in range(0, len(words), size):
        chunk = words[start : start + size]
        own = Array(dtype="uint64", shape=chunk.shape, data=chunk.tobytes())
        total = exchange.sync(Contribution(terms=Terms(mode="sum"), reduce=own)).reduced
        chunk[:] = np.frombuffer(total.data, np.uint64)
