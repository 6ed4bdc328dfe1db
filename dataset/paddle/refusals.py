"""What Paddle's own readers say when they get one of our datasets before `install`."""

import sys
from functools import cache, wraps
from typing import Any, NoReturn

from fleetfeed.dataset.base import Dataset
from fleetfeed.errors import ConfigError


def refuse(reader: str, alternative: str) -> NoReturn:
    raise ConfigError(
        f"Paddle's {reader} reads only its own datasets: begin the program with "
        f"`import fleetfeed.paddle; fleetfeed.paddle.install()`, or {alternative}"
    )


def guard_data_loader() -> None:
    """That loader asks nothing of a dataset before it fails, with a message that has no cure."""
    if loader := getattr(sys.modules.get("paddle.base.reader"), "DatasetLoader", None):
        _guard(loader)


@cache
def _guard(loader: Any) -> None:
    unguarded = loader.__init__

    @wraps(unguarded)
    def guarded(self: Any, dataset: Any, *arguments: Any, **keywords: Any) -> None:
        if isinstance(dataset, Dataset):
            refuse("DataLoader", "pass each batch to fleetfeed.paddle.to_feed")
        unguarded(self, dataset, *arguments, **keywords)

    loader.__init__ = guarded
