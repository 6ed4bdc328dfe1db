"""The settings as users pass them, for editors and type checkers. settings.py checks them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

from fleetfeed.dataset.schema.slot import Slot
from fleetfeed.dataset.schema.variables import PaddleVariable

DataFormat = Literal["multislot", "slot:value", "value:slot", "criteo", "csv", "parquet"]
DataFeedType = Literal[
    "MultiSlotDataFeed",
    "MultiSlotInMemoryDataFeed",
    "SlotRecordInMemoryDataFeed",
    "MultiSlotFileInstantDataFeed",
]
LastBatch = Literal["keep", "drop", "pad"]
UseVar = Iterable[Slot | PaddleVariable]


class Descriptor(Protocol):
    """A `DataFeedDesc`, ours or Paddle's."""

    proto_desc: Any


class Options(TypedDict, total=False):
    """The settings that `init` takes besides its first four."""

    data_feed_desc: Descriptor | str | os.PathLike[str] | None
    data_format: DataFormat
    data_feed_type: DataFeedType
    delimiter: str
    column_names: Sequence[str]
    list_separator: str
    decimal: Literal[".", ","]
    multiline: bool
    missing_value: float | None
    on_error: Literal["raise", "skip"]
    max_errors: int
    storage_options: Mapping[str, Any]
    input_type: int
    extra_tokens: Literal["error", "ignore"]
    drop_zeros: bool
    parse_ins_id: bool
    parse_content: bool
    parse_logkey: bool
    fs_name: str
    fs_ugi: str
    download_cmd: str
    last_batch: LastBatch
    prefetch_batches: int
    queue_num: int
    memory_limit: int | None
    fleet_send_batch_size: int
    fleet_send_sleep_seconds: float
    merge_size: int | Literal["any"]
    uid_slot: str
    shuffle_by_uid: bool
    fea_eval: bool
    candidate_size: int


class AllOptions(Options, total=False):
    """The settings that `update_settings` takes."""

    batch_size: int
    thread_num: int
    use_var: UseVar
    pipe_command: str
