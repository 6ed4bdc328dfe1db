"""`read`: from files to a dataset in one call."""

from collections.abc import Iterable
from typing import Literal, overload

from typing_extensions import Unpack

from fleetfeed.common import checks
from fleetfeed.dataset.base import FilePath
from fleetfeed.dataset.fleets import process_fleet
from fleetfeed.dataset.formats.suffixes import format_of_files
from fleetfeed.dataset.options import AllOptions
from fleetfeed.dataset.paddle.datasets import QueueDataset
from fleetfeed.dataset.paddle.in_memory import InMemoryDataset
from fleetfeed.dataset.setting_values import UseVar
from fleetfeed.errors import ConfigError

Files = FilePath | Iterable[FilePath]


@overload
def read(
    files: Files,
    slots: UseVar,
    *,
    fleet: object = None,
    stream: Literal[False] = False,
    **settings: Unpack[AllOptions],
) -> InMemoryDataset: ...
@overload
def read(
    files: Files,
    slots: UseVar,
    *,
    fleet: object = None,
    stream: Literal[True],
    **settings: Unpack[AllOptions],
) -> QueueDataset: ...
@overload
def read(
    files: Files,
    slots: UseVar,
    *,
    fleet: object = None,
    stream: bool,
    **settings: Unpack[AllOptions],
) -> InMemoryDataset | QueueDataset: ...
def read(
    files: Files,
    slots: UseVar,
    *,
    fleet: object = None,
    stream: bool = False,
    **settings: Unpack[AllOptions],
) -> InMemoryDataset | QueueDataset:
    """Shares files out among the trainers, and loads this trainer's part.

    The dataset remembers its fleet, so its shuffles, selections and loaders need none.

    Args:
        files: A path, glob, directory or URL, or a list of them. Every trainer passes the same.
        slots: The `Slot`s to read.
        fleet: The default is the process's fleet, which is joined if need be. With `ff.ALONE`,
            this trainer reads all the files for itself.
        stream: Whether to return a `QueueDataset`, which reads the files afresh in each pass.
        **settings: Any [settings][fleetfeed.dataset.options.Options], such as `batch_size`.
            Without `data_format`, the files' suffix decides.

    Raises:
        ConfigError: An argument is wrong, or the suffixes do not tell one format.
        DataError: A file cannot be read, a line is bad, or the rows do not fit in memory.
        FleetError: The fleet could not be joined.

    Examples:
        >>> log = ff.read("clicks.txt", slots, data_format="multislot", batch_size=2)
        >>> [batch.size for batch in ff.Loader(log, seed=7)]
        [2, 2, 1]
    """
    if "use_var" in settings:
        raise ConfigError("read takes the slots as its second argument, and not as use_var")
    dataset = QueueDataset() if checks.flag("stream", stream) else InMemoryDataset()
    settings["use_var"] = slots
    dataset.init(**settings)
    dataset.set_filelist(files, share_among=process_fleet() if fleet is None else fleet)
    dataset._default_share = dataset._fleet
    if not settings.keys() & {"data_format", "data_feed_type", "data_feed_desc"}:
        data_format = format_of_files(dataset.get_filelist(), dataset._settings)
        dataset.update_settings(data_format=data_format)
    if isinstance(dataset, InMemoryDataset):
        dataset.load_into_memory()
    return dataset
