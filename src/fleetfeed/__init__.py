"""Load ragged training data from text, shuffle it across trainers, and read it in batches."""

from importlib import import_module
from typing import TYPE_CHECKING

from fleetfeed.dataset.generator import MultiSlotDataGenerator, MultiSlotStringDataGenerator
from fleetfeed.errors import ConfigError, DataError, FleetError, FleetFeedError, ShuffleInDoubt

__version__ = "0.1.0"

__all__ = [
    "Batch",
    "ConfigError",
    "DataError",
    "DatasetBase",
    "Fleet",
    "FleetError",
    "FleetFeedError",
    "InMemoryDataset",
    "MultiSlotDataGenerator",
    "MultiSlotStringDataGenerator",
    "Ragged",
    "ShuffleInDoubt",
    "ShuffleReport",
    "Slot",
    "init",
]

# A generator script starts once per file, so whatever needs numpy or gRPC loads on first use.
_LAZY_MODULES = {
    "Batch": "dataset.batch",
    "DatasetBase": "dataset.base",
    "Fleet": "client.fleet",
    "InMemoryDataset": "dataset.in_memory",
    "Ragged": "dataset.batch",
    "ShuffleReport": "dataset.report",
    "Slot": "dataset.slot",
    "init": "client.fleet",
}

if TYPE_CHECKING:
    from fleetfeed.client.fleet import Fleet, init
    from fleetfeed.dataset.base import DatasetBase
    from fleetfeed.dataset.batch import Batch, Ragged
    from fleetfeed.dataset.in_memory import InMemoryDataset
    from fleetfeed.dataset.report import ShuffleReport
    from fleetfeed.dataset.slot import Slot
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'fleetfeed' has no attribute {name!r}")
        return getattr(import_module(f"fleetfeed.{_LAZY_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
