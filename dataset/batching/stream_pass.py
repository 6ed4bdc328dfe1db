"""A pass over files that are read as it goes."""

import json
import math
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, count, islice

from fleetfeed import _native
from fleetfeed.dataset.batching.passes import ALL, Pass, Step
from fleetfeed.dataset.batching.shuffle_buffer import ShuffleBuffer
from fleetfeed.dataset.batching.stream_state import StreamState, parse_seek_point
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.seeking import SeekingStream, SeekPoint
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import count_rows
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.shuffle.terms import reading_terms
from fleetfeed.errors import ConfigError
from fleetfeed.proto.coordinator_pb2 import Contribution
from fleetfeed.proto.terms_pb2 import Terms
from fleetfeed.proto.value_pb2 import Value

# Under equal steps, ranks compare how many batches they have left once per this many steps.
_STEPS_PER_AGREEMENT = 8
# Showing all ranks' seek points to all is quadratic work, so larger fleets do it less often.
_RANKS_PER_AGREEMENT = 16


class StreamPass(Pass):
    """Goes on from `start`. `part` selects some files, and `peers` are those of `equal_steps`."""

    def __init__(
        self,
        listing: Listing,
        settings: Settings,
        start: StreamState,
        part: slice = ALL,
        peers: Peers = ALONE,
    ) -> None:
        if start.step and part != ALL:
            raise ConfigError("worker processes cannot resume a QueueDataset: use num_workers=0")
        point = start.seek_point_of(peers.rank, peers.world_size, settings)
        inputs = listing.resolve(settings)
        self._pieces, order = inputs.pieces, start.order
        if order.shuffles_files:
            files = _native.Permutation(len(inputs.pieces), order.seed, order.epoch, local=True)
            self._pieces = [inputs.pieces[index] for index in files.positions(range(files.size))]
        self.stream = SeekingStream(inputs._replace(pieces=self._pieces[part]), settings, point)
        settings.require_batchable(self.stream.schema)
        super().__init__(self.stream.schema, settings)
        self._peers, self._is_whole = peers, part == ALL
        self._start = StreamState(order, start.step, settings.batch_size, settings.shuffle_buffer)
        self._rows: Stream | ShuffleBuffer = self.stream
        self._left_out = 0

    @property
    def left_out(self) -> int:
        return self._left_out

    def equal_steps(self) -> Iterator[Batch]:
        """As many batches as the rank with the most has or, under "drop", that with the fewest."""
        peers, state = self._peers, self._start
        file_list = peers.describe_file_list(piece.path for piece in self._pieces)
        terms, hints = reading_terms(self.settings, self.stream.inputs.shared_files, file_list)
        terms.last_batch, terms.features = self.settings.last_batch, self.settings.features_digest
        with closing(self.batches(least_ahead=_STEPS_PER_AGREEMENT)) as batches:
            for agreement in count():
                with peers.refusing_on_error("equal_steps"):
                    ready = list(islice(batches, _STEPS_PER_AGREEMENT))
                terms.hashed_strings.update(self.stream.findings.hashed_strings)
                terms.steps_taken = state.step
                if agreement % math.ceil(peers.world_size / _RANKS_PER_AGREEMENT):
                    sizes = peers.sizes("equal_steps", len(ready), terms, hints)
                    fewest, most = sizes.smallest, sizes.largest
                else:
                    fewest, most, state = self._share_seek_points(ready, state, terms, hints)
                hints.Clear()  # One warning is enough.
                steps = fewest if self.settings.last_batch == "drop" else most
                for index in range(steps):
                    batch = ready[index] if index < len(ready) else self.batch_of(Step([]))
                    batch._bookmark = state = state._replace(step=state.step + 1)
                    yield batch
                if steps < _STEPS_PER_AGREEMENT:
                    break
            unread = sum(batch.size for batch in chain(ready[steps:], batches))
        self._left_out += unread

    def _share_seek_points(
        self, ready: list[Batch], state: StreamState, terms: Terms, hints: Terms
    ) -> tuple[int, int, StreamState]:
        """The fewest and the most batches that a rank has ready, and the state with new points."""
        point = ready[0]._bookmark.seek_points[0] if ready else self._point_after(state.step + 1)
        own = Value(text=json.dumps([len(ready), point]).encode())
        with self._peers.call("equal_steps") as call:
            result = call.sync(Contribution(terms=terms, hints=hints, gather=own, is_last=True))
        sizes, points = zip(*(json.loads(each.text) for each in result.gathered.items), strict=True)
        points = tuple(map(parse_seek_point, points))
        return min(sizes), max(sizes), state._replace(seek_points=points)

    def _steps(self) -> Generator[Step, None, None]:
        size = self.settings.batch_size
        with self.stream:
            self._seek()
            for step in count(self._start.step + 1):
                rows = count_rows(runs := self._rows.take(size))
                if rows < size and self.settings.last_batch == "drop":
                    self._left_out = rows
                elif rows:
                    yield Step(runs, self._state_after(step))
                if rows < size:
                    return

    def _next_step_is_ready(self) -> bool:
        return self._rows.has(self.settings.batch_size)

    def _seek(self) -> None:
        start = self._start
        given = start.step * start.batch_size
        self.stream.skip_to(first := start.window_start(given))
        if size := start.shuffle_buffer:
            seed, epoch, _ = start.order
            self._rows = ShuffleBuffer(self.stream, size, seed, epoch, window=first // size)
            self._rows.take(given - first)

    def _state_after(self, step: int) -> StreamState | None:
        """None in a worker, whose steps are only some of the trainer's."""
        if not self._is_whole:
            return None
        return self._start._replace(step=step, seek_points=(self._point_after(step),))

    def _point_after(self, step: int) -> SeekPoint:
        """By the last row given, since the stream may not have seen the next one yet."""
        last_row = step * self._start.batch_size - 1
        return self.stream.point_before(self._start.window_start(last_row))
