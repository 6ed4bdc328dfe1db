"""Features as settings and passes know them. `dataset/features` has the rest."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from fleetfeed import _native
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable


class Compiled(NamedTuple):
    program: _native.Program | None
    schema: Schema  # Of the batches that it makes.
    draws: bool = False  # It draws negatives, for which its `BatchMaker` needs `Draws`.


class Computed(Protocol):
    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]: ...

    @property
    def _digest(self) -> str:
        """Equal for features that give equal values."""

    def _adopt(self, schema: Schema) -> Compiled:
        """For making batches of these slots. Raises `ConfigError` unless the features fit them."""

    def _plan(
        self, dataset: object, slots: Iterable[Variable], order_by: str | None, keeps_last: bool
    ) -> None:
        """Notes the slots of a dataset's next batches, since a request must be read as they are.

        They replace those that it planned before, unless it `keeps_last`.
        """
