"""The errors that fleetfeed raises."""

from collections.abc import Iterable


class FleetFeedError(Exception):
    """The base class of all of fleetfeed's errors.

    Examples:
        >>> issubclass(ff.DataError, ff.FleetFeedError)
        True
    """


class ConfigError(FleetFeedError, ValueError):
    """A setting or an argument is wrong, or a call came at the wrong time.

    Examples:
        >>> ds.update_settings(batchsize=8)
        Traceback (most recent call last):
        fleetfeed.errors.ConfigError: there is no setting 'batchsize'; the nearest is 'batch_size'
    """


class ConfigTypeError(ConfigError, TypeError):
    """A ConfigError where Paddle raises a TypeError, which scripts may catch."""


class DataError(FleetFeedError):
    """The input cannot be read.

    Attributes:
        path (str | None): The file, if it is known.
        line (int | None): The line, or the row of a table, from 1, if it is known.
        slot (str | None): The slot's name, if it is known.

    Examples:
        >>> ds.update_settings(pipe_command="sed s/9/NULL/")
        >>> try:
        ...     ds.load_into_memory()
        ... except ff.DataError as error:
        ...     print(error.path, error.line, error.slot)
        clicks.txt 3 tags
    """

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
    """A call across trainers failed.

    Attributes:
        ranks (list[int]): The ranks at fault, in rising order.

    Examples:
        >>> try:
        ...     fleet.barrier_worker()
        ... except ff.FleetError as error:
        ...     print("lost", error.ranks)
    """

    def __init__(self, message: str, *, ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.ranks = sorted(set(ranks))


class ShuffleInDoubt(FleetError):
    """This trainer voted for a shuffle and never learned the decision.

    The dataset refuses to be read, counted or shuffled until it is loaded again. Every trainer must
    call `load_into_memory`.

    Examples:
        >>> try:
        ...     report = ds.global_shuffle(fleet)
        ... except ff.ShuffleInDoubt:
        ...     raise SystemExit("rank 0 is lost: restart the job and resume")
    """
