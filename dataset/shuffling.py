"""A global shuffle as a dataset asks for it, and as it runs where there are no peers."""

import time
from dataclasses import replace

from fleetfeed.dataset import _native, checks
from fleetfeed.dataset.holding import Holding
from fleetfeed.dataset.peers import Peers, ShuffleRequest, Terms
from fleetfeed.dataset.report import ShuffleReport
from fleetfeed.dataset.routing import routing_of
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.share import Share, draw_seed, number_sources


def request_for(
    share: Share,
    holding: Holding,
    settings: Settings,
    others: Peers | None,
    identity: Terms,
    *,
    thread_num: int,
    seed: int | None,
    epoch: int | None,
) -> ShuffleRequest:
    streams = settings.thread_num if thread_num == -1 else thread_num
    follows_rank_0 = holding.missed_a_decision and others is not None and others.rank != 0
    unstated = {"seed": follows_rank_0 and seed is None, "epoch": follows_rank_0 and epoch is None}
    seed = checks.optional_uint64("seed", holding.seed if seed is None else seed)
    epoch = holding.next_epoch if epoch is None else epoch
    routing = routing_of(share, settings)
    fields = share.schema.descriptions
    terms = {
        **identity,
        "the routing": f"{routing}, of merged rows" if share.merged else str(routing),
        "the number of fields": str(len(fields)),
        **{f"field {place}": field for place, field in enumerate(fields, 1)},
        "input_type": str(int(share.schema.line_is_batch)),
        "drop_zeros": str(share.schema.drop_zeros),
        "batch_size": str(settings.batch_size),
        "seed": "none" if seed is None else str(seed),
        "epoch": str(epoch),
    }
    return ShuffleRequest(
        share,
        settings,
        routing,
        terms={name: value for name, value in terms.items() if not unstated.get(name)},
        seed=seed,
        epoch=checks.integer("epoch", epoch, 0, checks.MAX_UINT64),
        streams=checks.integer("thread_num", streams, 1),
    )


def shuffle_alone(request: ShuffleRequest) -> tuple[Share, ShuffleReport]:
    started = time.perf_counter()
    old, routing = request.share, request.routing
    seed = draw_seed() if request.seed is None else request.seed
    starts = old.piece_starts(number_sources([old.sources])[0])
    store, dropped = routing.merge(old.store, starts)
    share = replace(old, merged=old.merged or routing.merge_size is not None)
    if old.generation:
        # These rows are numbered among other trainers' too, so their present order stands in.
        order = _native.Permutation(len(store), seed, request.epoch)
        share = replace(share, store=_native.permute(store, order, None))
    else:
        order = _native.Permutation(old.numbers_loaded, seed, request.epoch)
        if routing.key:
            routing.outbox(store, starts, order, 1)  # A bad key fails here as it would in a fleet.
        share = replace(
            share, store=_native.permute(store, order, starts), largest_share=len(store)
        )
    return share, ShuffleReport(
        seed=seed,
        epoch=request.epoch,
        instances=len(store),
        seconds=time.perf_counter() - started,
        dropped=dropped.groups,
        instances_dropped=dropped.instances,
    )
