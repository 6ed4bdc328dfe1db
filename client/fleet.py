"""`init` and `Fleet`: this trainer's rank, and its collective calls."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fleetfeed.client.bootstrap.config import Config, resolve
from fleetfeed.client.bootstrap.exits import ExitHook
from fleetfeed.client.file_shards import FileShards
from fleetfeed.common import checks
from fleetfeed.common.forks import Owner
from fleetfeed.dataset.fleets import set_process_peers
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.errors import ConfigError, FleetError
from fleetfeed.proto.coordinator_pb2 import Barrier, Contribution, StepResult
from fleetfeed.proto.terms_pb2 import Terms
from fleetfeed.server.control import steps
from fleetfeed.server.wire import values

if TYPE_CHECKING:
    from fleetfeed.client.peers import GrpcPeers

T = TypeVar("T")
FilePath = str | os.PathLike[str]

_log = logging.getLogger("fleetfeed")
_open_fleet: "Fleet | None" = None


def init(
    *,
    rank: int | None = None,
    world_size: int | None = None,
    coordinator: str | None = None,
    directory: FilePath | None = None,
    all_gather: Callable[[str], Sequence[str]] | None = None,
    listen: str | None = None,
    advertise: str | None = None,
    token: str | None = None,
    timeout: float | None = None,
    join_timeout: float | None = None,
    liveness_timeout: float | None = None,
    insecure: bool | None = None,
    tls_cert: FilePath | None = None,
    tls_key: FilePath | None = None,
    tls_ca: FilePath | None = None,
    tls_name: str | None = None,
    tls_mutual: bool | None = None,
) -> "Fleet":
    """Joins the fleet, and returns once every trainer has.

    An argument that is not given comes from its variable, such as FLEETFEED_RANK, or else from the
    launcher. With no launcher either, the fleet is this process alone. While a fleet is open,
    `init()` returns it. docs/fleet.md describes each argument.
    """
    arguments = dict(locals())
    global _open_fleet
    if _open_fleet is None:
        _open_fleet = Fleet(resolve(arguments))
        return _open_fleet
    _open_fleet._peers()
    given = any(value is not None for value in arguments.values())
    if given and resolve(arguments) != _open_fleet._config:
        raise ConfigError("this process already has a fleet with other settings: close() it first")
    return _open_fleet


class Fleet:
    """What `init` returns. Every trainer makes the same collective calls in the same order."""

    def __init__(self, config: Config) -> None:
        self.util = FleetUtil(self)
        self._config = config
        self._file_shards = FileShards(config.rank, config.world_size)
        self._owner = Owner()
        self._closed = False
        self._grpc: GrpcPeers | None = None
        if config.world_size > 1:
            from fleetfeed.client import peers  # A fleet of one never imports gRPC.

            self._grpc = peers.GrpcPeers(config, self._file_shards)
            self._exit_hook = ExitHook(self._close)
            set_process_peers(self._grpc)
        source = config.launcher + (f", through {config.rendezvous}" if config.rendezvous else "")
        _log.info("joined as rank %d of %d (from %s)", config.rank, config.world_size, source)

    def worker_index(self) -> int:
        return self._config.rank

    def worker_num(self) -> int:
        return self._config.world_size

    def is_first_worker(self) -> bool:
        return self._config.rank == 0

    def barrier_worker(self) -> None:
        """Returns once every trainer has called it."""
        self._collective("barrier", Contribution(barrier=Barrier()))

    def close(self) -> None:
        """Leaves the fleet without waiting for the others' work. Safe to repeat or to forget."""
        self._close(None)

    def __enter__(self) -> "Fleet":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close(error)

    def __repr__(self) -> str:
        return f"Fleet(rank={self._config.rank}, world_size={self._config.world_size})"

    def _collective(self, operation: str, contribution: Contribution) -> StepResult:
        """A call of one step."""
        contribution.is_last = True
        if (peers := self._peers()) is ALONE:
            return steps.complete([contribution])[0]
        with peers.call(operation) as call:
            return call.step(contribution)

    def _peers(self) -> Peers:
        if self._owner.forked:
            raise FleetError(
                "a forked child cannot use the fleet: make collective calls in the process that "
                "called init(), and only read batches here"
            )
        if self._closed:
            raise FleetError("the fleet is closed")
        return self._grpc or ALONE

    def _close(self, error: BaseException | None) -> None:
        global _open_fleet
        if self._closed or self._owner.forked:
            return
        self._closed, _open_fleet = True, None
        if peers := self._grpc:
            self._grpc = None
            set_process_peers(ALONE)
            self._exit_hook.remove()
            peers.close(error or sys.exc_info()[1])  # The latter when called in a `finally`.


class FleetUtil:
    """`fleet.util`."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def barrier(self) -> None:
        self._fleet.barrier_worker()

    def all_reduce(self, x: Any, mode: str = "sum") -> Any:
        """The "sum", "min" or "max" over all trainers of a number or, elementwise, of an array."""
        with self._fleet._peers().refusing_on_error("all_reduce"):
            checks.choice("mode", mode, steps.REDUCTIONS)
            array = values.encode_array(x)
        own = Contribution(terms=Terms(mode=mode, shape=str(tuple(array.shape))), reduce=array)
        result = values.decode_array(self._fleet._collective("all_reduce", own).reduced)
        if isinstance(x, np.generic):
            return result[()]
        return result.item() if isinstance(x, (int, float)) else result

    def all_gather(self, x: Any) -> list[Any]:
        """Every trainer's `x`, by rank: numbers, strings, bytes, arrays, or containers of them."""
        with self._fleet._peers().refusing_on_error("all_gather"):
            value = values.encode(x)
            values.require_within_limit("the value", value.ByteSize())
        gathered = self._fleet._collective("all_gather", Contribution(gather=value)).gathered
        return [values.decode(item) for item in gathered.items]

    def get_file_shard(self, files: Iterable[T]) -> list[T]:
        """This trainer's run of `files`, which must be the same list on every trainer."""
        every: list[Any] = checks.sequence("files", files)
        return self._fleet._file_shards.take(every)
