"""What the reader threads of one load or pass tell each other, and the user."""

import threading
import warnings

from fleetfeed.common.frames import caller_level
from fleetfeed.errors import DataError


class Findings:
    def __init__(self) -> None:
        # For a column of an id slot that is not hashed: whether it held strings, and in which file.
        self._strings: dict[str, tuple[bool, str]] = {}
        self._warned: set[str] = set()
        self._lock = threading.Lock()

    @property
    def hashed_strings(self) -> dict[str, bool]:
        with self._lock:
            return {column: is_hashed for column, (is_hashed, _) in self._strings.items()}

    def warn_once(self, topic: str, message: str) -> None:
        with self._lock:
            is_new = topic not in self._warned
            self._warned.add(topic)
        if is_new:
            warnings.warn(message, RuntimeWarning, stacklevel=caller_level())

    def note_strings(self, slot: str, column: str, is_hashed: bool, path: str) -> None:
        """Item 7 would have two ids if one file held it as a number and another as a string."""
        with self._lock:
            was_hashed, other = self._strings.setdefault(column, (is_hashed, path))
        if is_hashed != was_hashed:
            strings, numbers = (path, other) if is_hashed else (other, path)
            raise DataError(
                f"the column {column!r} holds strings in {strings}, which would be hashed, and "
                f"numbers in {numbers}: set parse_strings=True to read both as numbers, or "
                "Slot(..., hashed=True) to hash both",
                path=path,
                slot=slot,
            )
