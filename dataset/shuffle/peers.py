"""The little that a dataset needs from a fleet."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from fleetfeed.common.background import Preparation
from fleetfeed.dataset.batching.resume import SavedState
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.store.shard import Share

# What must be the same on every rank, by name. A term is compared among the ranks that state it.
Terms = Mapping[str, str]
PREPARE = "prepare_shuffle"


class Custody(Protocol):
    """A dataset's part in the commit of a shuffle."""

    def doubt(self) -> None:
        """A yes vote is about to leave. Neither share may be read until the decision is known."""

    def abort(self) -> None:
        """The old share stands."""

    def commit(self, share: Share) -> None:
        """The new share replaces it."""


@dataclass(frozen=True)
class ShuffleRequest:
    share: Share
    settings: Settings
    routing: Routing
    terms: Terms
    seed: int | None
    epoch: int
    streams: int
    resumes: SavedState | None


class Peers(Protocol):
    """The other trainers. Every rank makes the same calls in the same order."""

    @property
    def rank(self) -> int: ...

    @property
    def world_size(self) -> int: ...

    def total(self, operation: str, terms: Terms, count: int) -> int: ...

    def extremes(self, operation: str, terms: Terms, count: int) -> tuple[int, int]:
        """The least and the greatest of all ranks' counts."""

    def prepare(self, request: ShuffleRequest) -> Preparation:
        """Returns at once. These calls have an order of their own, apart from the others'."""

    def shuffle(
        self, request: ShuffleRequest, custody: Custody, prepared: Preparation | None
    ) -> ShuffleReport: ...

    def refuse(self, operation: str, error: Exception) -> None:
        """Stands in for a call that this rank cannot make, which then fails on the peers."""

    def note_load(self, failure: str | None) -> None:
        """Says how the latest load ended, so that peers hear of it should this trainer leave."""


@runtime_checkable
class FleetLike(Protocol):
    def _peers(self) -> Peers | None:
        """None in a fleet of one."""


@contextmanager
def refusing_on_error(others: Peers | None, operation: str) -> Iterator[None]:
    """Surrounds the checks before a collective call.

    A rank that skipped the call in silence would have its next one taken for it.
    """
    try:
        yield
    except Exception as error:
        if others:
            others.refuse(operation, error)
        raise


# The peers of this process's open fleet, if it is larger than one.
current: Peers | None = None
