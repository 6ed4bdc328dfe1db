"""The clock of one wait: when to say whom it is for, and when to give up."""

import logging
import time

from fleetfeed.common.messages import name_ranks
from fleetfeed.errors import FleetError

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
        is_long = (waited := self._waited) >= _WARNING_SECONDS
        self._next_report = 2 * waited if is_long else min(2 * waited, _WARNING_SECONDS)
        log = _log.warning if is_long else _log.info
        log("rank %d has waited %.0f s in %s for %s", self._rank, waited, self._activity, awaited)

    def standstill(self, awaited: set[int]) -> FleetError:
        """The error once a wait for rows has expired."""
        return FleetError(
            f"no rows moved between rank {self._rank} and {name_ranks(awaited)} within the "
            f"timeout of {self._timeout:g} s",
            ranks=awaited,
        )

    def go_on_joining(self, awaited: str, ranks: list[int]) -> None:
        """Reports the wait if that is due, and raises once it is over."""
        if self.expired:
            message = f"gave up after the join_timeout of {self._timeout:g} s, still waiting for "
            raise FleetError(message + awaited, ranks=ranks)
        if self.report_due:
            self.report(awaited)

    @property
    def _waited(self) -> float:
        return time.monotonic() - self._started
