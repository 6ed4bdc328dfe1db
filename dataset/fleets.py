"""What may be passed as `fleet`."""

import sys
from typing import Any

from fleetfeed.dataset.shuffle import peers
from fleetfeed.dataset.shuffle.peers import FleetLike, Peers
from fleetfeed.errors import ConfigError


def peers_of(fleet: Any, operation: str | None) -> Peers | None:
    """Our module, or a fleet of Paddle's, stands for this process's fleet.

    `operation` is the collective call that is about to be made, if any.
    """
    if fleet is None:
        return None
    if isinstance(fleet, FleetLike):
        return fleet._peers()
    package = sys.modules["fleetfeed"]  # Its `init` lives in a layer above this one.
    if fleet is not package and not (
        hasattr(fleet, "worker_index") and hasattr(fleet, "worker_num")
    ):
        raise ConfigError(
            f"fleet must be what fleetfeed.init() returned, or Paddle's fleet, not {fleet!r}"
        )
    own = package.init()
    others: Peers | None = own._peers()
    if fleet is not package:
        with peers.refusing_on_error(others if operation else None, operation or ""):
            _require_same_place(fleet, own.worker_index(), own.worker_num())
    return others


def _require_same_place(fleet: Any, rank: int, world_size: int) -> None:
    try:
        claimed = fleet.worker_index(), fleet.worker_num()
    except AttributeError:
        return  # Paddle's fleet claims nothing before its own init.
    if claimed != (rank, world_size):
        raise ConfigError(
            f"the fleet given is rank {claimed[0]} of {claimed[1]}, but in fleetfeed's fleet this "
            f"process is rank {rank} of {world_size}: pass the same rank and world_size to "
            "fleetfeed.init()"
        )
