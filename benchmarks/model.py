"""A model, not a measurement: a shuffle of Criteo 1TB, from the costs seen on this machine."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from load import fleetfeed_reader
from workloads import WORKLOADS

from fleetfeed import _native
from fleetfeed._native import INDEX_BYTES_PER_ROW
from fleetfeed.dataset.shuffle import syncs
from fleetfeed.dataset.shuffle.plan import encode_tallies
from fleetfeed.proto.coordinator_pb2 import Contribution, Count

ROWS = 4.4e9
# A header, 26 lengths, a label and 26 ids of four bytes, and 13 floats.
ROW_BYTES = 13 + 26 + 27 * 4 + 13 * 4
TRAINERS_PER_HOST = 8
HOST_LINK_BYTES_PER_SECOND = 100e9 / 8


class Costs(NamedTuple):
    # Seconds of CPU, on the sender and the recipient together.
    per_byte: float
    per_stream: float
    per_byte_within_host: float
    per_collective_rpc: float  # A barrier's seconds, divided among its ranks.


def fit(
    trainers: int, few_rows: Mapping[str, Any], many_rows: Mapping[str, Any], path: Path
) -> Costs:
    """Two shuffles with the same streams tell the cost of a byte from that of a stream."""

    def extra(key: str) -> float:
        return many_rows[key] - few_rows[key]

    per_byte = extra("cpu_seconds") / extra("bytes_sent")
    fixed = few_rows["cpu_seconds"] - per_byte * few_rows["bytes_sent"]
    per_rpc = few_rows["barrier_seconds"] / trainers
    return Costs(
        per_byte, fixed / (trainers * (trainers - 1)), _handover_seconds_per_byte(path), per_rpc
    )


def show(costs: Costs) -> None:
    print(
        f"\nA model of Criteo 1TB, from {costs.per_byte * 1e9:.1f} ns a byte by gRPC, "
        f"{costs.per_byte_within_host * 1e9:.1f} ns within a host, "
        f"{costs.per_stream * 1e3:.1f} ms a stream and {costs.per_collective_rpc * 1e3:.1f} ms "
        "for each rank in a collective sync"
    )
    print("trainers; GB held, at the peak; seconds: link, bytes, streams, rank 0, whole shuffle")
    for trainers in 64, 1024:
        rows = ROWS / trainers
        held = rows * (ROW_BYTES + INDEX_BYTES_PER_ROW)
        local = rows * ROW_BYTES * TRAINERS_PER_HOST / trainers
        remote = rows * ROW_BYTES - local
        link = remote * TRAINERS_PER_HOST / HOST_LINK_BYTES_PER_SECOND
        moving = remote * costs.per_byte + local * costs.per_byte_within_host
        streams = (trainers - 1) * costs.per_stream
        # Agree, count and vote, and the call on which each rank awaits an abort.
        rank_0 = 4 * trainers * costs.per_collective_rpc + _counting_seconds(trainers)
        figures = (
            held / 1e9,
            (2 * held + rows * INDEX_BYTES_PER_ROW) / 1e9,
            link,
            moving,
            streams,
            rank_0,
        )
        whole = max(link, moving + streams) + rank_0
        print(f"{trainers:5}", *(f"{figure:7.1f}" for figure in (*figures, whole)))


def _handover_seconds_per_byte(path: Path) -> float:
    """Measured: routing rows, packing them into a file, and checking and indexing that."""
    dataset, _ = fleetfeed_reader(WORKLOADS["criteo"])
    dataset.set_filelist(path)
    dataset.load_into_memory()
    shard, started = dataset._state.now.shard, time.process_time()
    order = _native.Permutation(len(shard.rows.store), 0, 0)
    outbox = _native.Outbox(shard.rows.store, shard.origin.piece_starts([0]), order, 2, None)
    for rank, tally in enumerate(outbox.tallies):
        other = 1 - rank
        tallies = [tally if sender == other else (0, 0) for sender in range(2)]
        inbox = _native.Inbox(shard.schema.native, order, rank, tallies, None, [other])
        inbox.adopt(other, _native.pack_into_file(outbox, rank))
        inbox.finish()
    return (time.process_time() - started) / sum(size for _, size in outbox.tallies)


def _counting_seconds(trainers: int) -> float:
    """Measured: the one sync whose work grows with the square of the fleet."""
    counts = [Contribution(count=Count(outgoing=encode_tallies([(1, 1)] * trainers)))] * trainers
    started = time.perf_counter()
    syncs.complete(counts)
    return time.perf_counter() - started
