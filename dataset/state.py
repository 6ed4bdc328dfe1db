"""The state of an in-memory dataset, and the only ways in which it changes."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from operator import attrgetter, is_not
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.common.background import Background
from fleetfeed.common.messages import describe
from fleetfeed.dataset.batching.cursor import Cursor
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.batching.shard_pass import Census, Editor
from fleetfeed.dataset.batching.workers import WorkerCounters
from fleetfeed.dataset.features.key_ranges import KeyRanges
from fleetfeed.dataset.fleets import process_peers
from fleetfeed.dataset.loading.bad_lines import SkippedLines
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.dealing import Deal
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.shuffle.protocol import Outcomes, Staged
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.copying import Copier
from fleetfeed.dataset.store.file_order import listed_early
from fleetfeed.dataset.store.load import Load
from fleetfeed.dataset.store.piles import working_bytes
from fleetfeed.dataset.store.shard import FileOrigin, FleetOrigin, LoadedShard, Shard, ShuffledShard
from fleetfeed.errors import ConfigError, ShuffleInDoubt
from fleetfeed.proto.terms_pb2 import Terms


class Status(Enum):
    SETTLED = auto()  # The shard may be read, shuffled and counted with the other trainers'.
    LOAD_FAILED = auto()  # The shard is old, and must not mix with the other trainers' new ones.
    VOTING = auto()  # A shuffle awaits its decision. Other threads still read the old shard.
    IN_DOUBT = auto()  # The decision never came. Only a load or a release ends this.


class Preparation(NamedTuple):
    """A shuffle that is staged in the background, and what was asked of it."""

    work: Background[Staged]
    seed: int | None
    epoch: int
    routing: Routing
    peers: Peers
    memory: int  # About what the new shard adds to the old.


class Loan(NamedTuple):
    """What a loader's latest pass found, if it left the rows where they are."""

    deal: Deal
    settings: Settings
    left_out: int


class NextShuffle(NamedTuple):
    """The seed and the epoch of a shuffle that is given none. They outlive the rows."""

    seed: int | None = None
    epoch: int = 0
    may_be_behind: bool = False  # This rank was in doubt, and the others may have moved on.


@dataclass(frozen=True)
class Snapshot:
    """All that is true of a dataset at one moment."""

    status: Status = Status.SETTLED
    shard: Shard | None = None
    cursor: Cursor = field(default_factory=lambda: Cursor(Position()))
    is_lent: bool = False  # A loader reads this order, and keeps the position in it.
    loan: Loan | None = None
    pending: Load | Preparation | None = None
    loaded_state: Position | None = None  # From load_state_dict, for the next shuffle.
    next_shuffle: NextShuffle = field(default_factory=NextShuffle)
    editor: Editor | None = None
    key_ranges: KeyRanges = field(default_factory=dict)
    skipped: SkippedLines = field(default_factory=SkippedLines)  # By the last successful load.
    load_failure: str = ""

    @property
    def start(self) -> Position:
        """Of the dataset's next pass. A resume holds until a pass has given all that is left.

        Workers cannot end it: they run ahead, and do not know what the trainer has taken.
        """
        start = self.cursor.start
        return start.at_start_of(start.epoch) if self.cursor.is_spent else start

    @property
    def is_shuffled(self) -> bool:
        return isinstance(self.shard, ShuffledShard) or self.loan is not None

    def usable(self, peers: Peers | None = None) -> "Snapshot":
        """Raises unless the shard may be read or, with `peers`, used together with theirs."""
        if self.status is Status.IN_DOUBT:
            raise ShuffleInDoubt(
                "the last global_shuffle ended in doubt, so this trainer's rows may be stale; "
                "every trainer must call load_into_memory() again"
            )
        if self.status is Status.LOAD_FAILED and peers and peers.world_size > 1:
            raise ConfigError(
                "collective calls on this dataset need a successful load_into_memory(), and the "
                f"last one failed with {self.load_failure}"
            )
        return self

    def loaded_shard(self, settings: Settings, has_files: bool) -> Shard:
        """A dataset without files is empty, and needs no load."""
        if self.shard is None and has_files:
            call = "wait_preload_done" if isinstance(self.pending, Load) else "load_into_memory"
            raise ConfigError(f"the dataset's files are not loaded: call {call}() first")
        return self.shard or LoadedShard.empty(settings)


class DatasetState:
    """Each change replaces the whole snapshot in one assignment, under the lock.

    So a reader needs no lock, and neither Ctrl-C nor a fork can meet a change half made.
    """

    _created = 0

    def __init__(self, workers: WorkerCounters) -> None:
        DatasetState._created += 1
        self._number, self._workers = DatasetState._created, workers
        self._lock = threading.Lock()
        self._operation = ""  # The one that holds the lock.
        self.now = Snapshot()
        # What loaders have found out or made, for as long as the shard lives.
        self.sizes_by_shard: WeakKeyDictionary[Shard, list[int]] = WeakKeyDictionary()
        self.evened_shards: WeakKeyDictionary[Shard, tuple[Census, Shard]] = WeakKeyDictionary()
        metrics.watch(self)

    @property
    def memory(self) -> int:
        """That of the rows, and of what loaders and a prepared shuffle keep beside them."""
        if (shard := (now := self.now).shard) is None:
            return 0
        evened = map(self.evened_shards.get, filter(None, (shard, shard.known_members)))
        copies = [copy.rows.memory for _, copy in filter(None, evened)]
        prepared = now.pending.memory if isinstance(now.pending, Preparation) else 0
        return shard.memory + sum(copies) + prepared + self.outbox_memory

    @property
    def outbox_memory(self) -> int:
        dispatch = loan.deal.dispatch if (loan := self.now.loan) else None
        return len(dispatch.store) * _native.INDEX_BYTES_PER_ROW if dispatch else 0

    def budget(self, settings: Settings) -> Budget:
        return Budget.of(settings, self.memory, process_peers().trainers_on_host)

    def identity(self, shard: Shard | None) -> Terms:
        """Tells this dataset and its rows from others. terms.proto explains each term."""
        origin = shard.origin if shard else None
        terms = Terms(dataset={self._created: self._number}, data="not yet shuffled")
        if isinstance(origin, FleetOrigin):
            terms.data = f"shuffled in {origin.shuffle}"
        elif origin:
            terms.shared_files = origin.shared_files or "none"
        return terms

    @contextmanager
    def changing(self, operation: str, during_load: bool = False) -> Iterator[None]:
        """Holds the lock, which every method below needs. A second change is refused."""
        if self._lock.locked():
            raise ConfigError(
                f"{operation} cannot start while this dataset is in {self._operation}"
            )
        with self._lock:
            self._operation = operation
            if isinstance(self.now.pending, Load) and not during_load:
                raise ConfigError(f"{operation} cannot start before wait_preload_done()")
            try:
                yield
            finally:
                if self.now.status is Status.VOTING:
                    self.update(status=Status.IN_DOUBT)

    def update(self, **changes: Any) -> None:
        self._become(replace(self.now, **changes))

    def _become(self, new: Snapshot) -> None:
        """Work in the background that the new snapshot lacks is cancelled."""
        old = self.now
        read_by_workers = attrgetter("shard", "cursor", "loaded_state", "editor")
        if any(map(is_not, read_by_workers(old), read_by_workers(new))):
            self._workers.note_change()
        self.now = new if new.shard is old.shard else replace(new, loan=None)
        if old.pending is not new.pending:
            if isinstance(old.pending, Load):
                old.pending.stop()
            elif old.pending:
                old.pending.work.cancel()

    def lend_to_loader(self) -> None:
        with self.changing("a loader's pass", during_load=True):
            self.update(is_lent=True, loan=None)

    def free_outbox(self) -> None:
        """That of a loader's latest pass, so that a shuffle can have its memory."""
        if loan := self.now.loan:
            loan.deal.dispatch = None

    def make_room_to_gather(self, settings: Settings) -> None:
        """Spills rows that would be grouped or merged on disk, to leave large groups the memory."""
        shard, space = self.now.shard, self.budget(settings).space
        if not (shard and space) or (rows := shard.rows).store is None:
            return
        is_gathered_on_disk = working_bytes(len(rows), rows.memory) > space.room
        if is_gathered_on_disk and space.room_to_gather < space.limit:
            spilled = Copier(rows.schema, space, rows.bytes).copy(rows.slices(space.pile_bytes))
            self.update(shard=replace(shard, rows=spilled))

    def discard_preparation(self) -> None:
        if isinstance(self.now.pending, Preparation):
            self.update(pending=None)

    def finish_load(self, load: Load, shuffle_seed: int | None) -> None:
        """Puts the load's rows to use, or keeps the old ones and raises its error."""
        try:
            self.update(pending=load)
            rows, sources = load.finish()
            origin = FileOrigin(
                load.settings,
                sources,
                load.inputs.shared_files,
                load.findings.id_base,
                load.inputs.listed,
                load.folder,
                listed_early(load.folder, (file.key for file in load.inputs.files)),
            )
            shard = LoadedShard(rows, origin)
            if shuffle_seed is not None:
                shard = shard.shuffled_locally(shuffle_seed, load.budget.holding(rows.memory))
            self._become(replace(self._afresh(), shard=shard, skipped=load.skipped))
        except BaseException as error:
            status = Status.IN_DOUBT if self.now.status is Status.IN_DOUBT else Status.LOAD_FAILED
            self.update(status=status, pending=None, load_failure=describe(error))
            raise

    def release(self) -> None:
        self._become(replace(self._afresh(), loaded_state=None))

    def outcomes_for(self, shard: ShuffledShard) -> Outcomes:
        """Builds the snapshot for each outcome before the vote, so that committing cannot fail."""
        old, layout = self.now, shard.layout
        start = (old.loaded_state or Position(layout.seed, layout.epoch))._replace(shuffle=True)
        following = NextShuffle(layout.seed, layout.epoch + 1)
        new = replace(old, shard=shard, cursor=Cursor(start), is_lent=False, next_shuffle=following)
        return Outcomes(
            undecided=partial(self._become, replace(old, status=Status.VOTING)),
            aborted=partial(self._become, old),
            committed=partial(self._become, replace(new, pending=None, loaded_state=None)),
        )

    def _afresh(self) -> Snapshot:
        """A snapshot without rows, which keeps only what outlives them."""
        old = self.now
        is_behind = old.next_shuffle.may_be_behind or old.status is Status.IN_DOUBT
        next_shuffle = old.next_shuffle._replace(may_be_behind=is_behind)
        return Snapshot(
            loaded_state=old.loaded_state, next_shuffle=next_shuffle, skipped=old.skipped
        )
