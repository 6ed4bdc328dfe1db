"""Letting other processes of this host map a store's rows."""

import os
from collections.abc import Sequence
from multiprocessing import reduction
from typing import Any
from weakref import WeakKeyDictionary

from fleetfeed import _native
from fleetfeed.common.forks import fork_safe_lock
from fleetfeed.dataset.schema.schema import Schema

# A fork waits for it, so that no child keeps the pages that the rows are leaving.
_sealing = fork_safe_lock()
# All workers get the same files, which are closed when the store is freed.
_exported: WeakKeyDictionary[_native.Store, list[_native.MemoryFile]] = WeakKeyDictionary()


def seal(store: _native.Store) -> None:
    """Moves the rows into sealed memory files, unless they are there already."""
    with _sealing:
        _native.seal(store)


def adopt(descriptors: Sequence[int]) -> list[_native.MemoryFile]:
    """Takes over another process's files, and closes the descriptors."""
    try:
        return [_native.MemoryFile(each) for each in descriptors]
    finally:
        for each in descriptors:
            os.close(each)


class StoreForWorker:
    """Stands for a store on its way to a spawned worker, and arrives there as a store."""

    def __init__(self, schema: Schema, store: _native.Store) -> None:
        if store not in _exported:
            seal(store)
            _exported[store] = _native.export_store(store)
        self._schema, self._files = schema, _exported[store]

    def __reduce__(self) -> tuple[Any, ...]:
        return _import, (self._schema, [reduction.DupFd(each.fileno()) for each in self._files])


def _import(schema: Schema, duplicates: Sequence[Any]) -> _native.Store:
    return _native.import_store(schema.native, adopt([each.detach() for each in duplicates]))
