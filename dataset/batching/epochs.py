"""All that a loader needs from a dataset."""

from abc import ABC, abstractmethod
from dataclasses import replace

from fleetfeed.dataset.batching.passes import Pass
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError

LOADER = "Loader"  # The name of its collective calls in errors.


class Epochs(ABC):
    """The epochs of a dataset as it is now, on some fleet."""

    settings: Settings

    def prepare(self, start: Position) -> None:  # noqa: B027
        """A collective call, after which one rank alone can count the steps."""

    @abstractmethod
    def steps(self, start: Position) -> int:
        """Of that whole epoch. It moves no row, and raises a `TypeError` if that cannot tell."""

    @abstractmethod
    def check(self, position: Position) -> None:
        """Raises for what can be told before the pass, which checks the rest."""

    @abstractmethod
    def open(self, start: Position) -> Pass:
        """The rest of that epoch, in equal steps. It is a collective call."""

    def _settings_at(self, start: Position) -> Settings:
        """An epoch that is not shuffled has every row, in its order."""
        settings = self.settings
        if start.shuffle:
            return settings
        last_batch = "keep" if settings.last_batch == "drop" else settings.last_batch
        return replace(settings, last_batch=last_batch, shuffle_buffer=0)


def refuse_state_in_dataset(has_state: bool) -> None:
    if has_state:
        raise ConfigError(
            "the dataset holds a state that its loader would ignore: pass it to the loader's "
            "load_state_dict, and not to the dataset's"
        )
