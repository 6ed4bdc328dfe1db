"""A pass over files that are read as it goes."""

import json
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, count, islice

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.dataset.batching.passes import ALL, Pass, Step
from fleetfeed.dataset.batching.position import STREAM, Position
from fleetfeed.dataset.batching.room import SMALL_BYTES
from fleetfeed.dataset.batching.shuffle_buffer import ShuffleBuffer
from fleetfeed.dataset.formats.readings import as_found
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.seeking import SeekingStream, SeekPoint
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Run, count_rows
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Batching, Settings
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.shuffle.readings import encoded_readings, slots_read_as
from fleetfeed.dataset.shuffle.terms import stream_terms
from fleetfeed.dataset.store.budget import Budget, Gauge, shortage
from fleetfeed.errors import ConfigError, DataError
from fleetfeed.proto.coordinator_pb2 import Contribution, SyncResult
from fleetfeed.proto.terms_pb2 import Terms

EQUAL_STEPS = "equal_steps"
# Under equal steps, ranks compare how many batches they have left once per this many steps.
_STEPS_PER_AGREEMENT = 8
# Showing all ranks' seek points to all is quadratic work, so larger fleets do it less often.
_RANKS_PER_AGREEMENT = 16
_ROWS_AT_ONCE = 4096


class StreamPass(Pass):
    """Goes on from `start`, in equal steps with its `peers`. `part` selects some of the files.

    A step is a full batch until a trainer runs out, so the step says which rows every trainer has
    given. The seek points may lag behind it.
    """

    def __init__(
        self,
        listing: Listing,
        settings: Settings,
        start: Position,
        part: slice = ALL,
        *,
        peers: Peers = ALONE,
        on_end: Callable[["StreamPass"], None] | None = None,
    ) -> None:
        if settings.merges or settings.shuffle_by_uid:
            raise ConfigError("merging and shuffle_by_uid need an InMemoryDataset")
        if settings.grouping or settings.batching != Batching(settings.batch_size):
            raise ConfigError("groups and page views need an InMemoryDataset")
        if start.step and part != ALL:
            raise ConfigError("worker processes cannot resume a QueueDataset: use num_workers=0")
        basis = {"kind": STREAM, "world_size": peers.world_size}
        basis |= {"batch_size": settings.batch_size, "shuffle_buffer": settings.shuffle_buffer}
        check_position(start)
        start.require(basis)
        inputs = listing.resolve(settings)
        pieces = inputs.pieces
        if start.shuffle:
            files = _native.Permutation(len(pieces), start.seed, start.epoch, local=True)
            pieces = [pieces[index] for index in files.positions(range(files.size))]
        point = start.seek_points[peers.rank] if start.step else None
        free = Budget(trainers=peers.trainers_on_host).free_memory()
        self.stream = SeekingStream(inputs._replace(pieces=pieces[part]), settings, free, point)
        settings.require_batchable(self.stream.schema)
        super().__init__(
            self.stream.schema, settings, partial(_native.Draws, start.seed, start.epoch, None)
        )
        self._peers, self._is_whole, self._on_end = peers, part == ALL, on_end
        self._start = start._replace(basis=basis, is_over=False)
        self._rows: Stream | ShuffleBuffer = self.stream
        self._reaches_start = True  # Whether this trainer had rows for the start's last step.
        self._left_out = 0
        self._told: object = None  # The findings that the features know of.
        self._untold: Schema | None = None  # The slots with those, until the peers know them too.

    @property
    def left_out(self) -> int:
        return self._left_out

    def batches(self) -> Generator[Batch, None, None]:
        yield from self._equal_steps() if self._peers.world_size > 1 else self._own_batches()
        if self._on_end:
            self._on_end(self)

    def _finish(self, batch: Batch, step: Step) -> None:
        super()._finish(batch, step)
        findings, features = self.stream.findings, self.settings.features
        found = findings.id_base, len(findings.readings)
        if features and found != self._told:
            self._told = found
            self._untold = self.schema.with_slots(as_found(self.schema, findings, is_whole=False))
            features._adopt(self._untold)

    def _equal_steps(self) -> Iterator[Batch]:
        """As many batches as the rank with the most has or, under "drop", that with the fewest."""
        peers, position, terms = self._peers, self._start, Terms()
        with closing(self._own_batches(least_ahead=_STEPS_PER_AGREEMENT)) as batches:
            for agreement in count():
                with peers.refusing_on_error(EQUAL_STEPS):
                    ready = list(islice(batches, _STEPS_PER_AGREEMENT))
                    terms, hints = (terms, Terms()) if agreement else self._first_terms()
                terms.MergeFrom(Terms(id_base=self.stream.findings.id_base))
                terms.steps_taken = position.step
                own = Contribution(terms=terms, hints=hints, is_last=True)
                if agreement % math.ceil(peers.world_size / _RANKS_PER_AGREEMENT):
                    fewest, most = self._compare_counts(own, ready)
                else:
                    fewest, most, position = self._share_seek_points(own, ready, position)
                terms.ClearField("files_read")
                steps = fewest if self.settings.last_batch == "drop" else most
                for index in range(steps):
                    batch = ready[index] if index < len(ready) else self.batch_of(Step([]))
                    batch._position = position = position._replace(step=position.step + 1)
                    yield batch
                if steps < _STEPS_PER_AGREEMENT:
                    break
            unread = sum(batch.size for batch in chain(ready[steps:], batches))
        self._left_out += unread

    def _first_terms(self) -> tuple[Terms, Terms]:
        terms, hints = stream_terms(self.stream, self._peers)
        terms.settings["last_batch"] = ascii(self.settings.last_batch)
        terms.features = self.settings.features_digest
        return terms, hints

    def _sync(self, own: Contribution) -> SyncResult:
        news, self._untold = self._untold, None
        with self._peers.call(EQUAL_STEPS) as call:
            own.readings.extend(encoded_readings(news) if news else ())
            result = call.sync(own)
        if result.readings and (features := self.settings.features):
            features._adopt(self.schema.with_slots(slots_read_as(self.schema, result.readings)))
        return result

    def _compare_counts(self, own: Contribution, ready: list[Batch]) -> tuple[int, int]:
        """The fewest and the most batches that a rank has ready."""
        own.size = len(ready)
        sizes = self._sync(own).sizes
        return sizes.smallest, sizes.largest

    def _share_seek_points(
        self, own: Contribution, ready: list[Batch], position: Position
    ) -> tuple[int, int, Position]:
        """The same, and the position with every rank's new point."""
        step = position.step + 1
        point = ready[0]._position.seek_points[0] if ready else self._point_after(step)
        own.gather.text = json.dumps([len(ready), self._reaches_start, point]).encode()
        gathered = [json.loads(each.text) for each in self._sync(own).gathered.items]
        counts, reach_start, points = zip(*gathered, strict=True)
        self._start.require_within(any(reach_start))
        points = tuple(map(SeekPoint.parse, points))
        return min(counts), max(counts), position._replace(seek_points=points)

    def _steps(self) -> Generator[Step, None, None]:
        size = self.settings.batch_size
        with self.stream:
            self._reaches_start = self._seek() < size
            self._start.require_within(self._reaches_start or self._peers.world_size > 1)
            for step in count(self._start.step + 1):
                rows = count_rows(runs := self._take(size))
                if rows < size and self.settings.last_batch == "drop":
                    self._left_out = rows
                elif rows:
                    yield Step(runs, self._position_after(step))
                if rows < size:
                    return

    def _take(self, rows: int) -> list[Run]:
        """A batch may be as large as the files, so the system's memory is watched meanwhile."""
        runs, gauge = self._rows.take(min(rows, _ROWS_AT_ONCE)), Gauge(Budget())
        taken, size = count_rows(runs), 0
        while taken < rows and (more := self._rows.take(min(rows - taken, _ROWS_AT_ONCE))):
            runs += more
            taken += count_rows(more)
            size += sum(store.memory * (end - first) // len(store) for store, first, end in more)
            if size > SMALL_BYTES and (headroom := gauge.exceeded(size)):
                work = f"the first {taken} rows of a batch"
                raise DataError(shortage(work, size, headroom, "lower batch_size"))
        return runs

    def _next_step_is_ready(self) -> bool:
        return self._rows.has(self.settings.batch_size)

    def _seek(self) -> int:
        """Drops the rows before the start, and returns how many of them the files lack."""
        start, size = self._start, self.settings.shuffle_buffer
        given = start.step * self.settings.batch_size
        lacking = self.stream.skip_to(first := _window_start(given, size))
        if size:
            budget = Budget.of(self.settings, 0, self._peers.trainers_on_host)
            self._rows = ShuffleBuffer(
                self.stream, size, start.seed, start.epoch, first // size, budget
            )
            lacking += self._rows.skip(given - first)
        return lacking

    def _position_after(self, step: int) -> Position | None:
        """None in a worker, whose steps are only some of the trainer's."""
        if not self._is_whole:
            return None
        return self._start._replace(step=step, seek_points=(self._point_after(step),))

    def _point_after(self, step: int) -> SeekPoint:
        """By the last row given, since the stream may not have seen the next one yet."""
        last_row = step * self.settings.batch_size - 1
        return self.stream.point_before(_window_start(last_row, self.settings.shuffle_buffer))


def check_position(position: Position) -> None:
    """For what can be told without the files."""
    position.require({"kind": STREAM})
    if position.step:
        ranks, size, window = (
            checks.uint64(f"the state's {name}", position.basis.get(name))
            for name in ("world_size", "batch_size", "shuffle_buffer")
        )
        first_row, points = _window_start(position.step * size, window), position.seek_points
        if len(points) != ranks or any(point.row > first_row for point in points):
            raise ConfigError("the state is damaged: a seek point is missing, or beyond its step")


def _window_start(row: int, shuffle_buffer: int) -> int:
    """The first of the rows that the shuffle buffer mixes with this one."""
    return row - row % (shuffle_buffer or 1)
