"""The one place that finds this process's fleet.

A dataset is handed the fleet that it works with. But Paddle's programs pass Paddle's own fleet, or
a module, and some of Paddle's methods take none, so those have to find ours. A load is one of them:
it tells the fleet of its failure, and shows progress only on rank 0.
"""

import warnings
from typing import Any, Protocol, runtime_checkable

from fleetfeed.common import progress
from fleetfeed.common.frames import caller_level
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.errors import ConfigError


@runtime_checkable
class _Fleet(Protocol):
    def _peers(self) -> Peers: ...


_process_peers: Peers = ALONE


def process_peers() -> Peers:
    """Those of the fleet that is open, if one is."""
    return _process_peers


def set_process_peers(peers: Peers) -> None:
    global _process_peers
    _process_peers = peers
    progress.mute(peers.rank != 0)


def peers_of(fleet: Any, operation: str | None) -> Peers:
    """For a `fleet` argument. `operation` is the collective call that will follow, if any."""
    if fleet is None:
        return ALONE
    if isinstance(fleet, _Fleet):
        return fleet._peers()
    is_our_module = getattr(fleet, "__name__", None) == "fleetfeed"
    if not is_our_module and not (hasattr(fleet, "worker_index") and hasattr(fleet, "worker_num")):
        with (_process_peers if operation else ALONE).refusing_on_error(operation or ""):
            raise ConfigError(
                f"fleet must be what fleetfeed.init() returned, or Paddle's fleet, not {fleet!r}"
            )
    from fleetfeed.client.fleet import init  # The only import that points up the layers.

    peers = init()._peers()
    with (peers if operation else ALONE).refusing_on_error(operation or ""):
        _require_same_rank(fleet, peers)
    return peers


def peers_or_alone(fleet: Any, operation: str, verb: str = "sees") -> Peers:
    """For a call that is seldom meant for one trainer's rows, if there are others."""
    if fleet is None and _process_peers.world_size > 1:
        warnings.warn(
            f"{operation}() without a fleet {verb} only this trainer's instances; "
            f"pass the fleet to {operation} on every trainer",
            RuntimeWarning,
            stacklevel=caller_level(),
        )
    return peers_of(fleet, operation)


def _require_same_rank(fleet: Any, peers: Peers) -> None:
    try:
        claimed = fleet.worker_index(), fleet.worker_num()
    except AttributeError:
        return  # Our module claims no rank, nor does Paddle's fleet before its own init.
    if claimed != (peers.rank, peers.world_size):
        raise ConfigError(
            f"the fleet given is rank {claimed[0]} of {claimed[1]}, but in fleetfeed's fleet this "
            f"process is rank {peers.rank} of {peers.world_size}: pass the same rank and "
            "world_size to fleetfeed.init()"
        )
