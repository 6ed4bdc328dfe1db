"""The process groups of `torch.distributed`, if the program has initialised them."""

import hashlib
import sys
from typing import Any, NamedTuple

from fleetfeed.errors import ConfigError

# MPI's group has a placeholder for a store, and a fake one has no other members.
_BACKENDS_WITHOUT_STORE = ("mpi", "fake")


class ProcessGroup(NamedTuple):
    rank: int
    world_size: int
    store: Any


def current() -> ProcessGroup | None:
    """The default one. It imports nothing: a program that has a group has imported torch."""
    distributed, data = map(sys.modules.get, ("torch.distributed", "torch.utils.data"))
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return None
    if distributed.get_backend() in _BACKENDS_WITHOUT_STORE:
        return None
    if data and data.get_worker_info():
        return None  # A forked DataLoader worker sees its trainer's group, but is no member.
    store = distributed.distributed_c10d._get_default_store()  # It has no public name.
    return ProcessGroup(distributed.get_rank(), distributed.get_world_size(), store)


def world_size() -> int:
    return group.world_size if (group := current()) else 1


def part(group: Any) -> ProcessGroup:
    """Another group than the default one. Its ranks meet in a corner of that one's store."""
    if (whole := current()) is None:
        raise ConfigError(
            "group needs torch's default process group, with a backend other than MPI; or else "
            "pass rank, world_size and coordinator"
        )
    distributed = sys.modules["torch.distributed"]
    if getattr(group, "ndim", None) == 1 and hasattr(group, "get_group"):
        group = group.get_group()
    if not isinstance(group, distributed.ProcessGroup):
        raise ConfigError(
            "group must be a process group that this rank is in, or a DeviceMesh of one dimension, "
            f"not {group!r:.200}"
        )
    ranks = distributed.get_process_group_ranks(group)
    corner = hashlib.sha256(str(ranks).encode()).hexdigest()[:16]
    store = distributed.PrefixStore(corner, whole.store)
    return ProcessGroup(distributed.get_rank(group), len(ranks), store)
