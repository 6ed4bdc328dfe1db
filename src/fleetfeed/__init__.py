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
    "DataFeedDesc",
    "DataFeeder",
    "DatasetBase",
    "DatasetFactory",
    "FeedVar",
    "FileInstantDataset",
    "Fleet",
    "FleetError",
    "FleetFeedError",
    "InMemoryDataset",
    "MultiSlotDataGenerator",
    "MultiSlotStringDataGenerator",
    "QueueDataset",
    "Ragged",
    "ShuffleInDoubt",
    "ShuffleReport",
    "SkippedLines",
    "Slot",
    "criteo_slots",
    "init",
    "train_from_dataset",
    "write_tdm_tree",
]

# A generator script starts once per file, so whatever needs numpy or gRPC loads on first use.
_LAZY_MODULES = {
    "Batch": "dataset.batch",
    "DataFeedDesc": "dataset.descriptor",
    "DataFeeder": "feeder",
    "DatasetBase": "dataset.base",
    "DatasetFactory": "dataset.legacy",
    "FeedVar": "feeder",
    "FileInstantDataset": "dataset.streaming",
    "Fleet": "client.fleet",
    "InMemoryDataset": "dataset.in_memory",
    "QueueDataset": "dataset.streaming",
    "Ragged": "dataset.ragged",
    "ShuffleReport": "dataset.report",
    "SkippedLines": "dataset.bad_lines",
    "Slot": "dataset.slot",
    "criteo_slots": "dataset.criteo",
    "init": "client.fleet",
    "train_from_dataset": "training",
    "write_tdm_tree": "dataset.tree",
}
_ADAPTERS = ("paddle", "prometheus", "torch")

if TYPE_CHECKING:
    from fleetfeed.client.fleet import Fleet, init
    from fleetfeed.dataset.bad_lines import SkippedLines
    from fleetfeed.dataset.base import DatasetBase
    from fleetfeed.dataset.batch import Batch
    from fleetfeed.dataset.criteo import criteo_slots
    from fleetfeed.dataset.descriptor import DataFeedDesc
    from fleetfeed.dataset.in_memory import InMemoryDataset
    from fleetfeed.dataset.legacy import DatasetFactory
    from fleetfeed.dataset.ragged import Ragged
    from fleetfeed.dataset.report import ShuffleReport
    from fleetfeed.dataset.slot import Slot
    from fleetfeed.dataset.streaming import FileInstantDataset, QueueDataset
    from fleetfeed.dataset.tree import write_tdm_tree
    from fleetfeed.feeder import DataFeeder, FeedVar
    from fleetfeed.training import train_from_dataset
else:

    def __getattr__(name: str) -> object:
        if name in _ADAPTERS:
            return import_module(f"fleetfeed.{name}")
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module 'fleetfeed' has no attribute {name!r}")
        # Kept, since a training loop may name `fleetfeed.Ragged` for every slot of every batch.
        found = globals()[name] = getattr(import_module(f"fleetfeed.{_LAZY_MODULES[name]}"), name)
        return found

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
