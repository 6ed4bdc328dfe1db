"""The clock of one wait: when to say whom it is for, and when to give up."""

import logging
import time

_log = logging.getLogger("fleetfeed")
_FIRST_REPORT_SECONDS = 10
_WARNING_SECONDS = 60


class Wait:
    def __init__(self, rank: int, activity: str, timeout: float) -> None:
        self._rank, self._activity, self._timeout = rank, activity, timeout
        self.restart()

    def restart(self) -> None:
        self._started = time.monotonic()
        self._next_report = min(_FIRST_REPORT_SECONDS, self._timeout / 4)

    @property
    def expired(self) -> bool:
        return self._waited >= self._timeout

    @property
    def report_due(self) -> bool:
        return self._waited >= self._next_report

    def report(self, awaited: str) -> None:
        waited = self._waited
        self._next_report = (
            2 * waited if waited >= _WARNING_SECONDS else min(2 * waited, _WARNING_SECONDS)
        )
        level = logging.WARNING if waited >= _WARNING_SECONDS else logging.INFO
        _log.log(
            level,
            "rank %d has waited %.0f s in %s for %s",
            self._rank,
            waited,
            self._activity,
            awaited,
        )

    @property
    def _waited(self) -> float:
        return time.monotonic() - self._started
