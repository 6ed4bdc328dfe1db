"""One pass over files that are read as it goes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.batching.maker_thread import prepared_ahead
from fleetfeed.dataset.batching.workers import Board
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns, Run
from fleetfeed.dataset.settings import Settings

_ALL = slice(None)


class Files(NamedTuple):
    listing: Listing
    settings: Settings
    order: tuple[int, int] | None  # A seed and an epoch.
    board: Board

    def open(self, least_ahead: int = 0, part: slice = _ALL) -> "StreamingPass":
        inputs = self.listing.resolve(self.settings)
        pieces = inputs.pieces
        if self.order:
            order = _native.Permutation(len(pieces), *self.order, local=True)
            pieces = [pieces[place] for place in order.positions(range(len(pieces)))]
        stream = Stream(inputs._replace(pieces=pieces[part]), self.settings)
        return StreamingPass(stream, self.settings, least_ahead)

    def batches(self, worker: int, workers: int) -> Iterator[Batch]:
        """For a worker process, which takes whole files."""
        one_pass = self.open(part=slice(worker, None, workers))
        yield from one_pass.batches
        self.board.note_left_out(worker, workers, one_pass.left_out)


class StreamingPass:
    def __init__(self, stream: Stream, settings: Settings, least_ahead: int) -> None:
        stream.schema.require_batchable(settings)
        self.stream, self.settings = stream, settings
        self._maker = maker = _Maker(stream, settings)
        self.batch_of = maker.batch_of
        depth = max(settings.prefetch_batches, least_ahead)
        # Neither refers to this object, so the pass is closed as soon as it is let go.
        self.batches = prepared_ahead(maker.batches(), depth, stream.stop)

    @property
    def left_out(self) -> int:
        return self._maker.left_out


class _Maker:
    def __init__(self, stream: Stream, settings: Settings) -> None:
        self._stream, self._settings = stream, settings
        self.left_out = 0

    def batch_of(self, runs: Sequence[Run]) -> Batch:
        size = self._settings.batch_size if self._settings.last_batch == "pad" else 0
        return Batch(self._stream.schema, Columns(self._stream.schema, runs, size))

    def batches(self) -> Iterator[Batch]:
        self._stream.start()
        for runs in self._stream.batches(self._settings.batch_size):
            batch = self.batch_of(runs)
            if self._settings.last_batch == "drop" and batch.size < self._settings.batch_size:
                self.left_out = batch.size
            else:
                yield batch
