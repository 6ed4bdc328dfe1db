"""The file that the threads of one count share, for what does not fit in its memory."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import numpy as np

from fleetfeed import _native
from fleetfeed.common import metrics
from fleetfeed.dataset.store.piles import BYTES, LABEL, Blocks, by_label
from fleetfeed.dataset.store.spill_space import MORE_DISK, SpillSpace
from fleetfeed.errors import DataError

LABELS_PER_USER = 256


class Overflow:
    """Without a disk, or with a full one, a count goes on only to learn what it would need."""

    file: _native.SpillFile | None = None

    def __init__(self, space: SpillSpace | None) -> None:
        self.space, self.is_used = space, False
        self._labels, self._lock = count(step=LABELS_PER_USER), threading.Lock()
        self._disk_needed, self._disk_failure = 0, ""
        self._blocks: Blocks = np.empty((0, 1 + BYTES), np.uint64)

    def for_section(self) -> "Overflow":
        """For counting some of what is on disk here, which must stay there meanwhile."""
        inner = Overflow(self.space)
        inner._disk_needed = self._disk_needed
        return inner

    def first_label(self) -> int:
        """For a new user's blocks."""
        return next(self._labels)

    def add(self, size: int, write: Callable[[_native.SpillFile], None]) -> None:
        """Writes so many bytes, if there is a disk."""
        try:
            with self._lock:
                self.is_used = True
                self._disk_needed += size
                if self.space and not (self.file or self._disk_failure):
                    self.file = self.space.new_file(has_keys=False)
            if file := self.file:
                write(file)
        except OSError as error:
            with self._lock:
                self._disk_failure, self.file = error.strerror or str(error), None

    def finish(self) -> None:
        """After the last write."""
        if self.space and self._disk_failure:
            problem = (
                f"cannot spill ({self._disk_failure}); counting the ids needs about "
                f"{self._disk_needed} bytes of disk; {MORE_DISK}"
            )
            raise DataError(problem, path=self.space.folder)
        if self.file:
            self._blocks = by_label(self.file.take_blocks())
            metrics.add(spilled_bytes=int(self._blocks[:, BYTES].sum()))

    def blocks(self, label: int) -> Blocks:
        labels = self._blocks[:, LABEL]
        return self._blocks[bisect_left(labels, label) : bisect_right(labels, label)]

    @contextmanager
    def reading(self) -> Iterator[_native.SpillFile]:
        assert self.space
        assert self.file
        try:
            yield self.file
        except (OSError, _native.InvalidRows) as error:
            problem = f"the counts spilled here are damaged ({error}); make the call again"
            raise DataError(problem, path=self.space.folder) from None
