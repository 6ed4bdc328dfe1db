"""Handing rows to spawned worker processes, which all map one copy of them."""

import os
from multiprocessing import reduction
from typing import Any
from weakref import WeakKeyDictionary, finalize

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Schema

# For each store, the descriptor of its copy in a memory file. It is closed when the store is freed.
_copies: WeakKeyDictionary[_native.Store, int] = WeakKeyDictionary()


class SharedRows:
    """Stands for a store on its way to a worker, and arrives there as a store."""

    def __init__(self, schema: Schema, store: _native.Store) -> None:
        if store not in _copies:
            descriptor = os.memfd_create("fleetfeed-rows")
            finalize(store, os.close, descriptor)
            _native.save_rows(store, descriptor)
            _copies[store] = descriptor
        self._schema, self._descriptor = schema, _copies[store]

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_rows, (self._schema, reduction.DupFd(self._descriptor))


def _map_rows(schema: Schema, descriptor: Any) -> _native.Store:
    with open(descriptor.detach(), "rb") as file:
        return _native.map_rows(schema.native, file.fileno(), os.fstat(file.fileno()).st_size)
