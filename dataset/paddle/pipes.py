"""Pipes that a thread fills with lines, for a reader in this process that opens them by path."""

import fcntl
import os
import select
import termios
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from fleetfeed.errors import DataError

_PIPE_BYTES = 1 << 20
_POLL_MILLISECONDS = 10
# A reader that takes nothing for so long loses its turns. Paddle reports a dead thread only when
# the others have ended, so they must not starve.
_PATIENCE_SECONDS = 10.0


@contextmanager
def piped(texts: Iterable[bytes], count: int) -> Iterator[list[str]]:
    """Deals the texts out in turn, and gives the paths. The block must read them to their ends.

    Raises:
        Exception: Whatever `texts` raised, when the block is over. Its readers saw whole texts.
        DataError: The block left some text unread.
    """
    writer = _Writer(texts, count)
    writer.start()
    try:
        yield [f"/proc/self/fd/{pipe.reading}" for pipe in writer.pipes]
    finally:
        writer.is_wanted = False
        writer.join()
        is_all_read = writer.is_done and not any(pipe.holds_text for pipe in writer.pipes)
        for pipe in writer.pipes:
            os.close(pipe.reading)
    if writer.error:
        raise writer.error
    if not is_all_read:
        raise DataError("Paddle stopped reading before the last row: see its log for the cause")


class _Pipe:
    def __init__(self) -> None:
        self.reading, writing = os.pipe()
        with suppress(PermissionError):  # The user's pipes are large enough already.
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        os.set_blocking(writing, False)
        self.file = os.fdopen(writing, "wb", buffering=0)
        self._poll = select.poll()
        self._poll.register(writing, select.POLLOUT)
        self._unsent, self._moved_at = memoryview(b""), time.monotonic()

    def send(self, text: bytes) -> None:
        self._unsent, self._moved_at = memoryview(text), time.monotonic()
        self.flush(0)

    def flush(self, milliseconds: int = _POLL_MILLISECONDS) -> bool:
        """Returns whether all is sent."""
        while self._unsent and self._poll.poll(milliseconds):
            self._unsent = self._unsent[self.file.write(self._unsent) or 0 :]
            self._moved_at = time.monotonic()
        return not self._unsent

    @property
    def is_stalled(self) -> bool:
        return time.monotonic() - self._moved_at > _PATIENCE_SECONDS

    @property
    def holds_text(self) -> bool:
        return any(fcntl.ioctl(self.reading, termios.FIONREAD, bytes(4)))


class _Writer(threading.Thread):
    def __init__(self, texts: Iterable[bytes], count: int) -> None:
        super().__init__(name="fleetfeed-pipes", daemon=True)
        self._texts, self.pipes = texts, [_Pipe() for _ in range(count)]
        self.is_wanted, self.is_done = True, False
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            is_all_dealt = self._deal()
        except BaseException as error:
            is_all_dealt, self.error = False, error
        # Half a line would abort Paddle, so after an error too the rest of each text is sent.
        unfinished = self.pipes
        while unfinished and self.is_wanted:
            finished = [pipe for pipe in unfinished if pipe.flush()]
            unfinished = [pipe for pipe in unfinished if pipe not in finished]
            for pipe in finished:
                pipe.file.close()
        self.is_done = is_all_dealt and not unfinished
        for pipe in unfinished:
            pipe.file.close()

    def _deal(self) -> bool:
        turns = deque(self.pipes)
        for text in self._texts:
            while self.is_wanted and not turns[0].flush():
                if turns[0].is_stalled:
                    turns.rotate(-1)
            if not self.is_wanted:
                return False
            turns[0].send(text)
            turns.rotate(-1)
        return True
