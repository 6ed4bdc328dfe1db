"""An in-memory dataset as a worker process reads it, whether that was forked or spawned."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.reduction import DupFd
from typing import Any
from weakref import WeakKeyDictionary, finalize

from fleetfeed import _native
from fleetfeed.dataset.batching.passes import Pass
from fleetfeed.dataset.batching.workers import Board
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.store.shard import Share


@dataclass
class WorkersPass:
    """Worker w of n makes the steps equal to w modulo n, so taking turns restores the order."""

    whole: Pass
    board: Board
    round: int

    def batches(self, worker: int, workers: int) -> Iterator[Batch]:
        self.board.note_begun(self.round)
        return self.whole.batches(worker, workers)

    def __reduce__(self) -> tuple[Any, ...]:
        """For a spawned worker. All workers map one copy of the rows."""
        whole, share = self.whole, self.whole.share
        fields = {**vars(share), "store": None}
        rest = fields, whole.settings, whole.shuffled_slots, whole.start
        return _rebuild, (DupFd(_copy_of(share.store)), rest, self.board, self.round)


_copies: WeakKeyDictionary[_native.Store, int] = WeakKeyDictionary()


def _copy_of(store: _native.Store) -> int:
    """The descriptor of a file in memory, which is closed when the store goes."""
    if store not in _copies:
        descriptor = os.memfd_create("fleetfeed-rows")
        finalize(store, os.close, descriptor)
        _native.save_rows(store, descriptor)
        _copies[store] = descriptor
    return _copies[store]


def _rebuild(rows: Any, rest: tuple[Any, ...], board: Board, round: int) -> WorkersPass:
    fields, *others = rest
    with open(rows.detach(), "rb") as file:
        size = os.fstat(file.fileno()).st_size
        store = _native.map_rows(fields["schema"].native, file.fileno(), size)
    return WorkersPass(Pass(Share(**{**fields, "store": store}), *others), board, round)
