"""Stops a trainer at named points of a shuffle, and meddles with its traffic.

It wraps the product's internals inside the trainer's process, so the product has no hooks.

  start     before global_shuffle is called
  count     agreed; before the counts are exchanged
  inbox     counted; before rows are offered or fetched
  transfer  after two chunks to each peer, and before any file is handed to a neighbour
  collect   its files are on offer; before it fetches a neighbour's
  vote      verified; before the vote is sent
  reply     (rank 0) decided; before it answers the ranks listed

A trainer marks "<point>-<rank>" there and waits for "go-<point>-<rank>". It also marks, without
waiting, "early-from-<sender>-<rank>", "receiving-from-<sender>-<rank>",
"waiting-for-<sender>-<rank>", "missed-0-<rank>" once it knows that rank 0 is gone and,
on rank 0, "voted-<rank>" once that rank's yes is recorded.
"""

import asyncio

from cluster import await_mark, is_marked, mark, own_rank

from fleetfeed import _native
from fleetfeed.client.bootstrap.endpoint import Endpoint
from fleetfeed.client.control import node, remote_ledger
from fleetfeed.client.exchange import fetcher, fleet_exchange, handover
from fleetfeed.dataset.shuffle import protocol
from fleetfeed.proto.peer_pb2 import Chunk
from fleetfeed.server.control import coordinator, ledger
from fleetfeed.server.data import handover as handover_service
from fleetfeed.server.data import peer, supply
from fleetfeed.server.wire.lanes import Attempt

_originals = []


def hold(point):
    mark(f"{point}-{own_rank()}")
    await_mark(f"go-{point}-{own_rank()}")


async def _hold_on_loop(point):
    mark(f"{point}-{own_rank()}")
    while not is_marked(f"go-{point}-{own_rank()}"):
        await asyncio.sleep(0.005)


def _replace(owner, name, replacement):
    _originals.append((owner, name, getattr(owner, name)))
    setattr(owner, name, replacement)


def undo():
    while _originals:
        setattr(*_originals.pop())


def wrap(owner, name):
    """Replaces owner.name by the decorated function, which gets the original first."""

    def install(wrapper):
        original = getattr(owner, name)
        _replace(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))

    return install


def inject(point=None, unanswered=(), tamper=None, routes=None):
    _mark_votes()
    _mark_arrivals()
    _mark_early_asks()
    _mark_waits_for_files()
    _mark_loss_of_rank_0()
    _route(routes or {})
    blocking = {
        "count": (protocol, "move"),
        "inbox": (fleet_exchange.FleetExchange, "transfer"),
        "collect": (handover.Handover, "_fetch"),
        "vote": (protocol, "_vote"),
    }
    if point in blocking:
        wrap(*blocking[point])(lambda original, *args: (hold(point), original(*args))[1])
    if point == "transfer":
        _hold_files()
    if point == "transfer" or tamper:
        wrap(supply.Supply, "answer")(
            lambda original, self, ask, write: original(
                self, ask, _Meddler(write, point == "transfer", tamper).write
            )
        )
    if unanswered:
        _withhold_decision(unanswered)


def _hold_files():
    @wrap(fleet_exchange.FleetExchange, "offer")
    def offer(original, self, attempt, supply):
        if supply and supply._parcels:  # A neighbour that is itself held may never ask.
            mark(f"transfer-{own_rank()}")
        original(self, attempt, supply)

    @wrap(handover_service.HandoverService, "_parcel_for")
    async def parcel_for(original, self, claim):
        parcel = await original(self, claim)
        await _hold_on_loop("transfer")
        return parcel


def _mark_votes():
    @wrap(ledger.Ledger, "contribute")
    async def contribute(original, self, request):
        if request.HasField("vote"):
            asyncio.get_running_loop().call_soon(mark, f"voted-{request.envelope.sender}")
        return await original(self, request)


def _mark_arrivals():
    @wrap(fetcher.Fetcher, "_accept")
    def accept(original, self, chunk, inbox):
        if self.received == 0:
            mark(f"receiving-from-{self.sender}-{own_rank()}")
        return original(self, chunk, inbox)


def _mark_early_asks():
    @wrap(peer.PeerService, "_answer")
    def answer(original, self, ask, context):
        if not self._supplies.has_reached(Attempt(ask.envelope.call, ask.envelope.round)):
            mark(f"early-from-{ask.envelope.sender}-{own_rank()}")
        return original(self, ask, context)


def _mark_waits_for_files():
    @wrap(handover.Handover, "_go_on_waiting")
    def go_on_waiting(original, self, sender, wait):
        mark(f"waiting-for-{sender}-{own_rank()}")
        original(self, sender, wait)


def _mark_loss_of_rank_0():
    @wrap(remote_ledger.RemoteLedger, "wind_down")
    async def wind_down(original, self, cause):
        await original(self, cause)
        mark(f"missed-0-{own_rank()}")


def _withhold_decision(ranks):
    original = coordinator.CoordinatorService.Contribute

    # Not through `wrap`: gRPC runs a handler on the loop only if it is declared async.
    async def contribute(self, request, context):
        result = await original(self, request, context)
        if request.HasField("vote") and request.envelope.sender in ranks:
            await _hold_on_loop("reply")
        return result

    _replace(coordinator.CoordinatorService, "Contribute", contribute)


def _route(proxies):
    """Sends the connection to each rank listed through a proxy."""

    @wrap(node.Node, "connection")
    def connection(original, self, rank):
        if address := proxies.pop(str(rank), None):
            proxy = Endpoint(*address)
            mark(f"target-{proxy.port}", self._endpoints[rank])
            self._endpoints[rank] = proxy
        return original(self, rank)


class _Meddler:
    def __init__(self, write, holds, tamper):
        self._write, self._holds, self._tamper, self._written = write, holds, tamper, 0

    async def write(self, message):
        self._written += 1
        if self._written == 3 and self._holds:
            await _hold_on_loop("transfer")
        for each in self._tampered(Chunk.FromString(message)):
            await self._write(each.SerializeToString())

    def _tampered(self, chunk):
        if not self._tamper or chunk.heading.ask.envelope.sender != 2:
            return [chunk]
        if self._tamper != "damage always" and (self._written != 2 or is_marked("tampered")):
            return [chunk]
        mark("tampered")
        other = Chunk(heading=chunk.heading, offset=chunk.offset, rows=b"\xff" * len(chunk.rows))
        if self._tamper != "damage always":
            other.checksum = _native.xxh64(other.rows, other.offset)
        return {
            "lose": [],
            "repeat": [chunk, chunk],
            "repeat differently": [chunk, other],
            "forge": [other],
            "damage always": [other],
        }[self._tamper]
