"""Syncs whose values may be larger than one message."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.shuffle.exchange import Exchange, Peers
from fleetfeed.proto.coordinator_pb2 import Barrier, Contribution
from fleetfeed.proto.terms_pb2 import Terms
from fleetfeed.proto.value_pb2 import Array, Value

_BYTES_PER_SYNC = 32 << 20  # Of all ranks together.
_WORD_BYTES = 8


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


def gathered(exchange: Exchange, data: bytes) -> list[bytes]:
    """Each rank's bytes."""
    if exchange.world_size == 1:
        return [data]
    size, chunks = _BYTES_PER_SYNC // exchange.world_size, []
    for start in range(0, largest(exchange, len(data)) + 1, size):
        own = Value(blob=data[start : start + size])
        chunks.append(
            [each.blob for each in exchange.sync(Contribution(gather=own)).gathered.items]
        )
    return [b"".join(of_rank) for of_rank in zip(*chunks, strict=True)]


def gathered_numbers(exchange: Exchange, number: int) -> list[int]:
    """Each rank's."""
    return [
        int.from_bytes(each, "little") for each in gathered(exchange, number.to_bytes(8, "little"))
    ]


def add_up(exchange: Exchange, words: NDArray[np.uint64]) -> None:
    """Replaces a flat array by the sum of all ranks'."""
    if exchange.world_size == 1:
        return
    size = _BYTES_PER_SYNC // _WORD_BYTES // exchange.world_size
    for start in range(0, len(words), size):
        chunk = words[start : start + size]
        own = Array(dtype="uint64", shape=chunk.shape, data=chunk.tobytes())
        total = exchange.sync(Contribution(terms=Terms(mode="sum"), reduce=own)).reduced
        chunk[:] = np.frombuffer(total.data, np.uint64)


def no_numbers(count: int) -> NDArray[np.uint64]:
    """A bit for each instance number. A number is on one rank, so adding these up unites them."""
    return np.zeros(-(-count // (8 * _WORD_BYTES)), np.uint64)
