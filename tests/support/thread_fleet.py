"""A fleet of threads: the shuffle's protocol in one process, with no socket."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

from cluster import DEADLINE, outcome_of
from samples import packed_rows

from fleetfeed.common.background import Background
from fleetfeed.dataset.shuffle.exchange import Exchange, Peers, Received
from fleetfeed.errors import FleetError
from fleetfeed.proto.common_pb2 import Fault
from fleetfeed.proto.coordinator_pb2 import Ending
from fleetfeed.server.control import syncs


class SharedCall:
    """What the ranks share of one collective call. Like a real one, it ends exactly once."""

    def __init__(self):
        self.offers, self.ending = defaultdict(dict), None
        self.changed = threading.Condition()

    def meet(self, index, rank, world_size, offer, is_last):
        """Every rank's offer, once all have come."""
        with self.changed:
            offers = self.offers[index]
            if self.ending is None:
                offers[rank] = offer
            if is_last and len(offers) == world_size:
                self.end(None)
            self.changed.notify_all()
            assert self.changed.wait_for(lambda: len(offers) == world_size or self.ending, DEADLINE)
            if len(offers) < world_size:
                raise FleetError(self.ending.fault.message)
            return [offers[each] for each in range(world_size)]

    def end(self, fault):
        with self.changed:
            self.ending = self.ending or Ending(fault=fault)
            self.changed.notify_all()
            return self.ending


class ThreadExchange(Exchange):
    def __init__(self, fleet, name):
        self.rank, self.world_size, self.name = fleet.rank, fleet.world_size, name
        self._fleet, self._meetings = fleet, count()
        self._call = fleet.calls.setdefault(name, SharedCall())

    def sync(self, contribution):
        contribution.terms.ClearField("dataset")  # The threads' datasets are numbered together.
        kind = contribution.WhichOneof("sync")
        self._fleet.reach(f"before {kind}")
        results = syncs.complete(self._meet(contribution, contribution.is_last))
        self._fleet.reach(f"after {kind}")
        return results[self.rank]

    def transfer(self, dispatch, incoming, pace):
        self._fleet.reach("transfer")
        inbox = dispatch.inbox(incoming)
        for sender, outbox in enumerate(self._meet(dispatch.outbox)):
            for rows in packed_rows(outbox, self.rank, pace.rows_per_message):
                inbox.accept(sender, inbox.received(sender), self._fleet.tamper(rows))
        return Received(inbox.finish())

    def abort(self, error):
        return None if self._fleet.is_cut_off else self._call.end(Fault(message=str(error)))

    def _meet(self, offer, is_last=False):
        return self._call.meet(next(self._meetings), self.rank, self.world_size, offer, is_last)


class ThreadFleet(Peers):
    """One rank's fleet. A test may set `faults`, `is_cut_off` and `tamper`."""

    def __init__(self, rank, world_size, calls):
        self.rank, self.world_size, self.calls = rank, world_size, calls
        self.faults, self.is_cut_off, self.tamper = {}, False, bytes
        self._numbers = count()

    def reach(self, point):
        if error := self.faults.pop(point, None):
            raise error

    @contextmanager
    def call(self, operation):
        with self._failing_for_all(f"{operation} {next(self._numbers)}") as exchange:
            yield exchange

    def prepare(self, work):
        name = f"preparation {next(self._numbers)}"

        def run():
            with self._failing_for_all(name) as exchange:
                return work(exchange)

        return Background(name, run)

    @contextmanager
    def _failing_for_all(self, name):
        exchange = ThreadExchange(self, name)
        try:
            yield exchange
        except BaseException as error:
            exchange.abort(error)
            raise

    def _peers(self):
        return self


def thread_fleets(world_size):
    calls = {}
    return [ThreadFleet(rank, world_size, calls) for rank in range(world_size)]


def on_every_rank(action, *arguments_by_rank):
    with ThreadPoolExecutor(len(arguments_by_rank[0])) as pool:
        return list(pool.map(lambda *own: outcome_of(lambda: action(*own)), *arguments_by_rank))
