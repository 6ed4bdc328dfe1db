"""The memory that the threads of one count share."""

import threading

_LEAST_BYTES = 4 << 20  # Its users have this much between them, whatever the room.


class Ledger:
    """Whoever is about to allocate takes the bytes here first."""

    def __init__(self, room: int, users: int = 1) -> None:
        self._room, self._lock = room, threading.Lock()
        self.taken, self.least_each = 0, _LEAST_BYTES // max(1, users)

    @property
    def spare(self) -> int:
        return max(0, self._room - self.taken)

    def take(self, size: int, anyway: bool = False) -> bool:
        with self._lock:
            if is_granted := anyway or self.taken + size <= self._room:
                self.taken += size
            return is_granted

    def give_back(self, size: int) -> None:
        self.take(-size, anyway=True)

    def allow(self, spare: int) -> None:
        """From now on its room is what has been taken, and so much more."""
        with self._lock:
            self._room = self.taken + spare
