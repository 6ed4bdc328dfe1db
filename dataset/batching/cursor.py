"""Where the reading of a shard stands."""

from collections.abc import Iterator
from itertools import count

from fleetfeed.dataset.batching.resume import Bookmark, Progress
from fleetfeed.dataset.batching.shard_pass import ShardPass
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.store.shard import ShuffleLayout
from fleetfeed.errors import ConfigError

_ids = count(1)


class Cursor:
    """Each load or global shuffle makes a new one, so a pass over older rows cannot move it."""

    def __init__(self, resumed: Bookmark | None = None) -> None:
        self.id = next(_ids)  # For worker processes, which cannot share the object.
        self._resumed = self._latest = resumed

    @property
    def start(self) -> Progress:
        """Where a pass begins. A resume holds until a pass has handed out its last batch.

        Workers cannot end it: they run ahead, and do not know what the trainer has taken.
        """
        return self._resumed.progress if self._resumed else Progress()

    def require_same_steps(self, settings: Settings) -> None:
        resumed, present = self._resumed, (settings.batch_size, settings.last_batch)
        if resumed and self.start.step and (resumed.batch_size, resumed.last_batch) != present:
            raise ConfigError("batch_size and last_batch cannot change in a resumed keyed epoch")

    def bookmark(self, layout: ShuffleLayout, settings: Settings) -> Bookmark:
        """After the last batch that was handed out."""
        if self._latest is None:
            return Bookmark(layout, Progress(), settings.batch_size, settings.last_batch)
        return self._latest._replace(layout=layout)

    def follow(self, one_pass: ShardPass) -> Iterator[Batch]:
        left = len(one_pass)
        try:
            for batch in one_pass.batches():
                left -= 1
                self._latest = batch._bookmark
                yield batch
        finally:
            if left == 0:
                self._resumed = None
