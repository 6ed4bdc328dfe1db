"""The errors that fleetfeed raises."""

from collections.abc import Iterable


class FleetFeedError(Exception):
    """The base of every error below."""


class ConfigError(FleetFeedError, ValueError):
    """A setting or an argument is wrong, or a call came at the wrong time."""


class ConfigTypeError(ConfigError, TypeError):
    """A ConfigError where Paddle raises a TypeError, which scripts may catch."""


class DataError(FleetFeedError):
    """Input could not be read. `path`, `line` (from 1) and `slot` are None where unknown."""

    def __init__(
        self,
        message: str,
        *,
        path: str | None = None,
        line: int | None = None,
        slot: str | None = None,
    ) -> None:
        super().__init__(message)
        self.path = path
        self.line = line
        self.slot = slot

    def __str__(self) -> str:
        place = [
            self.path,
            None if self.line is None else f"line {self.line}",
            None if self.slot is None else f"slot {self.slot!r}",
        ]
        return ": ".join(filter(None, [", ".join(filter(None, place)), super().__str__()]))


class FleetError(FleetFeedError):
    """A call across trainers failed. `ranks` lists those at fault, in rising order."""

    def __init__(self, message: str, *, ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.ranks = sorted(set(ranks))


class ShuffleInDoubt(FleetError):
    """This trainer voted for a shuffle and never learned the decision. All must load again."""
