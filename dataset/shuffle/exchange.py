"""All that a dataset needs from other trainers. `alone.py` and `fleetfeed.client` implement it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from operator import add
from typing import NamedTuple, TypeVar

from fleetfeed import _native
from fleetfeed.common.background import Background
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.plan import Tallies
from fleetfeed.proto.coordinator_pb2 import Contribution, Ending, SyncResult
from fleetfeed.proto.terms_pb2 import Terms

T = TypeVar("T")
SHUFFLE, PREPARE = "global_shuffle", "prepare_shuffle"


class SendPace(NamedTuple):
    peers_at_once: int = 12  # To fetch from.
    rows_per_message: int = sys.maxsize
    pause_seconds: float = 0  # After each message.


class Traffic(NamedTuple):
    """What a rank sent to the others."""

    bytes_sent: int = 0
    messages_sent: int = 0
    bytes_shared: int = 0

    def plus(self, other: "Traffic") -> "Traffic":
        return Traffic(*map(add, self, other))


class Received(NamedTuple):
    """A rank's rows after a transfer, and what it sent meanwhile."""

    store: _native.Store
    traffic: Traffic = Traffic()


class WindowSource(ABC):
    """All ranks' rows, which they serve until each has released its source. Any thread may call."""

    pulse_seconds: float  # A reader that is moving fetches this often, to show that it is.
    is_read_through = False  # This rank's reader has been given its last batch.

    @abstractmethod
    def fetch(self, places: range) -> _native.Store:
        """These places of this rank's new shard, in order. They end where their window does."""

    @abstractmethod
    def require_unbroken(self) -> None:
        """Raises if the call has failed on some rank."""

    @abstractmethod
    def release(self) -> None:
        """This rank will fetch no more. It does not wait, and only the first call counts."""


class Exchange(ABC):
    """One rank's end of one collective call, such as an attempt at a shuffle."""

    rank: int
    world_size: int
    name: str  # The same on every rank, and for no other call.
    phase = ""  # How far a shuffle has come, for messages.

    @abstractmethod
    def sync(self, contribution: Contribution) -> SyncResult:
        """Waits until every rank has contributed to this sync. Raises if the call has failed."""

    @abstractmethod
    def transfer(self, dispatch: Dispatch, incoming: Tallies, pace: SendPace) -> Received:
        """Sends other ranks their rows, and takes this rank's from them. Each round has one.

        In a fleet, the result knows its final numbers, and a whole shard is in order. Alone, it is
        the dispatch's own store.
        """

    @abstractmethod
    def abort(self, error: BaseException) -> Ending | None:
        """Fails the call for all unless it has ended. Returns how it ended, if rank 0 tells."""

    def serve(self, dispatch: Dispatch, pace: SendPace) -> WindowSource:
        """In place of a transfer, after a sync that `lasts`. Only ranks on several hosts do it."""
        raise NotImplementedError

    def neighbours(self) -> list[int]:
        """The other ranks that this one can share memory with."""
        return []

    def require_coordinator(self) -> None:  # noqa: B027
        """Raises if rank 0 is known to be gone."""


class Peers(ABC):
    """A fleet, as a dataset sees it. Every rank makes the same calls in the same order."""

    rank: int
    world_size: int

    @property
    def trainers_on_host(self) -> int:
        """This one, and those that are known to draw on the same memory."""
        return 1

    @abstractmethod
    def call(self, operation: str) -> AbstractContextManager[Exchange]:
        """Begins a collective call. An error inside the block fails it on every rank."""

    @abstractmethod
    def prepare(self, work: Callable[[Exchange], T]) -> Background[T]:
        """Makes a call in the background. Those have an order of their own, apart from the rest."""

    def refuse(self, operation: str, error: BaseException) -> None:  # noqa: B027
        """Stands in for a call that this rank cannot make, which then fails on the peers."""

    def note_load(self, failure: str) -> None:  # noqa: B027
        """Keeps why the latest load failed, if it did, to tell the peers should this rank leave."""

    def describe_file_list(self, paths: Sequence[str]) -> str:
        """If `get_file_shard` gave this rank these paths, describes the list that it divided."""
        return ""

    def total(self, operation: str, count: int, terms: Terms) -> int:
        """The sum of all ranks' counts."""
        with self.call(operation) as call:
            return call.sync(Contribution(terms=terms, size=count, is_last=True)).sizes.total

    @contextmanager
    def refusing_on_error(self, operation: str) -> Iterator[None]:
        """Surrounds the checks before a collective call.

        If this rank skipped the call in silence, the peers would take its next call for this one.
        """
        try:
            yield
        except BaseException as error:
            self.refuse(operation, error)
            raise
