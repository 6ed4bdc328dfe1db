"""The arguments of one call of `train_from_dataset` or `infer_from_dataset`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from fleetfeed.common import checks
from fleetfeed.errors import ConfigError


class Fetches:
    """What is fetched from each step, and where it goes."""

    def __init__(
        self, printed: Sequence[Any] | None, labels: Sequence[str] | None, period: int, handler: Any
    ) -> None:
        self.printed = list(printed or [])
        self.labels = list(labels or map(_label_of, self.printed, count()))
        if len(self.labels) != len(self.printed):
            raise ConfigError("fetch_info needs one label for each item of fetch_list")
        self.period = checks.integer("print_period", period, 1)
        self.handler, self._handled_at = handler, time.monotonic()
        # Paddle lets a handler through that was given no dict, or None for a variable.
        given = handler.var_dict if handler and isinstance(handler.var_dict, dict) else {}
        watched = {name: each for name, each in given.items() if each is not None}
        self._watched = list(watched)
        self.fetched = [*self.printed, *watched.values()]

    def show(self, step: int, values: Sequence[Any]) -> None:
        printed = len(self.labels)
        if printed and step % self.period == 0:
            pairs = zip(self.labels, values[:printed], strict=True)
            shown = ", ".join(f"{label}:{np.array(value).ravel()}" for label, value in pairs)
            print(f"batch: [{step}], {shown}", flush=True)
        if self.handler and time.monotonic() - self._handled_at >= self.handler.period_secs:
            arrays = map(np.array, values[printed:])
            self.handler.handler(dict(zip(self._watched, arrays, strict=True)))
            self._handled_at = time.monotonic()


@dataclass(frozen=True)
class Run:
    exe: Any
    program: Any
    scope: Any
    thread: int
    debug: bool
    fetches: Fetches
    learns: bool


def _label_of(fetched: Any, index: int) -> str:
    return fetched if isinstance(fetched, str) else f"fetch_list[{index}]"
