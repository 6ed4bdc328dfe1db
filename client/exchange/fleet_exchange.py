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
from fleetfeed.dataset.shuffle.exchange import Exchange, Received, SendPace
from fleetfeed.dataset.shuffle.plan import Plan, Tallies
from fleetfeed.dataset.store import sharing
from fleetfeed.errors import FleetError


class FleetExchange(Call, Exchange):
    def neighbours(self) -> list[int]:
        with self._explaining_refusals():
            return self.node.neighbourhood.ranks

    def transfer(self, plan: Plan, incoming: Tallies, pace: SendPace) -> Received:
        inbox: _native.Inbox | _native.SharedInbox
        senders: list[Sender] = []
        if plan.maps_rows:
            inbox = self._map_rows(plan, incoming)
        else:
            inbox, senders = self._copy_rows(plan, incoming, pace)
        self.phase = "verify"
        shared = [size for rank in plan.neighbours if (size := plan.outgoing[rank][1])]
        mapped = sum(incoming[rank][1] for rank in plan.neighbours)
        metrics.add(sent_bytes=sum(shared), received_bytes=mapped)
        return Received(
            inbox.finish(),
            bytes_sent=sum(shared) + sum(sender.bytes_sent for sender in senders),
            messages_sent=len(shared) + sum(sender.messages_sent for sender in senders),
            bytes_shared=sum(shared),
        )

    def end_transfer(self) -> None:
        """Only after the call's last step: until then a peer may still need a receipt or a file."""
        self.loop.call_soon(self.node.peer.expect, self.number, None)
        self.loop.call_soon(self.node.handover.offers.advance, self.number, None)

    def _map_rows(self, plan: Plan, incoming: Tallies) -> _native.SharedInbox:
        """On one host, every rank maps all rows and builds only an index."""
        handover = Handover(self)
        with self._explaining_refusals():
            sharing.seal(plan.shard.store)
            own_files = _native.share_rows(plan.outbox)
            handover.offer(dict.fromkeys(plan.neighbours, own_files))
            inbox = plan.shared_inbox(self.rank, incoming)
            handover.collect(range(self.rank), inbox.add)
            inbox.add(self.rank, own_files)
            handover.collect(range(self.rank + 1, self.world_size), inbox.add)
        return inbox

    def _copy_rows(
        self, plan: Plan, incoming: Tallies, pace: SendPace
    ) -> tuple[_native.Inbox, list[Sender]]:
        """Neighbours get a file each, which they fetch once gRPC has served the other hosts."""
        handover, inbox = Handover(self), plan.inbox(self.rank, incoming)

        def adopt(sender: int, files: Files) -> None:
            if len(files) != 1:
                raise _native.InvalidRows(f"{len(files)} files came in place of one")
            inbox.adopt(sender, files[0])

        with self._explaining_refusals():
            recipients = [rank for rank in plan.neighbours if plan.outgoing[rank][0]]
            handover.offer({r: [_native.pack_into_file(plan.outbox, r)] for r in recipients})
        transfer = Transfer(self, pace, plan, inbox, incoming)
        transfer.run()
        with self._explaining_refusals():
            handover.collect([rank for rank in plan.neighbours if incoming[rank][0]], adopt)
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
