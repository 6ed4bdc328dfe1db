"""A pass: the one way in which rows become batches, for a shard and for a stream alike."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.common.forks import Owner
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.batching.room import Room
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.columns import Columns, Run
from fleetfeed.dataset.schema.computed import Compiled
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.settings import Settings

ALL = slice(None)


class Step(NamedTuple):
    """The rows of one batch, and where the epoch stands after it."""

    runs: list[Run]
    position: Position | None = None
    places: range = range(0)  # Of its rows in their shard.


class Pass(ABC):
    """A subclass says which rows each step has."""

    def __init__(
        self, schema: Schema, settings: Settings, draws: Callable[[], _native.Draws]
    ) -> None:
        """`draws` is called only for features that draw negatives."""
        self.schema, self.settings, self._finish_batch = schema, settings, settings.batching.finish
        compiled = settings.features._adopt(schema) if settings.features else Compiled(None, schema)
        self._batch_schema = compiled.schema
        pad_to = settings.batching.size if settings.last_batch == "pad" else 0
        self._maker = _native.BatchMaker(
            schema.native, pad_to, compiled.program, draws() if compiled.draws else None
        )
        self._room = Room.of_pass(at_once=settings.prefetch_batches + 1)

    @property
    @abstractmethod
    def left_out(self) -> int:
        """The rows that `last_batch="drop"` leaves out. A stream knows them only at its end."""

    @abstractmethod
    def _steps(self) -> Generator[Step, None, None]: ...

    def _next_step_is_ready(self) -> bool:
        """Whether `_steps` could yield it without waiting or failing."""
        return True

    def batches(self) -> Generator[Batch, None, None]:
        return self._own_batches()

    def _own_batches(self, least_ahead: int = 0) -> Generator[Batch, None, None]:
        queued: deque[Step] = deque()
        with closing(self._steps()) as steps:
            if depth := max(self.settings.prefetch_batches, least_ahead):
                yield from self._prefetched(steps, queued, depth)
            # Steps are left only if nothing is prefetched, or in a forked child.
            yield from map(self.batch_of, chain(queued, steps))

    def batch_of(self, step: Step, transposed: "_native._Transposed | None" = None) -> Batch:
        transposed = transposed or self._room.made(partial(self._maker.make, step.runs))
        columns = Columns(self._batch_schema, transposed)
        batch = Batch(self._batch_schema, columns, step.position)
        self._finish(batch, step)
        return batch

    def _finish(self, batch: Batch, step: Step) -> None:
        if self._finish_batch:
            self._finish_batch(batch)

    def _prefetched(
        self, steps: Iterator[Step], queued: deque[Step], depth: int
    ) -> Iterator[Batch]:
        """Keeps up to `depth` steps queued for native threads, which make their batches.

        A Python thread would cost more than it saves: while one waits for the GIL, each numpy or
        torch call of the trainer wakes it in vain.
        """
        threads = min(self.settings.thread_num, depth)
        lookahead, owner = _native.Lookahead(self._maker, threads), Owner()
        while not owner.forked:
            # A batch that is queued must not wait for later rows, nor be lost to their errors.
            while not queued or (len(queued) <= depth and self._next_step_is_ready()):
                if (step := next(steps, None)) is None:
                    break
                lookahead.order(step.runs, self._room.share())
                queued.append(step)
            if not queued:
                return
            with nullcontext() if lookahead.is_ready else metrics.timing("batch_wait_seconds"):
                try:
                    transposed = lookahead.take()
                except _native.NoRoom:
                    # The later batches give their memory back, and are ordered again.
                    lookahead = _native.Lookahead(self._maker, threads)
                    transposed = self._room.made_alone(partial(self._maker.make, queued[0].runs))
                    for later in islice(queued, 1, None):
                        lookahead.order(later.runs, self._room.share())
            yield self.batch_of(queued.popleft(), transposed)
