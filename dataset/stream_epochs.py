"""A loader's epochs of a stream."""

from collections.abc import Callable
from dataclasses import dataclass

from fleetfeed.dataset.batching.epochs import Epochs, refuse_state_in_dataset
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.batching.stream_pass import EQUAL_STEPS, StreamPass, check_position
from fleetfeed.dataset.fleets import Membership
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigTypeError


@dataclass
class StreamEpochs(Epochs):
    listing: Listing
    settings: Settings
    has_loaded_state: bool
    fleet: Membership
    on_end: Callable[[StreamPass], None]

    def steps(self, start: Position) -> int:
        raise ConfigTypeError("a loader of a QueueDataset has no len")

    def check(self, position: Position) -> None:
        check_position(position)

    def open(self, start: Position) -> StreamPass:
        peers, settings = self.fleet.peers(), self._settings_at(start)
        with peers.refusing_on_error(EQUAL_STEPS):
            refuse_state_in_dataset(self.has_loaded_state)
            return StreamPass(self.listing, settings, start, peers=peers, on_end=self.on_end)
