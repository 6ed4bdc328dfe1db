"""A collective call that also moves rows: through memory within a host, and by gRPC beyond."""

from collections.abc import Iterator
from contextlib import contextmanager

from fleetfeed import _native
from fleetfeed.client.control.call import Call
from fleetfeed.client.exchange.handover import Files, Handover
from fleetfeed.client.exchange.sender import Sender
from fleetfeed.client.exchange.transfer import Transfer
from fleetfeed.common import metrics
from fleetfeed.common.messages import describe
from fleetfeed.common.progress import progress_bar
from fleetfeed.dataset.shuffle.dispatch import Dispatch
from fleetfeed.dataset.shuffle.exchange import Exchange, Received, SendPace, Traffic
from fleetfeed.dataset.shuffle.plan import Tallies
from fleetfeed.dataset.store import sharing
from fleetfeed.errors import FleetError
from fleetfeed.server.wire.lanes import Attempt


class FleetExchange(Call, Exchange):
    _rounds = 0

    def neighbours(self) -> list[int]:
        with self._explaining_refusals():
            return self.node.neighbourhood.ranks

    def transfer(self, dispatch: Dispatch, incoming: Tallies, pace: SendPace) -> Received:
        inbox: _native.Inbox | _native.SharedInbox
        senders: list[Sender] = []
        attempt, self._rounds = Attempt(self.number, self._rounds), self._rounds + 1
        if dispatch.maps_rows:
            inbox = self._map_rows(attempt, dispatch, incoming)
        else:
            inbox, senders = self._copy_rows(attempt, dispatch, incoming, pace)
        self.phase = "verify"
        shared = [size for rank in dispatch.neighbours if (size := dispatch.outgoing[rank][1])]
        mapped = sum(incoming[rank][1] for rank in dispatch.neighbours)
        metrics.add(sent_bytes=sum(shared), received_bytes=mapped)
        traffic = Traffic(
            bytes_sent=sum(shared) + sum(sender.bytes_sent for sender in senders),
            messages_sent=len(shared) + sum(sender.messages_sent for sender in senders),
            bytes_shared=sum(shared),
        )
        return Received(inbox.finish(), traffic)

    def end_transfer(self) -> None:
        """Only after the call's last sync: until then a peer may still need a receipt or a file."""
        end = Attempt(self.number).after_last_round
        self.loop.call_soon(self.node.peer.expect, end, None)
        self.loop.call_soon(self.node.handover.offers.advance, end, None)

    def _map_rows(
        self, attempt: Attempt, dispatch: Dispatch, incoming: Tallies
    ) -> _native.SharedInbox:
        """On one host, every rank maps all rows and builds only an index."""
        handover = Handover(self, attempt)
        total = sum(size for _, size in incoming)
        with self._explaining_refusals(), progress_bar("shuffle", total) as show:
            sharing.seal(dispatch.store)
            own_files = _native.share_rows(dispatch.outbox)
            handover.offer(dict.fromkeys(dispatch.neighbours, own_files))
            inbox, done = dispatch.shared_inbox(incoming), 0
            for sender, (_, size) in enumerate(incoming):
                if sender == self.rank:
                    inbox.add(sender, own_files)
                else:
                    handover.collect([sender], inbox.add)
                show(done := done + size)
        return inbox

    def _copy_rows(
        self, attempt: Attempt, dispatch: Dispatch, incoming: Tallies, pace: SendPace
    ) -> tuple[_native.Inbox, list[Sender]]:
        """Neighbours get a file each, which they fetch once gRPC has served the other hosts."""
        handover, inbox = Handover(self, attempt), dispatch.inbox(incoming)

        def adopt(sender: int, files: Files) -> None:
            if len(files) != 1:
                raise _native.InvalidRows(f"{len(files)} files came in place of one")
            inbox.adopt(sender, files[0])

        with self._explaining_refusals():
            recipients = [rank for rank in dispatch.neighbours if dispatch.outgoing[rank][0]]
            handover.offer({r: [_native.pack_into_file(dispatch.outbox, r)] for r in recipients})
        transfer = Transfer(self, attempt, pace, dispatch, inbox, incoming)
        transfer.run()
        with self._explaining_refusals():
            handover.collect([rank for rank in dispatch.neighbours if incoming[rank][0]], adopt)
        return inbox, transfer.senders

    @contextmanager
    def _explaining_refusals(self) -> Iterator[None]:
        try:
            yield
        except (OSError, MemoryError) as error:
            raise FleetError(
                f"the system refused rank {self.rank} what it needs to share memory "
                f'({describe(error)}); raise that limit, or set transport="grpc"',
                ranks=[self.rank],
            ) from None
