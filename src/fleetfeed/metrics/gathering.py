"""Shows every rank's values to every rank, in the syncs of one collective call."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.metrics.rows import CHUNK_ROWS, Rows, Table
from fleetfeed.proto.coordinator_pb2 import Contribution
from fleetfeed.proto.terms_pb2 import Terms
from fleetfeed.server.wire import values


class Gatherer:
    def __init__(self, call: Exchange, rows: Rows) -> None:
        metric, row_bytes = ("AUC", 8) if rows.groups is None else ("GAUC (with groups)", 24)
        if rows.weights is not None:
            metric, row_bytes = f"weighted {metric}", row_bytes + 8
        self._call, self._terms, ranks = call, Terms(mode=metric), call.world_size
        self._rows = max(1, CHUNK_ROWS // ranks)
        # Of one rank's piece. Rank 0 holds all pieces once more for each rank.
        copies = 0 if ranks == 1 else ranks * (4 + (ranks if call.rank == 0 else 0))
        self._bytes_per_row = copies * row_bytes

    def memory_for(self, rows: int) -> int:
        """If no rank's table has more."""
        return min(rows, self._rows) * self._bytes_per_row

    def gather(self, value: object, is_last: bool = False) -> list[Any]:
        if self._call.world_size == 1:
            return [value]
        own = Contribution(terms=self._terms, gather=values.encode(value), is_last=is_last)
        return [values.decode(item) for item in self._call.sync(own).gathered.items]

    def of_others(self, tables: Iterable[Table]) -> Iterator[Table]:
        """The other ranks' tables, a piece at a time, so that they may have any size."""
        if self._call.world_size == 1:
            return
        pieces = (
            [column[first : first + self._rows] for column in table]
            for table in tables
            for first in range(0, len(table[0]), self._rows)
        )
        while any(every := self.gather(next(pieces, None))):
            del every[self._call.rank]
            if theirs := list(filter(None, every)):
                yield [np.concatenate(column) for column in zip(*theirs, strict=True)]
