"""Load ragged training data from text, shuffle it across trainers, and read it in batches."""

from importlib import import_module
from typing import TYPE_CHECKING

from fleetfeed import _moved, _zlib
from fleetfeed.dataset.paddle.generator import MultiSlotDataGenerator, MultiSlotStringDataGenerator
from fleetfeed.errors import ConfigError, DataError, FleetError, FleetFeedError, ShuffleInDoubt

__version__ = "0.9.0"
_moved.install()
_zlib.mend()

__all__ = [
    "ALONE",
    "Batch",
    "ConfigError",
    "DataError",
    "DataFeedDesc",
    "DataFeeder",
    "DatasetBase",
    "DatasetFactory",
    "Expression",
    "Features",
    "FeedVar",
    "FileInstantDataset",
    "Fleet",
    "FleetError",
    "FleetFeedError",
    "InMemoryDataset",
    "Loader",
    "MultiSlotDataGenerator",
    "MultiSlotStringDataGenerator",
    "Profile",
    "QueueDataset",
    "Ragged",
    "ShuffleInDoubt",
    "ShuffleReport",
    "SkippedLines",
    "Slot",
    "SlotProfile",
    "Statistics",
    "Vocabulary",
    "col",
    "concat",
    "criteo_slots",
    "cross",
    "init",
    "later_rows",
    "negatives",
    "read",
    "train_from_dataset",
    "write_tdm_tree",
]

# A generator script starts once per file, so whatever needs numpy or gRPC loads on first use.
_LAZY_MODULES = {
    "ALONE": "dataset.shuffle.alone",
    "Batch": "dataset.schema.batch",
    "DataFeedDesc": "dataset.paddle.descriptor",
    "DataFeeder": "dataset.paddle.feeder",
    "DatasetBase": "dataset.paddle.datasets",
    "DatasetFactory": "dataset.paddle.factory",
    "Expression": "dataset.features.expression",
    "Features": "dataset.features.features",
    "FeedVar": "dataset.paddle.feeder",
    "FileInstantDataset": "dataset.paddle.datasets",
    "Fleet": "client.fleet",
    "InMemoryDataset": "dataset.paddle.in_memory",
    "Loader": "loader",
    "Profile": "dataset.profiling.profile",
    "QueueDataset": "dataset.paddle.datasets",
    "Ragged": "dataset.schema.ragged",
    "ShuffleReport": "dataset.shuffle.report",
    "SkippedLines": "dataset.loading.bad_lines",
    "Slot": "dataset.schema.slot",
    "SlotProfile": "dataset.profiling.slot_profile",
    "Statistics": "dataset.features.statistics",
    "Vocabulary": "dataset.features.vocabulary",
    "col": "dataset.features.expression",
    "criteo_slots": "dataset.formats.criteo",
    "concat": "dataset.selecting",
    "cross": "dataset.features.expression",
    "init": "client.fleet",
    "later_rows": "dataset.features.expression",
    "negatives": "dataset.features.expression",
    "read": "dataset.read",
    "train_from_dataset": "training",
    "write_tdm_tree": "dataset.paddle.tree",
}
_ADAPTERS = ("metrics", "paddle", "prometheus", "torch")

if TYPE_CHECKING:
    from fleetfeed.client.fleet import Fleet, init
    from fleetfeed.dataset.features.expression import Expression, col, cross, later_rows, negatives
    from fleetfeed.dataset.features.features import Features
    from fleetfeed.dataset.features.statistics import Statistics
    from fleetfeed.dataset.features.vocabulary import Vocabulary
    from fleetfeed.dataset.formats.criteo import criteo_slots
    from fleetfeed.dataset.loading.bad_lines import SkippedLines
    from fleetfeed.dataset.paddle.datasets import DatasetBase, FileInstantDataset, QueueDataset
    from fleetfeed.dataset.paddle.descriptor import DataFeedDesc
    from fleetfeed.dataset.paddle.factory import DatasetFactory
    from fleetfeed.dataset.paddle.feeder import DataFeeder, FeedVar
    from fleetfeed.dataset.paddle.in_memory import InMemoryDataset
    from fleetfeed.dataset.paddle.tree import write_tdm_tree
    from fleetfeed.dataset.profiling.profile import Profile
    from fleetfeed.dataset.profiling.slot_profile import SlotProfile
    from fleetfeed.dataset.read import read
    from fleetfeed.dataset.schema.batch import Batch
    from fleetfeed.dataset.schema.ragged import Ragged
    from fleetfeed.dataset.schema.slot import Slot
    from fleetfeed.dataset.selecting import concat
    from fleetfeed.dataset.shuffle.alone import ALONE
    from fleetfeed.dataset.shuffle.report import ShuffleReport
    from fleetfeed.loader import Loader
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
