"""The one place that finds this process's fleet.

A dataset is handed the fleet that it works with. But Paddle's programs pass Paddle's own fleet, or
a module, and some of Paddle's methods take none, so those have to find ours. A load is one of them:
it tells the fleet of its failure, and shows progress only on rank 0. So only here do
imports point up the layers.
"""

from typing import Any, Protocol, runtime_checkable

from fleetfeed.common import progress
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


def process_fleet() -> _Fleet:
    """It is joined if need be."""
    from fleetfeed.client.fleet import init

    return init()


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
    peers = process_fleet()._peers()
    with (peers if operation else ALONE).refusing_on_error(operation or ""):
        _require_same_rank(fleet, peers)
    return peers


def required_peers(fleet: Any, operation: str) -> Peers:
    """For a call whose result would be wrong if it covered one trainer of several by mistake."""
    from fleetfeed.client.fleet import is_one_of_several

    if fleet is None and is_one_of_several():
        raise ConfigError(
            f"this process is one of several trainers, and {operation} does not know their fleet: "
            "pass it as fleet=, or get the dataset from ff.read, which remembers it; for this "
            "trainer's rows only, pass fleet=ff.ALONE"
        )
    return peers_of(fleet, operation)


class Membership:
    """A fleet that is used for long. It may be closed meanwhile, or turn out to be too small."""

    def __init__(self, fleet: object, operation: str) -> None:
        self._fleet, self._operation = fleet, operation
        peers = self.peers()
        self.rank, self.world_size = peers.rank, peers.world_size

    def peers(self) -> Peers:
        return required_peers(self._fleet, self._operation)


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
