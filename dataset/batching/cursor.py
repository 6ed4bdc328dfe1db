"""Where the reading of a dataset stands, from one shuffle to the next."""

from collections.abc import Iterator

from fleetfeed.dataset.batching.passes import Pass
from fleetfeed.dataset.batching.resume import Bookmark, Place, SavedState
from fleetfeed.dataset.batching.workers import Board
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.shard import Deal
from fleetfeed.errors import ConfigError


class Tracker:
    def __init__(self, board: Board) -> None:
        self.loaded_state: SavedState | None = None  # Until a shuffle has taken it up.
        self.round = 0  # Counts the times that the rows were dealt or replaced.
        self._board = board
        self._resumed: Bookmark | None = None
        self._latest: Bookmark | None = None

    @property
    def start(self) -> Place:
        """A resumed place holds until a pass is complete, so that a mere peek repeats no row.

        Workers cannot end it: they run ahead, and do not know what the trainer has taken.
        """
        return self._resumed.place if self._resumed else Place()

    def begin_round(self, resumed: Bookmark | None = None) -> None:
        self.round += 1
        self._resumed = self._latest = resumed

    def require_readable(self, settings: Settings) -> None:
        if self.loaded_state:
            raise ConfigError("after load_state_dict, call global_shuffle before reading batches")
        resumed, layout = self._resumed, (settings.batch_size, settings.last_batch)
        if resumed and self.start.step and (resumed.batch_size, resumed.last_batch) != layout:
            raise ConfigError("batch_size and last_batch cannot change in a resumed keyed epoch")

    def hand_out(self, one_pass: Pass) -> Iterator[Batch]:
        return self._follow(one_pass, self.round)

    def bookmark(self, deal: Deal, settings: Settings) -> Bookmark:
        if self._board.workers_began(self.round):
            raise ConfigError(
                "worker processes read this epoch, and run ahead of the trainer: pass the last "
                "batch that was trained on, as in state_dict(batch)"
            )
        if self._latest is None:
            return Bookmark(deal, Place(), settings.batch_size, settings.last_batch)
        return self._latest._replace(deal=deal)

    def _follow(self, one_pass: Pass, round: int) -> Iterator[Batch]:
        left = len(one_pass)
        try:
            for batch in one_pass.batches(ahead=one_pass.settings.prefetch_batches):
                left -= 1
                if round == self.round:
                    self._latest = batch._bookmark
                yield batch
        finally:
            if round == self.round and left == 0:
                self._resumed = None
