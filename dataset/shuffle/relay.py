"""Taking slice after slice of rows to their ranks, as many at once as those have room for."""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat

from fleetfeed import _native
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.exchange import Exchange, SendPace, Traffic
from fleetfeed.dataset.shuffle.plan import Plan, decode_tallies, encode_tallies
from fleetfeed.proto.coordinator_pb2 import Contribution, Round


class Relay:
    def __init__(self, exchange: Exchange, plan: Plan, pace: SendPace) -> None:
        self._exchange, self._plan, self._pace = exchange, plan, pace
        self._no_rows = _native.concatenate(plan.shard.schema.native, [], [])
        self.rows_kept, self.traffic = 0, Traffic()
        self.checksum = 0  # In the end, the sum of those of all ranks' slices.

    def arrivals(
        self, slices: Iterable[tuple[_native.Store, int]], slice_bytes: int
    ) -> Iterator[_native.Store]:
        """Offers each slice with its checksum, and then none, until no rank has any left."""
        plan, own_checksum = self._plan, 0
        for rows, checksum in chain(slices, repeat((self._no_rows, 0))):
            own_checksum = (own_checksum + checksum) % 2**64
            dispatch, is_sent = Dispatch(plan, rows, is_whole=False), False
            while not is_sent:
                offer = Round(
                    outgoing=encode_tallies(dispatch.outgoing),
                    room=2 * slice_bytes,
                    checksum=own_checksum,
                )
                result = self._exchange.sync(Contribution(round=offer)).round
                if result.is_over:
                    self.checksum = result.checksum
                    return
                is_sent = result.may_send
                sent = dispatch if is_sent else Dispatch(plan, self._no_rows, is_whole=False)
                yield self._transfer(sent, result.incoming)

    def _transfer(self, dispatch: Dispatch, tallies: bytes) -> _native.Store:
        incoming = decode_tallies(tallies).tolist()
        arrived, traffic = self._exchange.transfer(dispatch, incoming, self._pace)
        self._exchange.phase = "transfer"
        self.rows_kept += incoming[self._plan.rank][0]
        self.traffic = self.traffic.plus(traffic)
        return arrived
