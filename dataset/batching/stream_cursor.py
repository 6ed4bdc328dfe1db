"""Where the reading of a stream stands."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from fleetfeed.dataset.batching.stream_state import StreamOrder, StreamState
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.errors import ConfigError

_ids = count(1)


@dataclass
class StreamCursor:
    """Each pass has a new one, so an older pass that goes on cannot move the dataset's state."""

    start: StreamState = field(default_factory=StreamState)  # Of the next pass.
    listing: Listing | None = None  # What its pass reads. None until there is one.
    latest: StreamState | None = None  # After the last batch that was handed out.
    id: int = field(default_factory=_ids.__next__)  # For worker processes.

    def on(self, listing: Listing) -> "StreamCursor":
        """This one, unless the dataset was given other files since its pass began."""
        if self.listing is None or self.listing is listing:
            return self
        return StreamCursor(StreamState(self.start.order), id=self.id)

    def in_order(self, order: StreamOrder) -> "StreamCursor":
        """A resume holds if it is of that order, and is not given up before a pass has begun."""
        if self.start.step and order == self.start.order:
            return self
        if self.start.step and self.listing is None:
            raise ConfigError(f"the loaded state is of {self.start.order}, not of {order}")
        return StreamCursor(StreamState(order))

    def follow(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.latest = batch._bookmark
            yield batch
        order, self.latest = self.start.order, self.latest or self.start
        if not order.shuffles_files:  # Nobody says which epoch it is, so count the passes.
            order = order._replace(epoch=(order.epoch + 1) % 2**64)
        self.start = StreamState(order)
