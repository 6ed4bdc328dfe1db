"""The state of an in-memory dataset, and the only ways in which it changes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fleetfeed.common import metrics
from fleetfeed.common.background import Preparation
from fleetfeed.dataset.batching.cursor import Tracker
from fleetfeed.dataset.batching.passes import ShuffledSlots
from fleetfeed.dataset.batching.resume import Bookmark
from fleetfeed.dataset.batching.workers import Board
from fleetfeed.dataset.loading.bad_lines import SkippedLines
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.load import Load, empty_share
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.peers import Terms
from fleetfeed.dataset.store.shard import Share
from fleetfeed.errors import ConfigError, ShuffleInDoubt, describe


class Prepared(NamedTuple):
    """A staged shuffle, and what it was asked for."""

    preparation: Preparation
    seed: int | None
    epoch: int
    kind: tuple[object, ...]


class Holding:
    """One share at a time, swapped whole: a reader keeps the share that it began with."""

    _created = 0

    def __init__(self, board: Board) -> None:
        Holding._created += 1
        self._ordinal = Holding._created
        self._board = board
        self.tracker = Tracker(board)
        self.prepared: Prepared | None = None
        self.share: Share | None = None
        self.shuffled_slots: ShuffledSlots | None = None
        # A load that has begun, or the error that kept it from beginning.
        self.loading: Load | Exception | None = None
        self.load_failure: str | None = None
        self.skipped = SkippedLines()
        # Of the last committed global shuffle. They outlive the data.
        self.seed: int | None = None
        self.next_epoch = 0
        self.missed_a_decision = False  # Then those two may be behind the other trainers'.
        self._in_doubt = False
        self._lock = threading.Lock()
        self._change: str | None = None
        metrics.watch(self)

    @property
    def memory(self) -> int:
        return share.store.memory if (share := self.share) else 0

    @contextmanager
    def changing(self, operation: str, during_load: bool = False) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            raise ConfigError(f"{operation} cannot start while this dataset is in {self._change}")
        before = self._readers_view()
        try:
            if self.loading and not during_load:
                raise ConfigError(f"{operation} cannot start before wait_preload_done()")
            self._change = operation
            yield
        finally:
            self._change = None
            if self._readers_view() != before:
                self._board.note_change()
            self._lock.release()

    def readable(self) -> Share | None:
        """The share, for a reader. During a vote that is still the old one."""
        return self.share if self._change == "global_shuffle" else self.certain()

    def certain(self) -> Share | None:
        if self._in_doubt:
            raise ShuffleInDoubt(
                "the last global_shuffle ended in doubt, so this trainer's rows may be stale; "
                "every trainer must call load_into_memory() again"
            )
        return self.share

    def for_peers(self) -> Share | None:
        """After a failed load the peers have new data and this trainer old, which must not mix."""
        if self.load_failure:
            raise ConfigError(
                "collective calls on this dataset need a successful load_into_memory(), and the "
                f"last one failed with {self.load_failure}"
            )
        return self.certain()

    def or_empty(self, share: Share | None, settings: Settings, has_files: bool) -> Share:
        if share is None and has_files:
            call = "wait_preload_done" if self.loading else "load_into_memory"
            raise ConfigError(f"the dataset's files are not loaded: call {call}() first")
        return share or empty_share(settings)

    def identity(self, share: Share) -> Terms:
        # Ranks that made different numbers of datasets do not state the same term, so one rank's
        # extra dataset for evaluation is no mismatch.
        return {
            f"the dataset (of {self._created} created)": f"number {self._ordinal}",
            "the data": share.generation or "not yet shuffled",
            **({"the files shared out": share.shared_out} if share.shared_out else {}),
        }

    def begin_load(self, listing: Listing, settings: Settings) -> None:
        try:
            self.loading = Load(listing, settings, self.memory)
            self.loading.start()
        except Exception as error:
            self._stop_load()
            self.loading = error
        except BaseException as error:
            self._stop_load()
            self.load_failure = describe(error)
            raise

    def finish_load(self, shuffle_seed: int | None) -> None:
        try:
            if not isinstance(self.loading, Load):
                raise self.loading or ConfigError("no load has begun")
            share = self.loading.finish()
            self._replace(share if shuffle_seed is None else share.shuffled_locally(shuffle_seed))
            self.skipped = self.loading.skipped
        except BaseException as error:
            self.load_failure = describe(error)
            raise
        finally:
            self.loading = None

    def release(self) -> None:
        self._stop_load()
        self._replace(None)
        self.tracker.loaded_state = None

    def rewrite(self, share: Share | None) -> None:
        """Takes other rows, to which nothing that was prepared or read so far applies."""
        self.drop_prepared()
        self.share = share
        self.tracker.begin_round()

    def drop_prepared(self) -> None:
        if self.prepared:
            self.prepared.preparation.cancel()
        self.prepared = None

    def doubt(self) -> None:
        self._in_doubt = True

    def abort(self) -> None:
        self._in_doubt = False

    def commit(self, share: Share, resumed: Bookmark | None) -> None:
        self.share = share
        if share.deal:
            self.seed, self.next_epoch = share.deal.seed, share.deal.epoch + 1
        self.tracker.loaded_state = None
        self.tracker.begin_round(resumed)
        self._in_doubt = self.missed_a_decision = False

    def _readers_view(self) -> tuple[object, ...]:
        """Without the share itself, which must be free to go."""
        return self.tracker.round, id(self.share), self.shuffled_slots, self.tracker.loaded_state

    def _stop_load(self) -> None:
        if isinstance(self.loading, Load):
            self.loading.stop()
        self.loading = None

    def _replace(self, share: Share | None) -> None:
        self.missed_a_decision |= self._in_doubt
        self.rewrite(share)
        self.load_failure, self.shuffled_slots, self._in_doubt = None, None, False
