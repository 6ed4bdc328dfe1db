"""A fleet of several trainers behind blocking calls. Importing this imports gRPC."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from fleetfeed.client.bootstrap import open_files
from fleetfeed.client.bootstrap.config import Config
from fleetfeed.client.control import offers
from fleetfeed.client.control.call import Call
from fleetfeed.client.control.loop import BackgroundLoop, is_done, result_of
from fleetfeed.client.control.node import Node
from fleetfeed.client.exchange.fleet_exchange import FleetExchange
from fleetfeed.client.exchange.serving import Serving
from fleetfeed.client.file_shards import FileShards
from fleetfeed.common.background import Background
from fleetfeed.common.messages import describe
from fleetfeed.dataset.shuffle.exchange import PREPARE, SHUFFLE, Exchange, Peers, T
from fleetfeed.errors import FleetError, ShuffleInDoubt
from fleetfeed.proto.common_pb2 import Fault
from fleetfeed.proto.coordinator_pb2 import AbortRequest
from fleetfeed.server.wire.faults import fault
from fleetfeed.server.wire.lanes import background_call

_LINGER_SECONDS = 10.0
_JOIN_LINGER_SECONDS = 3.0
_INTERRUPTED_LINGER_SECONDS = 0.3
_SHUTDOWN_SECONDS = 2.0


class FleetPeers(Peers):
    def __init__(self, config: Config, file_shards: FileShards) -> None:
        open_files.make_room_for(config.world_size)
        self._file_shards = file_shards
        self.rank, self.world_size = config.rank, config.world_size
        self._loop = BackgroundLoop()
        self._calls_made = 0
        self._last_shuffle = self._preparations_since = 0
        self._last_preparation: threading.Event | None = None
        self._call_lock = threading.Lock()
        self._operation = ""
        self._load_failure = ""
        self._call_failure: Fault | None = None
        self._servings: list[Serving] = []
        try:
            self._join(config)
        except FleetError as error:
            raise FleetError(f"init failed: {error}", ranks=error.ranks) from None

    @property
    def trainers_on_host(self) -> int:
        with suppress(OSError):
            return 1 + len(self._node.neighbourhood.ranks)
        return self.world_size

    @property
    def is_encrypted(self) -> bool:
        return self._node.access.tls is not None

    @contextmanager
    def call(self, operation: str) -> Iterator[FleetExchange]:
        with self._turn(operation) as call:
            try:
                with _failing_for_all(call):
                    yield call
            except FleetError as error:
                explained = _explain(call, error)
                self._call_failure = fault(str(explained), explained.ranks)
                raise explained from None
            finally:
                if call.serving:
                    self._servings = [*self._open_servings, call.serving]

    def prepare(self, work: Callable[[Exchange], T]) -> Background[T]:
        call, earlier = self._background_call(), self._last_preparation

        def run() -> T:
            if earlier:
                earlier.wait()  # A lane carries one call at a time.
            with _failing_for_all(call):
                return work(call)

        background = Background(call.name, run, lambda: call.withdraw("gave the shuffle up"))
        self._last_preparation = background.done
        return background

    def describe_file_list(self, paths: Sequence[str]) -> str:
        return self._file_shards.describe_list(paths)

    def refuse(self, operation: str, error: BaseException) -> None:
        reason = f"cannot take part: {str(error) or describe(error)}"
        if operation == PREPARE:
            self._background_call().withdraw(reason)
            return
        # While another thread has the turn, the peers are not waiting for this call.
        with suppress(FleetError), self._turn(operation) as call:
            # A late peer may hear that this rank has left before it hears of the refusal.
            self._call_failure = fault(f"{operation}, in which it {reason}", [self.rank])
            call.abort(FleetError(f"rank {self.rank} {reason}", ranks=[self.rank]))

    def note_load(self, failure: str) -> None:
        self._load_failure = failure

    def close(self, error: BaseException | None, linger: float = _LINGER_SECONDS) -> None:
        """Leaves the fleet. `error` is why, if it is not by choice."""
        try:
            if _is_by_choice(error):
                self._finish_serving(self._farewell(error))
        except KeyboardInterrupt as interrupt:
            error = interrupt
            raise
        finally:
            self._leave(error, linger)

    def _leave(self, error: BaseException | None, linger: float) -> None:
        if isinstance(error, KeyboardInterrupt):
            linger = _INTERRUPTED_LINGER_SECONDS
        try:
            is_done(self._loop.submit(self._node.leave(self._farewell(error))), linger)
        finally:
            self._loop.stop(self._node.stop(), _SHUTDOWN_SECONDS)

    @property
    def _open_servings(self) -> list[Serving]:
        return [each for each in self._servings if not each.is_over]

    def _finish_serving(self, farewell: Fault) -> None:
        """Peers that still read a loader's pass need this trainer's rows."""
        if not (servings := self._open_servings):
            return
        # Otherwise a peer could wait for this trainer in another call, and it for that peer.
        envelope = self._node.identity.envelope(0)
        leaving = AbortRequest(envelope=envelope, fault=farewell, is_leaving=True)
        self._loop.submit(self._node.ledger.abort(leaving))
        for serving in servings:
            serving.release()
        Serving.wait_for(servings[::-1])  # The peers most likely read the latest.

    def _join(self, config: Config) -> None:
        offer = None
        if rendezvous := config.rendezvous:
            rendezvous.open(config.rank, config.join_timeout)
            offer = (offers.obtain if config.rank else offers.make)(config, rendezvous)
            config = config.met(offer)
        self._node, joined = Node(config), None
        try:
            port = result_of(self._loop.submit(self._node.listen()))
            joined = self._loop.submit(self._node.join(port))
            if rendezvous and offer and config.rank == 0:
                offer = offer._replace(port=config.announced_port(port))
                with offers.fit_to_publish(offer) as published:
                    rendezvous.publish(published, config.world_size, partial(is_done, joined))
                    result_of(joined)
            result_of(joined)
        except BaseException as error:
            if joined:
                joined.cancel()
            self.close(error, _JOIN_LINGER_SECONDS)
            raise

    def _farewell(self, error: BaseException | None) -> Fault:
        left = f"rank {self.rank} has left the fleet"
        if error is not None:
            # One that only passes on another rank's failure is not the one at fault.
            ranks = error.ranks if isinstance(error, FleetError) else []
            return fault(f"{left} because of {describe(error)}", ranks or [self.rank])
        if self._load_failure:
            return fault(f"{left} after its load failed with {self._load_failure}", [self.rank])
        if failure := self._call_failure:
            return fault(f"{left} after {failure.message}", failure.ranks or [self.rank])
        return fault(f"{left}: it closed it, or its script ended", [self.rank])

    def _background_call(self) -> FleetExchange:
        self._preparations_since += 1
        number = background_call(self._last_shuffle, self._preparations_since)
        return FleetExchange(self._node, self._loop, PREPARE, number)

    @contextmanager
    def _turn(self, operation: str) -> Iterator[FleetExchange]:
        if not self._call_lock.acquire(blocking=False):
            raise FleetError(
                f"{operation} cannot start while another thread is in {self._operation}: a fleet "
                "makes one collective call at a time, in the same order on every rank",
                ranks=[self.rank],
            )
        try:
            self._operation, self._call_failure = operation, None
            self._calls_made += 1
            if operation == SHUFFLE:
                self._last_shuffle, self._preparations_since = self._calls_made, 0
            yield FleetExchange(self._node, self._loop, operation, self._calls_made)
        finally:
            self._call_lock.release()


@contextmanager
def _failing_for_all(call: FleetExchange) -> Iterator[None]:
    try:
        with call.failing_for_all():
            yield
    finally:
        if call.phase:  # Only a shuffle has phases.
            call.end_transfer()


def _is_by_choice(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return not error.code
    return error is None or isinstance(error, (StopIteration, GeneratorExit))


def _explain(call: Call, error: FleetError) -> FleetError:
    cause, ranks = str(error), error.ranks
    if isinstance(error, ShuffleInDoubt):
        return ShuffleInDoubt(
            f"{call.activity} is in doubt: {cause}. Other trainers may have committed it, so this "
            "one's data cannot be used until every trainer has loaded again",
            ranks=ranks,
        )
    outcome = ". It is aborted, and this trainer's data is as it was" if call.phase else ""
    return FleetError(f"{call.activity} failed: {cause}{outcome}", ranks=ranks)
