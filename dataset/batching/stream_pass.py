"""A pass over files that are read as it goes."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, islice

from fleetfeed import _native
from fleetfeed.dataset.batching.passes import ALL, Pass, Step
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import count_rows
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.shuffle.terms import reading_terms

# Under equal steps, ranks compare how many batches they have left once per this many steps.
_STEPS_PER_AGREEMENT = 8


class StreamPass(Pass):
    """`order` is a seed and an epoch that shuffle the files, and `part` selects some files."""

    def __init__(
        self, listing: Listing, settings: Settings, order: tuple[int, int] | None, part: slice = ALL
    ) -> None:
        inputs = listing.resolve(settings)
        pieces = inputs.pieces
        if order:
            permutation = _native.Permutation(len(pieces), *order, local=True)
            pieces = [pieces[index] for index in permutation.positions(range(len(pieces)))]
        self.stream = Stream(inputs._replace(pieces=pieces[part]), settings)
        settings.require_batchable(self.stream.schema)
        super().__init__(self.stream.schema, settings)

    def equal_steps(self, peers: Peers) -> Iterator[Batch]:
        """As many batches as the rank with the most has or, under "drop", that with the fewest."""
        inputs = self.stream.inputs
        file_list = peers.describe_file_list(piece.path for piece in inputs.pieces)
        terms, hints = reading_terms(self.settings, inputs.shared_files, file_list)
        terms.last_batch, terms.steps_taken = self.settings.last_batch, 0
        steps = _STEPS_PER_AGREEMENT
        with closing(self.batches(least_ahead=_STEPS_PER_AGREEMENT)) as batches:
            while steps == _STEPS_PER_AGREEMENT:
                with peers.refusing_on_error("equal_steps"):
                    ready = list(islice(batches, _STEPS_PER_AGREEMENT))
                terms.hashed_strings.update(self.stream.findings.hashed_strings)
                sizes = peers.sizes("equal_steps", len(ready), terms, hints)
                hints.Clear()  # One warning is enough.
                terms.steps_taken += _STEPS_PER_AGREEMENT
                steps = sizes.smallest if self.settings.last_batch == "drop" else sizes.largest
                yield from ready[:steps]
                yield from (self.batch_of(Step([])) for _ in range(steps - len(ready)))
            unread = sum(batch.size for batch in chain(ready[steps:], batches))
        self.left_out += unread

    def _steps(self) -> Generator[Step, None, None]:
        size = self.settings.batch_size
        with self.stream:
            while (runs := self.stream.take(size)) and (rows := count_rows(runs)) == size:
                yield Step(runs)
            if runs and self.settings.last_batch == "drop":
                self.left_out = rows
            elif runs:
                yield Step(runs)

    def _next_step_is_ready(self) -> bool:
        return self.stream.has(self.settings.batch_size)
