"""The first sync of a call that numbers all trainers' instances."""

import os

from fleetfeed.common.seeds import draw_seed
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.shuffle.readings import sync_with_readings
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.terms import combined
from fleetfeed.dataset.store.shard import FleetOrigin
from fleetfeed.proto.coordinator_pb2 import Agree, Contribution, Source
from fleetfeed.proto.terms_pb2 import Terms


def agree(exchange: Exchange, request: Request, may_stay: bool = False) -> Plan:
    """Compares the ranks' terms, takes rank 0's seed and epoch, and numbers all instances."""
    old = request.shard
    offer = Agree(
        seed=draw_seed() if request.seed is None else request.seed,
        epoch=request.epoch,
        numbered=old.origin.numbers if isinstance(old.origin, FleetOrigin) else 0,
        sources=[Source(path=s.path, start=s.start, rows=s.rows) for s in old.origin.sources],
        neighbours=exchange.neighbours() if request.may_share_memory else [],
        must_copy=old.rows.store is not None and old.rows.store.is_view,
        folder=os.fsencode(old.origin.folder),
        ignores_spelling=request.ignores_spelling,
        may_stay=may_stay,
        bytes=old.rows.bytes,
    )
    terms = combined(request.terms, Terms(preparation="nothing"))
    own = Contribution(terms=terms, hints=request.hints, agree=offer)
    agreed = sync_with_readings(exchange, own, old.schema)
    return Plan(old, request.routing, agreed.agreement, exchange.rank, exchange.world_size)
