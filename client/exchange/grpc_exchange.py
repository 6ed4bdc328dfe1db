"""A shuffle's exchange over gRPC: a collective call that also moves rows."""

from fleetfeed.client.control.call import Call
from fleetfeed.client.exchange.transfer import Transfer
from fleetfeed.dataset.shuffle.exchange import Exchange, Received, SendPace
from fleetfeed.dataset.shuffle.plan import Plan, Tallies


class GrpcExchange(Call, Exchange):
    def transfer(self, plan: Plan, incoming: Tallies, pace: SendPace) -> Received:
        inbox = plan.inbox(self.rank, incoming)
        transfer = Transfer(self, pace, plan.outbox, inbox, [size for _, size in incoming])
        transfer.run()
        self.phase = "verify"
        return Received(
            inbox.finish(),
            bytes_sent=sum(sender.bytes_sent for sender in transfer.senders),
            messages_sent=sum(sender.messages_sent for sender in transfer.senders),
        )

    def refuse_more_rows(self) -> None:
        """Only after the call's last step: until then a sender may still need its receipt."""

        async def close_delivery() -> None:
            self.node.peer.expect(self.number, None)

        self.loop.submit(close_delivery())
