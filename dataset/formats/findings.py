"""What the reader threads of one load or pass tell each other, and the user."""

import threading
import warnings

from fleetfeed.common.frames import caller_level
from fleetfeed.errors import DataError

_BASES = {10: "decimal", 16: "hexadecimal"}


class Findings:
    def __init__(self) -> None:
        self.id_base: int | None = None  # Of Criteo's ids, once a file has shown it.
        self._path_with_base = ""
        self.cut_times: set[str] = set()  # The slots whose times have lost fractions of a second.
        # Each has a slot, a field of its `Reading`, and what some file has shown that to be.
        self.readings: set[tuple[str, str, bool]] = set()
        self._warned: set[str] = set()
        self._lock = threading.Lock()

    def warn_once(self, topic: str, message: str) -> None:
        with self._lock:
            is_new = topic not in self._warned
            self._warned.add(topic)
        if is_new:
            warnings.warn(message, RuntimeWarning, stacklevel=caller_level())

    def note_cut_time(self, slot: str) -> None:
        self.cut_times.add(slot)

    def note_reading(self, slot: str, field: str, value: bool) -> None:
        self.readings.add((slot, field, value))

    def note_id_base(self, base: int, path: str) -> None:
        """The id 10 must not be 16 in one file and 10 in the next."""
        with self._lock:
            if self.id_base is None:
                self.id_base, self._path_with_base = base, path
        if base != self.id_base:
            raise DataError(
                f"the ids look {_BASES[base]} here, but {_BASES[self.id_base]} in "
                f"{self._path_with_base}: set id_base to 16 or 10",
                path=path,
            )
