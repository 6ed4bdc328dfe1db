"""A collective call that also moves rows: through memory within a host, and by gRPC beyond."""

from fleetfeed import _native
from fleetfeed.client.control.call import Call
from fleetfeed.client.exchange.handover import Handover, explaining_refusals
from fleetfeed.client.exchange.serving import Serving
from fleetfeed.client.exchange.transfer import Transfer
from fleetfeed.common import metrics
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.exchange import Exchange, Received, SendPace, Traffic
from fleetfeed.dataset.shuffle.plan import Tallies
from fleetfeed.dataset.store import sharing
from fleetfeed.server.data.supply import Parcel, Supply
from fleetfeed.server.wire.lanes import Attempt


class FleetExchange(Call, Exchange):
    _rounds = 0
    serving: Serving | None = None

    def neighbours(self) -> list[int]:
        with explaining_refusals(self.rank):
            return self.node.neighbourhood.ranks

    def transfer(self, dispatch: Dispatch, incoming: Tallies, pace: SendPace) -> Received:
        inbox: _native.Inbox | _native.SharedInbox
        attempt, self._rounds = Attempt(self.number, self._rounds), self._rounds + 1
        if dispatch.maps_rows:
            inbox, traffic = self._map_rows(attempt, dispatch, incoming, pace), Traffic()
        else:
            inbox, traffic = self._copy_rows(attempt, dispatch, incoming, pace)
        self.phase = "verify"
        shared = [size for rank in dispatch.neighbours if (size := dispatch.outgoing[rank][1])]
        metrics.add(sent_bytes=sum(shared))
        traffic = traffic.plus(Traffic(sum(shared), len(shared), bytes_shared=sum(shared)))
        return Received(inbox.finish(), traffic)

    def serve(self, dispatch: Dispatch, pace: SendPace) -> Serving:
        self.serving = Serving(self, dispatch, pace)
        return self.serving

    def end_transfer(self) -> None:
        """Only after the call's last sync: until then a peer may still need a chunk or a file."""
        if not self.serving:
            self.offer(Attempt(self.number).after_last_round, None)
            self.stop_watching()

    def _map_rows(
        self, attempt: Attempt, dispatch: Dispatch, incoming: Tallies, pace: SendPace
    ) -> _native.SharedInbox:
        """On one host, every rank maps all rows and builds only an index."""
        handover = Handover(self, attempt)
        total = sum(size for _, size in incoming)
        with explaining_refusals(self.rank), progress_bar("shuffle", total) as show:
            sharing.seal(dispatch.store)
            own = Parcel(_native.share_rows(dispatch.outbox), len(dispatch.store))
            parcels = dict.fromkeys(dispatch.neighbours, own)
            self.offer(attempt, Supply(dispatch.outbox, pace, parcels))
            inbox, done = dispatch.shared_inbox(incoming), 0
            for sender, (_, size) in enumerate(incoming):
                if sender == self.rank:
                    inbox.add(sender, own.files)
                else:
                    handover.collect([sender], lambda rank, parcel: inbox.add(rank, parcel.files))
                    metrics.add(received_bytes=size)
                show(done := done + size)
        return inbox

    def _copy_rows(
        self, attempt: Attempt, dispatch: Dispatch, incoming: Tallies, pace: SendPace
    ) -> tuple[_native.Inbox, Traffic]:
        """Each neighbour gets a file. The traffic is that by gRPC."""
        outbox, outgoing, inbox = dispatch.outbox, dispatch.outgoing, dispatch.inbox(incoming)
        with explaining_refusals(self.rank):
            parcels = {
                rank: Parcel([_native.pack_into_file(_native.Packer(outbox, rank, 0))], rows)
                for rank in dispatch.neighbours
                if (rows := outgoing[rank][0])
            }
        self.offer(attempt, supply := Supply(outbox, pace, parcels))
        elsewhere = set(range(self.world_size)) - {self.rank, *dispatch.neighbours}
        owed = {rank: outgoing[rank][1] for rank in elsewhere}
        senders = [rank for rank, (rows, _) in enumerate(incoming) if rows]
        transfer = Transfer(self, attempt, dispatch, supply, senders, owed)
        total = sum(owed[rank] + incoming[rank][1] for rank in elsewhere)
        with progress_bar("shuffle", total) as show:
            transfer.fill(inbox, pace.peers_at_once, show)
        return inbox, Traffic(sum(owed.values()), supply.messages_sent)
