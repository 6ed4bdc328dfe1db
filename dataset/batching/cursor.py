"""How reading moves a position. Datasets and loaders keep the same rules, which are all here.

A pass begins at a position, and each batch that it hands out carries the position after it. A pass
that is dropped after one batch was a peek, and moves nothing. Where something may have read ahead
of the training step, only the trainer knows how far it has come, and must say.
"""

import threading
from collections import deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import TypeVar

from fleetfeed.dataset.batching import readers
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.errors import ConfigError

T = TypeVar("T")
REMEMBERED_STEPS = 1024
_ids = count(1)


class _Status(Enum):
    UNREAD = auto()
    OPEN = auto()
    DROPPED = auto()  # By its reader.
    FAILED = auto()
    FINISHED = auto()  # Its reader asked for a batch after the last.


@dataclass
class _Trail:
    """Of one pass. An older pass that goes on changes only its own."""

    start: Position
    status: _Status = _Status.UNREAD
    given: int = 0
    recent: deque[Position] = field(default_factory=lambda: deque(maxlen=REMEMBERED_STEPS))
    threads: set[threading.Thread] = field(default_factory=set)
    reader_ahead: readers.ReaderAhead | None = None


class Cursor:
    def __init__(self, start: Position, is_exclusive: bool = False) -> None:
        """If it `is_exclusive`, each pass goes on from the last, and two would repeat rows."""
        self.id = next(_ids)  # For worker processes, which cannot share the object.
        self._trail, self._is_exclusive = _Trail(start), is_exclusive

    def follow(
        self, start: Position, batches: Iterable[tuple[Position, T]]
    ) -> Generator[T, None, None]:
        """Hands out a pass, which is the latest from its first batch on, unless it is a peek."""
        earlier = self._trail if self.is_open else None
        trail = self._trail = _Trail(start, _Status.OPEN, reader_ahead=readers.reader_ahead())
        try:
            for position, batch in batches:
                if self._is_exclusive and self._trail is not trail:
                    raise ConfigError(
                        "a loader has one position, and a later pass has moved it while this one "
                        "was open: give each loop a loader of its own"
                    )
                trail.threads.add(threading.current_thread())
                trail.recent.append(position)
                trail.given += 1
                yield batch
                if self._trail is not trail and self.is_peek:
                    self._trail = trail
            trail.status = _Status.FINISHED
        except GeneratorExit:
            trail.status = _Status.DROPPED
            if earlier and self._trail is trail and self.is_peek:
                self._trail = earlier
            raise
        except BaseException:
            trail.status = _Status.FAILED
            raise

    @property
    def start(self) -> Position:
        """Of the latest pass, or before any of the first."""
        return self._trail.start

    @property
    def given(self) -> int:
        return self._trail.given

    @property
    def has_begun(self) -> bool:
        return self._trail.status is not _Status.UNREAD

    @property
    def is_open(self) -> bool:
        return self._trail.status is _Status.OPEN

    @property
    def position(self) -> Position:
        """After the last batch that was handed out, unless that was a peek."""
        trail = self._trail
        if trail.status is _Status.DROPPED and trail.given == 1:
            return trail.start
        latest = self.after_steps(trail.given)
        return latest._replace(is_over=True) if trail.status is _Status.FINISHED else latest

    @property
    def is_peek(self) -> bool:
        """Whether the latest pass would be one, were another to begin now."""
        return self.given == 1 and self._trail.status in (_Status.OPEN, _Status.DROPPED)

    @property
    def is_spent(self) -> bool:
        """Whether the latest pass has given all. A reader that counts never asks for one more."""
        is_finished = self._trail.status is _Status.FINISHED
        return is_finished or (self.given > 1 and self.position.is_over)

    @property
    def has_ended(self) -> bool:
        """Whether it is spent, and its reader is done with the last batch too."""
        return self.is_spent and not self.is_open

    def after_steps(self, steps: int) -> Position:
        trail = self._trail
        if steps == 0:
            return trail.start
        if not 0 <= trail.given - steps < len(trail.recent):
            raise ConfigError(
                f"steps is {steps}, but the latest pass has given {trail.given} batches, of which "
                f"the last {REMEMBERED_STEPS} are remembered"
            )
        return trail.recent[steps - trail.given - 1]

    def after_batch(self, batch: object) -> Position:
        own = getattr(batch, "_position", None)
        if isinstance(own, Position) and any(each is own for each in list(self._trail.recent)):
            return own
        raise ConfigError(
            f"{batch!r:.200} is not one of the last {REMEMBERED_STEPS} batches of this loader's "
            "latest pass; for what a transform made, use state_dict(steps=...)"
        )

    def require_no_reader_ahead(self, cure: str) -> None:
        """Raises if batches that were handed out may still be waiting to be trained on."""
        trail, here = self._trail, threading.current_thread()
        if not trail.given or (trail.given == 1 and trail.status is _Status.DROPPED):
            return
        ahead = None
        if trail.threads != {here} and not (self.has_ended and here in trail.threads):
            ahead = "another thread"
        elif trail.reader_ahead and trail.reader_ahead.may_hold_batches(self.is_spent):
            ahead = trail.reader_ahead.name
        if ahead:
            raise ConfigError(
                f"{ahead} read this pass, perhaps ahead of the training step, so the position "
                f"could skip rows: {cure}"
            )


def with_positions(batches: Iterable[Batch]) -> Iterable[tuple[Position, Batch]]:
    return ((batch._position, batch) for batch in batches)
