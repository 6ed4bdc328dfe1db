"""`init` and `Fleet`: this trainer's rank, and its collective calls."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from fleetfeed.client.bootstrap import process_group
from fleetfeed.client.bootstrap.config import GROUP, SETTINGS, Config, launched_world_size, resolve
from fleetfeed.client.bootstrap.exits import ExitHook
from fleetfeed.client.file_shards import FileShards
from fleetfeed.common import checks
from fleetfeed.common.forks import Owner
from fleetfeed.common.seeds import draw_as_partners_do
from fleetfeed.dataset.fleets import set_process_peers
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.errors import ConfigError, FleetError
from fleetfeed.proto.coordinator_pb2 import Barrier, Contribution, SyncResult
from fleetfeed.proto.terms_pb2 import Terms
from fleetfeed.server.control import syncs
from fleetfeed.server.wire import values

if TYPE_CHECKING:
    from fleetfeed.client.peers import FleetPeers

T = TypeVar("T")
FilePath = str | os.PathLike[str]

_log = logging.getLogger("fleetfeed")
_open_fleet: "Fleet | None" = None
_open_arguments: dict[str, object] = {}


def init(
    *,
    rank: int | None = None,
    world_size: int | None = None,
    group: Any = None,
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
    """Joins the fleet, and returns once every trainer has joined.

    An argument that you leave out comes from its environment variable, such as `FLEETFEED_RANK`, or
    else from the launcher or torch's process group. With none of those, the fleet is this process
    alone.

    Args:
        rank: This trainer's index, from 0.
        world_size: The number of trainers.
        group: In place of those two, a process group of torch's or a `DeviceMesh` of one dimension,
            whose ranks form the fleet. Under tensor or pipeline parallelism, pass the data-parallel
            one.
        coordinator: The `host:port` on which rank 0 listens.
        directory: In place of `coordinator`, a directory that all ranks, and no other job, use.
        all_gather: In place of `coordinator`, a function that takes a string and returns every
            rank's.
        listen: Where this trainer listens: `host`, `host:port`, `:port` or `:first-last`.
        advertise: The `host` or `host:port` at which the others reach this trainer.
        token: A secret that all trainers have. Beyond loopback, all traffic is encrypted by it.
        timeout: Seconds that a collective call waits for other ranks or for a stalled transfer.
            The default is 1800.
        join_timeout: Seconds that `init` waits. The default is 600, or `timeout` if that is less.
        liveness_timeout: Seconds within which a frozen or unreachable trainer is reported. The
            default is 60.
        insecure: Sends rows, and any token, in the clear beyond loopback, and lets the trainers do
            without a token. It does not turn off the TLS of `tls_cert`.
        tls_cert: The path of this trainer's PEM certificate chain.
        tls_key: The path of its unencrypted PEM key.
        tls_ca: The path of the PEM authorities to trust.
        tls_name: The name for which every trainer's certificate is valid. The default is the host
            of `coordinator`.
        tls_mutual: Whether callers must show a certificate too. The default is True.

    Returns:
        The fleet. If one is already open in this process, it is that one.

    Raises:
        ConfigError: An argument or variable is wrong, trainers on several hosts have no token, or a
            fleet with other settings is open.
        FleetError: Some trainers did not join in time, or they disagree, for example on the world
            size or the protocol version.

    Examples:
        >>> with ff.init() as fleet:
        ...     print(fleet)
        Fleet(rank=0, world_size=1)
    """
    arguments = dict(locals())
    global _open_fleet, _open_arguments
    if _open_fleet is None:
        _open_fleet, _open_arguments = Fleet(resolve(arguments)), arguments
        return _open_fleet
    _open_fleet._peers()
    # The same arguments may resolve otherwise by now, if a process group has been started.
    given = arguments != _open_arguments and any(each is not None for each in arguments.values())
    if given and resolve(arguments) != _open_fleet._config:
        raise ConfigError("this process already has a fleet with other settings: close() it first")
    return _open_fleet


def is_one_of_several() -> bool:
    """The open fleet tells, or else the launcher."""
    if _open_fleet:
        return _open_fleet.worker_num() > 1
    try:
        return launched_world_size() > 1
    except ConfigError:  # Only a launcher of several leaves its description incomplete.
        return True


class Fleet:
    """All the trainers of a job, as seen from one of them. `init` returns it.

    Every trainer must make the same collective calls in the same order. A `with` block closes the
    fleet, and tells the other trainers of any exception that ended the block.

    Attributes:
        util (FleetUtil): `all_reduce`, `all_gather`, `barrier` and `get_file_shard`.

    Examples:
        >>> fleet = ff.init()
        >>> fleet.util.all_reduce(3)
        3
    """

    def __init__(self, config: Config) -> None:
        self.util = FleetUtil(self)
        self._config = config
        self._file_shards = FileShards(config.rank, config.world_size)
        self._owner = Owner()
        self._closed = False
        self._is_alone_by_default = config.world_size == 1 and config.launcher not in (
            SETTINGS,
            GROUP,
        )
        self._grpc: FleetPeers | None = None
        if config.world_size > 1:
            from fleetfeed.client import peers  # A fleet of one never imports gRPC.

            self._grpc = peers.FleetPeers(config, self._file_shards)
            self._exit_hook = ExitHook(self._close)
            set_process_peers(self._grpc)
        draw_as_partners_do(
            config.launcher == GROUP and config.world_size < process_group.world_size()
        )
        source = config.launcher + (f", through {config.rendezvous}" if config.rendezvous else "")
        how = f"(from {source})" + (", encrypted" if self._grpc and self._grpc.is_encrypted else "")
        _log.info("joined as rank %d of %d %s", config.rank, config.world_size, how)

    def worker_index(self) -> int:
        """Returns this trainer's rank.

        Examples:
            >>> fleet.worker_index()
            0
        """
        self._require_whole()
        return self._config.rank

    def worker_num(self) -> int:
        """Returns the number of trainers.

        Examples:
            >>> fleet.worker_num()
            1
        """
        self._require_whole()
        return self._config.world_size

    def is_first_worker(self) -> bool:
        """Returns whether this trainer is rank 0.

        Examples:
            >>> fleet.is_first_worker()
            True
        """
        return self.worker_index() == 0

    def barrier_worker(self) -> None:
        """Waits until every trainer has called it.

        Raises:
            FleetError: A trainer failed, left, made another call or did not come in time.

        Examples:
            >>> fleet.barrier_worker()
        """
        self._collective("barrier", Contribution(barrier=Barrier()))

    def close(self) -> None:
        """Leaves the fleet. It is safe to repeat or to omit.

        It waits only for trainers that still fetch this one's rows, in a loader's pass.

        Examples:
            >>> fleet.close()
        """
        self._close(None)

    def __enter__(self) -> "Fleet":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close(error)

    def __repr__(self) -> str:
        return f"Fleet(rank={self._config.rank}, world_size={self._config.world_size})"

    def _collective(self, operation: str, contribution: Contribution) -> SyncResult:
        """A call of one sync."""
        contribution.is_last = True
        if (peers := self._peers()) is ALONE:
            return syncs.complete([contribution])[0]
        with peers.call(operation) as call:
            return call.sync(contribution)

    def _peers(self) -> Peers:
        if self._owner.forked:
            raise FleetError(
                "a forked child cannot use the fleet: make collective calls in the process that "
                "called init(), and only read batches here"
            )
        if self._closed:
            raise FleetError("the fleet is closed")
        self._require_whole()
        return self._grpc or ALONE

    def _require_whole(self) -> None:
        if self._is_alone_by_default and (size := process_group.world_size()) > 1:
            raise ConfigError(
                "this fleet is one process alone, as init() or read() came before torch's process "
                f"group of {size}, so each rank would train on all rows: call it after (with "
                "Lightning, in setup), or pass world_size=1 to init() if that is meant"
            )

    def _close(self, error: BaseException | None) -> None:
        global _open_fleet
        if self._closed or self._owner.forked:
            return
        self._closed, _open_fleet = True, None
        draw_as_partners_do(False)
        if peers := self._grpc:
            self._grpc = None
            set_process_peers(ALONE)
            self._exit_hook.remove()
            peers.close(error or sys.exc_info()[1])  # The latter when called in a `finally`.


class FleetUtil:
    """The methods of `fleet.util`."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def barrier(self) -> None:
        """Paddle's other name for `Fleet.barrier_worker`."""
        self._fleet.barrier_worker()

    def all_reduce(self, x: Any, mode: str = "sum") -> Any:
        """Combines a number, or each element of an array, over all trainers.

        Values are combined in rank order, so a float sum is the same in every run. Types are
        promoted as in numpy. Integer sums use 64 bits.

        Args:
            x: A number, or an array or list that has the same shape on every rank.
            mode: "sum", "min" or "max".

        Returns:
            A number for a number, and otherwise an array. Every rank gets the same.

        Raises:
            ConfigError: `x` is not numeric or is over 64 MiB, or `mode` is unknown.
            FleetError: A trainer failed, the shapes or modes differ, or an integer sum overflows.

        Examples:
            >>> fleet.util.all_reduce([2, 5], "max")
            array([2, 5])
        """
        with self._fleet._peers().refusing_on_error("all_reduce"):
            checks.choice("mode", mode, syncs.REDUCTIONS)
            array = values.encode_array(x)
        own = Contribution(terms=Terms(mode=mode, shape=str(tuple(array.shape))), reduce=array)
        result = values.decode_array(self._fleet._collective("all_reduce", own).reduced)
        if isinstance(x, np.generic):
            return result[()]
        return result.item() if isinstance(x, (int, float)) else result

    def all_gather(self, x: Any) -> list[Any]:
        """Collects a value from every trainer.

        Args:
            x: None, a bool, int, float, string or bytes, a numeric numpy array or scalar, or a
                list, tuple or dict of those.

        Returns:
            Every trainer's `x`, in order of rank.

        Raises:
            ConfigError: `x` has another type, or is over 64 MiB.
            FleetError: A trainer failed, or the values together are over 64 MiB.

        Examples:
            >>> fleet.util.all_gather({"loss": 0.5})
            [{'loss': 0.5}]
        """
        with self._fleet._peers().refusing_on_error("all_gather"):
            value = values.encode(x)
            values.require_within_limit("the value", value.ByteSize())
        gathered = self._fleet._collective("all_gather", Contribution(gather=value)).gathered
        return [values.decode(item) for item in gathered.items]

    def get_file_shard(self, files: Iterable[T]) -> list[T]:
        """Divides a list of files among the trainers by count. It is not a collective call.

        Args:
            files: The same list, in the same order, on every rank. The next collective call on a
                dataset of the result checks that.

        Returns:
            This trainer's consecutive part of the list. Lower ranks get the spare files.

        Raises:
            ConfigError: `files` is not a list.

        Examples:
            >>> ds.set_filelist(fleet.util.get_file_shard(["part-0", "part-1"]))
        """
        every: list[Any] = checks.sequence("files", files)
        self._fleet._require_whole()
        return self._fleet._file_shards.take(every)
