"""A global shuffle as a dataset asks for it, and as it runs where there are no peers."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.common.background import Preparation, Staged
from fleetfeed.dataset.batching.resume import Bookmark
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle import peers
from fleetfeed.dataset.shuffle.peers import Peers, ShuffleRequest
from fleetfeed.dataset.shuffle.report import ShuffleReport
from fleetfeed.dataset.shuffle.routing import routing_of
from fleetfeed.dataset.state import Holding, Prepared
from fleetfeed.dataset.store.shard import Deal, Share, draw_seed, number_sources


@dataclass
class Shuffle:
    """One call of `global_shuffle` or `prepare_shuffle`. It is also its `Custody`."""

    holding: Holding
    settings: Settings
    has_files: bool
    others: Peers | None
    thread_num: int
    seed: int | None
    epoch: int | None

    def prepare(self) -> None:
        with (
            peers.refusing_on_error(self.others, peers.PREPARE),
            self.holding.changing(peers.PREPARE),
        ):
            self.holding.drop_prepared()
            request = self._request()
        if self.others:
            preparation = self.others.prepare(request)
        else:
            preparation = Preparation(partial(_stage_alone, request))
        self.holding.prepared = Prepared(
            preparation, request.seed, request.epoch, self._kind(request)
        )

    def run(self) -> ShuffleReport:
        started = time.perf_counter()
        with ExitStack() as stack:
            with peers.refusing_on_error(self.others, "global_shuffle"):
                stack.enter_context(self.holding.changing("global_shuffle"))
                stack.callback(self.holding.drop_prepared)
                request, preparation = self._request_and_preparation()
            if self.others:
                report = self.others.shuffle(request, self, preparation)
            else:
                share, report = preparation.result() if preparation else _stage_alone(request)
                self.commit(share)
        return replace(report, seconds=time.perf_counter() - started)

    def doubt(self) -> None:
        self.holding.doubt()

    def abort(self) -> None:
        self.holding.abort()

    def commit(self, share: Share) -> None:
        saved, settings, resumed = self.holding.tracker.loaded_state, self.settings, None
        if saved and share.deal:
            resumed = Bookmark(share.deal, saved.place, settings.batch_size, settings.last_batch)
        self.holding.commit(share, resumed)

    def _request_and_preparation(self) -> tuple[ShuffleRequest, Preparation | None]:
        """A preparation serves a call that asks for nothing else."""
        prepared = self.holding.prepared
        if prepared and self.seed in (None, prepared.seed) and self.epoch in (None, prepared.epoch):
            self.seed, self.epoch = prepared.seed, prepared.epoch
            if self._kind(request := self._request()) == prepared.kind:
                return request, prepared.preparation
        self.holding.drop_prepared()
        return self._request(), None

    def _kind(self, request: ShuffleRequest) -> tuple[object, ...]:
        return request.routing, self.others

    def _request(self) -> ShuffleRequest:
        holding, settings, others = self.holding, self.settings, self.others
        held = holding.for_peers() if others else holding.certain()
        share = holding.or_empty(held, settings, self.has_files)
        share.schema.require_batchable(settings)
        routing = routing_of(share, settings)
        seed = checks.optional_uint64("seed", self.seed)
        epoch = checks.optional_uint64("epoch", self.epoch)
        if saved := holding.tracker.loaded_state:
            saved.require_arguments(seed, epoch)
            saved.require_slots(share.schema.descriptions)
            ranks = others.world_size if others else 1
            saved.require_layout(
                routing.key_of(share), ranks, settings.batch_size, settings.last_batch
            )
            seed, epoch = saved.seed, saved.epoch
        follows_rank_0 = holding.missed_a_decision and others is not None and others.rank != 0
        unstated = {
            "seed": follows_rank_0 and seed is None,
            "epoch": follows_rank_0 and epoch is None,
        }
        seed = holding.seed if seed is None else seed
        epoch = holding.next_epoch if epoch is None else epoch
        fields = share.schema.descriptions
        terms = {
            **holding.identity(share),
            "the routing": f"{routing}, of merged rows" if share.merged else str(routing),
            "the number of fields": str(len(fields)),
            **{f"field {place}": field for place, field in enumerate(fields, 1)},
            "input_type": str(int(share.schema.line_is_batch)),
            "drop_zeros": str(share.schema.drop_zeros),
            "batch_size": str(settings.batch_size),
            "last_batch": settings.last_batch,
            "the loaded state": "position {}, step {}".format(*saved.place) if saved else "none",
            "seed": "none" if seed is None else str(seed),
            "epoch": str(epoch),
        }
        streams = settings.thread_num if self.thread_num == -1 else self.thread_num
        return ShuffleRequest(
            share,
            settings,
            routing,
            terms={name: value for name, value in terms.items() if not unstated.get(name)},
            seed=seed,
            epoch=checks.integer("epoch", epoch, 0, checks.MAX_UINT64),
            streams=checks.integer("thread_num", streams, 1),
            resumes=saved,
        )


def _stage_alone(request: ShuffleRequest) -> Staged:
    old, routing = request.share, request.routing
    seed = draw_seed() if request.seed is None else request.seed
    starts = old.piece_starts(number_sources([old.sources])[0])
    numbers = old.numbers_loaded
    checksum = old.deal.checksum if old.deal else _native.checksum(old.store, starts)
    if request.resumes:
        request.resumes.require_data(numbers, checksum)
    store, dropped = routing.merge(old.store, starts)
    rows = len(store)
    sizes = (rows, rows) if routing.key else None
    deal = Deal(seed, request.epoch, 0, 1, numbers, checksum, routing.key_of(old), sizes)
    if old.generation and old.deal:
        # These rows are numbered among other trainers' too, so their present order stands in.
        store = _native.permute(store, _native.Permutation(rows, seed, request.epoch), None)
        kept = old.deal if routing.merge_size is None else replace(deal, numbers=old.deal.numbers)
        deal = replace(kept, seed=seed, epoch=request.epoch, in_order=False)
    else:
        order = _native.Permutation(numbers, seed, request.epoch)
        if routing.key:
            routing.outbox(store, starts, order, 1)  # A bad key fails here as it would in a fleet.
        store = _native.permute(store, order, starts)
    share = replace(old, store=store, deal=deal, merge_size=routing.merge_size_after(old))
    return share, ShuffleReport(
        seed=seed,
        epoch=request.epoch,
        instances=rows,
        seconds=0,
        dropped=dropped.groups,
        instances_dropped=dropped.instances,
    )
