"""What a loader needs from each kind of dataset."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from fleetfeed.dataset.base import DatasetBase
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.errors import ConfigError
from fleetfeed.loader.state import LoaderState, Resume

OPERATION = "Loader"  # The name of its collective calls in errors.


class OpenPass(NamedTuple):
    batches: Iterator[Batch]
    steps: int | None  # A stream does not know.
    resume_after: Callable[[Any], Resume]  # Given a batch's bookmark.


class Source(ABC):
    @abstractmethod
    def open(self, start: LoaderState) -> OpenPass:
        """The rest of that epoch. It may make collective calls."""

    @abstractmethod
    def steps(self, state: LoaderState) -> int | None:
        """Of a whole epoch. After a load, the first call is a collective one."""

    @abstractmethod
    def check(self, resume: Resume) -> None:
        """Raises for what can be told before the pass, which checks the rest."""


def refuse_state_in_dataset(has_state: bool) -> None:
    if has_state:
        raise ConfigError(
            "the dataset holds a state that its loader would ignore: pass it to the loader's "
            "load_state_dict, and not to the dataset's"
        )


@contextmanager
def every_row_in_order(dataset: DatasetBase) -> Iterator[None]:
    """A pass that is opened in the block neither drops nor mixes rows, whatever the settings."""
    settings = dataset._settings
    last_batch = "keep" if settings.last_batch == "drop" else settings.last_batch
    dataset._settings = replace(settings, last_batch=last_batch, shuffle_buffer=0)
    try:
        yield
    finally:
        dataset._settings = settings
