"""The default process group of `torch.distributed`, if the program has initialised it."""

import sys
from typing import Any, NamedTuple

# MPI's group has a placeholder for a store, and a fake one has no other members.
_BACKENDS_WITHOUT_STORE = ("mpi", "fake")


class ProcessGroup(NamedTuple):
    rank: int
    world_size: int
    store: Any


def current() -> ProcessGroup | None:
    """Imports nothing: a program that has a group has imported torch."""
    distributed, data = map(sys.modules.get, ("torch.distributed", "torch.utils.data"))
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return None
    if distributed.get_backend() in _BACKENDS_WITHOUT_STORE:
        return None
    if data and data.get_worker_info():
        return None  # A forked DataLoader worker sees its trainer's group, but is no member.
    store = distributed.distributed_c10d._get_default_store()  # It has no public name.
    return ProcessGroup(distributed.get_rank(), distributed.get_world_size(), store)
