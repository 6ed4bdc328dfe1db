"""What `global_shuffle`, `prepare_shuffle` or a loader asks of the protocol, given the state."""

import logging
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.common.background import Background
from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.dataset.batching.cursor import Cursor
from fleetfeed.dataset.batching.epochs import LOADER
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.batching.shard_pass import basis_of_data, basis_of_routing
from fleetfeed.dataset.batching.window_pass import WindowPass
from fleetfeed.dataset.setting import Compared
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle import protocol
from fleetfeed.dataset.shuffle.dealing import deal
from fleetfeed.dataset.shuffle.exchange import PREPARE, SHUFFLE, Peers, SendPace
from fleetfeed.dataset.shuffle.protocol import Staged
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.routing import Routing, routing_of
from fleetfeed.dataset.shuffle.terms import combined, row_terms
from fleetfeed.dataset.state import DatasetState, Loan, NextShuffle, Preparation
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.errors import ConfigError
from fleetfeed.proto.terms_pb2 import Terms

_log = logging.getLogger("fleetfeed")


@dataclass(frozen=True)
class ShuffleCall:
    state: DatasetState
    settings: Settings
    has_files: bool
    peers: Peers
    thread_num: int = SendPace().peers_at_once

    def prepare(self, seed: int | None, epoch: int | None) -> None:
        state, peers = self.state, self.peers
        with peers.refusing_on_error(PREPARE), state.changing(PREPARE):
            state.discard_preparation()
            state.free_outbox()
            request = self._request(seed, epoch, state.now.next_shuffle)
            work = peers.prepare(partial(protocol.prepare, request))
            memory = _added_by_shuffle(request, peers)
            preparation = Preparation(
                work, request.seed, request.epoch, request.routing, peers, memory
            )
            state.update(pending=preparation)

    def run(self, seed: int | None, epoch: int | None) -> ShuffleReport:
        with dropping_locals_on_error():
            report = self._run(seed, epoch)
        _log.info("%s", report)
        return report

    def in_windows(self, start: Position, may_stay: bool) -> WindowPass | None:
        """A loader's pass that needs no new shard. None on all ranks, if the shuffle must run."""
        state, peers, settings = self.state, self.peers, self.settings
        with dropping_locals_on_error(), ExitStack() as stack:
            with peers.refusing_on_error(LOADER):
                stack.enter_context(state.changing("a loader's pass", during_load=True))
                request, prepared = self._request_and_preparation(start.seed, start.epoch)
            if prepared or state.now.editor or settings.batching.splits_groups:
                may_stay = False
            with peers.call(LOADER) as exchange:
                earlier = state.now.loan and state.now.loan.deal
                dealt = deal(exchange, request, may_stay, settings.batching.size, earlier)
                if dealt is None:
                    return None
                one_pass = WindowPass(request.shard, settings, start, *dealt)
                loan = Loan(dealt[0], settings, one_pass.left_out)
            following = NextShuffle(start.seed, start.epoch + 1)
            cursor = Cursor(state.now.start)
            state.update(is_lent=True, loan=loan, next_shuffle=following, cursor=cursor)
        return one_pass

    def _run(self, seed: int | None, epoch: int | None) -> ShuffleReport:
        state, started = self.state, time.perf_counter()
        with ExitStack() as stack:
            with self.peers.refusing_on_error(SHUFFLE):
                stack.enter_context(state.changing(SHUFFLE))
                stack.callback(state.discard_preparation)
                state.free_outbox()
                if self._will_gather():
                    state.make_room_to_gather(self.settings)
                request, prepared = self._request_and_preparation(seed, epoch)
            with self.peers.call(SHUFFLE) as exchange:
                report = protocol.shuffle(exchange, request, prepared, state.outcomes_for)
        return replace(report, seconds=time.perf_counter() - started)

    def _will_gather(self) -> bool:
        now, settings = self.state.now, self.settings
        if now.shard is None or now.pending:
            return False
        if settings.grouping:
            return not now.shard.has_groups_for(settings.grouping, self.peers.world_size)
        return settings.merges and now.shard.merge_size is None

    def _request_and_preparation(
        self, seed: int | None, epoch: int | None
    ) -> tuple[Request, Background[Staged] | None]:
        """Uses the prepared shuffle if its seed, epoch, fleet and routing fit, or discards it."""
        pending, defaults = self.state.now.pending, self.state.now.next_shuffle
        if (
            isinstance(pending, Preparation)
            and seed in (None, pending.seed)
            and epoch in (None, pending.epoch)
            and pending.peers is self.peers
        ):
            prepared_for = defaults._replace(seed=pending.seed, epoch=pending.epoch)
            request = self._request(seed, epoch, prepared_for)
            if request.routing == pending.routing:
                # A partial shuffle permutes the present order, which may have changed since.
                is_stale = pending.work.is_lost or request.shard.is_partial(self.peers.world_size)
                return request, None if is_stale else pending.work
        self.state.discard_preparation()
        return self._request(seed, epoch, defaults), None

    def _request(self, seed: int | None, epoch: int | None, defaults: NextShuffle) -> Request:
        now, settings = self.state.now.usable(self.peers), self.settings
        shard = now.loaded_shard(settings, self.has_files)
        if not shard.has_groups_for(settings.grouping, self.peers.world_size):
            shard = shard.ungrouped
        settings.require_batchable(shard.schema)
        routing = routing_of(shard, settings)
        seed, epoch = checks.optional_uint64("seed", seed), checks.optional_uint64("epoch", epoch)
        if saved := now.loaded_state:
            _require_arguments(saved, seed, epoch)
            self._require_resumable(saved, shard, routing)
            seed, epoch = saved.seed, saved.epoch
        # A rank that was in doubt may have other defaults than the rest, so it sends none.
        sends_defaults = not defaults.may_be_behind or self.peers.rank == 0
        sends_seed, sends_epoch = (sends_defaults or each is not None for each in (seed, epoch))
        seed = defaults.seed if seed is None else seed
        epoch = checks.uint64("epoch", defaults.epoch if epoch is None else epoch)
        terms, hints = self._terms(shard, routing)
        terms.loaded_state = saved.summary if saved else "none"
        if sends_seed:
            terms.MergeFrom(Terms(has_seed=seed is not None, seed=seed))
        if sends_epoch:
            terms.epoch = epoch
        threads = settings.thread_num if self.thread_num == -1 else self.thread_num
        streams = checks.integer("thread_num", threads, 1)
        return Request(
            shard=shard,
            routing=routing,
            seed=seed,
            epoch=epoch,
            terms=terms,
            hints=hints,
            # A loader's pass counts the outbox itself.
            budget=self.state.budget(settings).holding(-self.state.outbox_memory),
            pace=pace_of(settings)._replace(peers_at_once=streams),
            may_share_memory=settings.may_share_memory,
            counts_members=settings.batching.counts_members and routing.grouping is not None,
            check_data=partial(_require_data, saved) if saved else None,
        )

    def _require_resumable(self, saved: Position, shard: Shard, routing: Routing) -> None:
        key = routing.key_of(shard)
        saved.require(basis_of_routing(shard, key, self.peers.world_size, self.settings))
        if shard.is_partial(self.peers.world_size):
            raise ConfigError(
                "a state is of all instances, and this trainer holds only its part of a shuffle "
                "across trainers: call global_shuffle(fleet)"
            )

    def _terms(self, shard: Shard, routing: Routing) -> tuple[Terms, Terms]:
        """What must be the same on every rank, and what only should."""
        settings = self.settings
        made = (
            "merged rows"
            if shard.merge_size is not None
            else "formed groups"
            if shard.groups
            else ""
        )
        terms = Terms(
            routing=f"{routing}, of {made}" if made else str(routing),
            settings=settings.terms(Compared.STEPS),
            features=settings.features_digest,
        )
        of_rows, hints = row_terms(shard, self.peers)
        return combined(self.state.identity(shard), terms, of_rows), hints


def pace_of(settings: Settings) -> SendPace:
    pause = settings.fleet_send_sleep_seconds or 0
    return SendPace(rows_per_message=settings.rows_per_message, pause_seconds=pause)


def _added_by_shuffle(request: Request, peers: Peers) -> int:
    """On one host, rows in memory get only a new index."""
    rows, is_one_host = request.shard.rows, peers.trainers_on_host == peers.world_size
    is_shared = peers.world_size == 1 or (is_one_host and request.may_share_memory)
    if is_shared and rows.store is not None and not request.routing.gathers:
        return len(rows) * _native.INDEX_BYTES_PER_ROW
    return rows.memory


def _require_arguments(saved: Position, seed: int | None, epoch: int | None) -> None:
    for name, given, stored in ("seed", seed, saved.seed), ("epoch", epoch, saved.epoch):
        if given is not None and given != stored:
            raise ConfigError(f"{name}={given} contradicts the loaded state's {name} {stored}")


def _require_data(saved: Position, instances: int, checksum: int) -> None:
    saved.require(basis_of_data(instances, checksum))
    saved.require_within(max(saved.step, saved.rows) <= instances)
