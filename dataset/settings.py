"""A dataset's settings. After a change here, `make options` writes the typed keywords again."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Final, Literal, NamedTuple

from typing_extensions import Self

from fleetfeed.common import checks
from fleetfeed.dataset import setting_values as values
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.computed import Computed
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable, variable_list, within_layout
from fleetfeed.dataset.setting import Compared, Setting, declared_in, setting
from fleetfeed.dataset.setting_values import DataFeedType, DataFormat, LastBatch, Transport
from fleetfeed.errors import ConfigError

MEMORY_FEED: Final = "MultiSlotInMemoryDataFeed"
BINARY_FEED: Final = "MultiSlotFileInstantDataFeed"


class Grouping(NamedTuple):
    by: str
    order_by: str | None

    def __str__(self) -> str:
        """The checksum in a saved state depends on this text, so it never changes."""
        return f"groups by {self.by!r}" + (
            f" in order of {self.order_by!r}" if self.order_by else ""
        )


class Batching(NamedTuple):
    """What a batch holds."""

    size: int
    splits_groups: bool = False  # Then the size counts rows, even if they are in groups.
    counts_members: bool = False  # A shuffle counts the groups' rows, so that they can be split.
    finish: Callable[[Batch], None] | None = None  # Done to each batch, after its features.


@dataclass(frozen=True)
class Settings:
    batch_size: int = setting(
        1,
        "Rows per batch. 1 by default.",
        check=values.integer(1),
        in_cache_key=False,
        compared=Compared.STEPS,
    )
    thread_num: int = setting(
        1,
        "Threads that read files and build batches, which affects only the speed. 1 by default.",
        check=values.thread_count,
        in_cache_key=False,
    )
    use_var: tuple[Variable, ...] = setting(
        (),
        "The `Slot`s or Paddle variables to read, in the order of a line.",
        check=variable_list,
        accepts="UseVar",
    )
    pipe_command: str = setting(
        "cat", 'A shell command that converts each file. The default, "cat", runs nothing.'
    )
    data_format: DataFormat = setting(
        "multislot",
        'How files are parsed: "multislot", "slot:value", "value:slot", "criteo", "csv", '
        '"libsvm", "libffm", "jsonl", "parquet", "orc", "arrow" or "tfrecord". The default is '
        '"multislot", or in `read` what the files\' suffix says.',
        compared=Compared.SHARED_FILES,
    )
    data_feed_type: DataFeedType = setting(
        "MultiSlotDataFeed",
        '"MultiSlotFileInstantDataFeed" reads binary records. Paddle\'s other three names all '
        "read text. The default depends on the dataset's class.",
        in_cache_key=False,
        is_paddles=True,
    )
    delimiter: str = setting(
        "",
        "What stands between CSV cells: up to eight characters. By default, comma, semicolon, "
        "tab, `|`, `::` and Hive's Ctrl-A are tried.",
        check=values.delimiter,
    )
    quote: str = setting(
        '"',
        'The character around CSV cells. `"` by default; "" if quotes are plain text.',
        check=values.quoting_mark,
        compared=Compared.SHARED_FILES,
    )
    escape: str = setting(
        "",
        "The character before a quote inside a quoted cell, such as Spark's backslash. By "
        'default, such a quote is doubled. With `quote=""`, it escapes delimiters.',
        check=values.quoting_mark,
        compared=Compared.SHARED_FILES,
    )
    column_names: tuple[str, ...] = setting(
        (),
        "The names of the columns, for CSV files without a header.",
        check=checks.names,
        accepts="Sequence[str]",
        compared=Compared.SHARED_FILES,
    )
    header: Literal["auto", "none", "once", "repeated"] = setting(
        "auto",
        'Whether CSV files have a header: "none", "once", or "repeated" in files that were joined. '
        'With "auto", the default, a file that does not tell is an error.',
        compared=Compared.SHARED_FILES,
    )
    index_column: bool | None = setting(
        None,
        "Whether CSV rows begin with an index that has no name in the header, as R writes "
        "them. With None, the default, such rows are an error.",
        check=values.optional(checks.flag),
        compared=Compared.SHARED_FILES,
    )
    list_separator: str = setting(
        "",
        "The `separator` of every slot that can hold several values and has none of its own, such "
        'as "|" for `1|2|3`. Unset by default.',
        compared=Compared.SHARED_FILES,
    )
    decimal: Literal[".", ","] = setting(
        ".", 'The decimal mark in text: "." (the default) or ",".', compared=Compared.SHARED_FILES
    )
    multiline: bool = setting(
        False,
        "Quoted CSV cells may hold line breaks anywhere. Such a file is never split among "
        "threads or ranks. Set it only if an error asks for it. False by default.",
    )
    missing_value: float | None = setting(
        None,
        "Stands for a missing value in a dense slot of floats that has no `default`. With None, "
        "the default, that is an error, or 0 in Criteo's format.",
        check=values.missing_value,
        compared=Compared.VALUES,
    )
    null_values: tuple[str, ...] | None = setting(
        None,
        "The words that mean a missing value in any slot, besides an empty cell and `\\N`. By "
        "default, `NA`, `NULL` and their kin do, but not in slots of text.",
        check=values.optional(checks.names),
        accepts="Sequence[str] | None",
        compared=Compared.SHARED_FILES,
    )
    time_format: str | Mapping[str, str] = setting(
        "",
        'How times are spelt besides ISO 8601, as for `strptime`: "%d/%m/%Y %H:%M". For times '
        'of digits alone, map slots to their formats: `{"hour": "%y%m%d%H"}`.',
        check=values.time_format,
        compared=Compared.SHARED_FILES,
    )
    id_base: int | None = setting(
        None,
        "The base of the ids in Criteo's format: 16 or 10. With None, the default, the files tell, "
        "and must agree.",
        check=values.id_base,
        accepts="Literal[10, 16] | None",
        compared=Compared.SHARED_FILES,
    )
    on_error: Literal["raise", "skip"] = setting(
        "raise", 'What a bad line does: "raise" (the default) or "skip".'
    )
    max_errors: int = setting(
        100,
        "The most lines that one trainer skips in a load or pass. 100 by default.",
        check=values.integer(0, 2**62),
        in_cache_key=False,
    )
    storage_options: Mapping[str, Any] = setting(
        {},
        "Passed to fsspec for URLs, for example an endpoint or credentials.",
        check=values.storage_options,
        in_cache_key=False,
        is_secret=True,
    )
    input_type: int = setting(
        0,
        "With 1, each line is a whole batch. 0 by default.",
        check=values.integer(0, 1),
        is_paddles=True,
    )
    extra_tokens: Literal["error", "ignore"] = setting(
        "error",
        'What to do with anything after a line\'s last slot or column: "error" (the default) '
        'or "ignore".',
    )
    drop_zeros: bool = setting(
        False,
        "Remove the id 0, and floats below 1e-6 in magnitude, from ragged slots, and put one "
        "0 into a slot that is then empty, as Paddle does in memory. False by default.",
        is_paddles=True,
    )
    parse_ins_id: bool = setting(
        False,
        "Each row has an instance id, for `batch.ins_ids`. False by default.",
        is_paddles=True,
    )
    parse_content: bool = setting(
        False,
        "Each row has a content field, for `batch.contents`. False by default.",
        is_paddles=True,
    )
    parse_logkey: bool = setting(
        False,
        "Each row has a logkey, for `batch.search_ids` and others. False by default.",
        is_paddles=True,
    )
    fs_name: str = setting(
        "",
        "Hadoop's `fs.default.name`, for `hdfs:` and `afs:` paths. Unset by default.",
        in_cache_key=False,
        is_paddles=True,
    )
    fs_ugi: str = setting(
        "",
        "Hadoop's `hadoop.job.ugi`. Unset by default.",
        in_cache_key=False,
        is_secret=True,
        is_paddles=True,
    )
    download_cmd: str = setting(
        "cat",
        'A command that prints such a file. The default, "cat", uses hadoop.',
        check=values.download_cmd,
        is_paddles=True,
    )
    last_batch: LastBatch = setting(
        "keep",
        'What to do with rows that do not fill a batch: "keep" (the default), "drop" or "pad".',
        in_cache_key=False,
        compared=Compared.STEPS,
    )
    prefetch_batches: int = setting(
        2,
        "How many batches are built ahead, by as many threads, up to `thread_num`. 2 by default; "
        "0 for none.",
        check=values.integer(0),
        in_cache_key=False,
    )
    shuffle_buffer: int = setting(
        0,
        "A `QueueDataset` shuffles this many consecutive rows at a time, by the seed and "
        "epoch of `shuffle_files`. With 0, the default, rows come in the order of their file.",
        check=values.integer(0),
        in_cache_key=False,
    )
    memory_limit: int | None = setting(
        None,
        "The most bytes that the dataset may take, for its rows or its `shuffle_buffer` and for "
        "the work of any call. Batches and other results come on top. By default, the available "
        "memory.",
        check=values.byte_limit,
        in_cache_key=False,
    )
    spill_dir: str | None = setting(
        None,
        "A folder on a disk, for whatever passes `memory_limit`, in a stream too. That is then "
        "by default half of this trainer's part of the available memory. With None, the default, "
        "such a call is refused.",
        check=values.folder,
        accepts="str | os.PathLike[str] | None",
        in_cache_key=False,
    )
    cache_dir: str | None = setting(
        None,
        "A folder that keeps each file's parsed rows, so that later loads and passes, in this "
        "job or another, need not parse it again. None by default.",
        check=values.folder,
        accepts="str | os.PathLike[str] | None",
        in_cache_key=False,
    )
    cache_limit: int | None = setting(
        None,
        "The most bytes in that folder. The least recently used entries go first. With None, "
        "the default, there is no limit.",
        check=values.byte_limit,
        in_cache_key=False,
    )
    cache_tag: str = setting(
        "",
        "Any text, which becomes part of an entry's key. A `pipe_command` needs one: change "
        "it whenever the command's script does.",
    )
    transport: Transport | None = setting(
        None,
        'With "grpc", a shuffle sends every row by gRPC. With "auto", the trainers of one '
        "host share memory instead. The default is the variable FLEETFEED_TRANSPORT, or else "
        '"auto".',
        check=values.transport,
        accepts="Transport",
        in_cache_key=False,
    )
    fleet_send_batch_size: int | Literal["auto"] | None = setting(
        None,
        'The most rows in one gRPC message of a shuffle. With None, the default, or "auto", each '
        "message is filled up to 1 MiB.",
        check=values.send_batch_size,
        in_cache_key=False,
        is_paddles=True,
    )
    fleet_send_sleep_seconds: float | None = setting(
        None,
        "A pause after each gRPC message to a peer. None by default.",
        check=values.optional(checks.seconds),
        in_cache_key=False,
        is_paddles=True,
    )
    merge_size: int | None = setting(
        None,
        'Merge each group of this many rows with the same instance id, or of "any" number, in '
        "the first global shuffle. Set it before the load. -1, the default, is off.",
        check=values.merge_size,
        accepts='int | Literal["any"]',
        in_cache_key=False,
        is_paddles=True,
    )
    uid_slot: str = setting(
        "",
        "The slot that holds the user id, for `shuffle_by_uid`.",
        in_cache_key=False,
        is_paddles=True,
    )
    shuffle_by_uid: bool = setting(
        False,
        "Send all rows with the same uid to the same trainer. False by default.",
        in_cache_key=False,
        is_paddles=True,
    )
    group_by: str | None = setting(
        None,
        'A slot with one id or string, or "search_id" for the logkey\'s. A shuffle then moves all '
        "rows with the same value as one, and `batch_size` counts such groups. None by "
        "default.",
        check=values.optional(checks.text),
        in_cache_key=False,
    )
    order_by: str | None = setting(
        None,
        "A slot with one value, by which a group's rows rise. Ties, and all rows if it is "
        "None, the default, keep the order of the files.",
        check=values.optional(checks.text),
        in_cache_key=False,
    )
    features: Computed | None = None  # Only `set_features` sets it.

    @property
    def _declared(self) -> Mapping[str, Setting]:
        settings_class: type = type(self)
        return declared_in(settings_class)

    @property
    def binary(self) -> bool:
        return self.data_feed_type == BINARY_FEED

    @property
    def pipes(self) -> bool:
        return self.pipe_command.strip() not in ("", "cat")

    @property
    def merges(self) -> bool:
        return self.merge_size is not None

    @property
    def grouping(self) -> Grouping | None:
        return Grouping(self.group_by, self.order_by) if self.group_by else None

    @property
    def batching(self) -> Batching:
        return Batching(self.batch_size)

    @property
    def features_digest(self) -> str:
        return self.features._digest if self.features else "none"

    @property
    def rows_per_message(self) -> int:
        size = self.fleet_send_batch_size
        return size if isinstance(size, int) else sys.maxsize

    @property
    def may_share_memory(self) -> bool:
        return (self.transport or _default_transport()) == "auto"

    @property
    def cache_key(self) -> dict[str, object]:
        declared = self._declared
        return {name: getattr(self, name) for name in declared if declared[name].in_cache_key}

    def is_set(self, name: str) -> bool:
        """Whether it differs from its default."""
        return bool(getattr(self, name) != getattr(type(self)(), name))

    def terms(self, compared: Compared) -> dict[str, str]:
        declared = self._declared
        names = [name for name in declared if declared[name].compared is compared]
        return {name: ascii(getattr(self, name)) for name in names}

    def updated(self, changes: Mapping[str, object]) -> Self:
        declared = self._declared
        checked: dict[str, Any] = {}
        for name, value in changes.items():
            if name not in declared:
                nearest = get_close_matches(name, declared, n=1, cutoff=0)[0]
                raise ConfigError(f"there is no setting {name!r}; the nearest is {nearest!r}")
            checked[name] = declared[name].check(name, value)
        if "use_var" in checked:
            checked["use_var"] = within_layout(checked["use_var"], self.use_var)
        return replace(self, **checked)

    def schema(self, has_names: bool = True) -> Schema:
        """`has_names` is whether the format names the fields of a record."""
        parsed = {
            "ins_id": self.parse_ins_id or self.merges,
            "content": self.parse_content,
            "logkey": self.parse_logkey,
        }
        texts = [name for name in parsed if parsed[name]]
        slots = [each.in_batches_of(self.batch_size) for each in self.use_var]
        return Schema(texts, slots, has_names, self.binary, self.input_type == 1, self.drop_zeros)

    def require_batchable(self, schema: Schema) -> None:
        """The rows may have been loaded under other settings than these."""
        if schema.line_is_batch and self.batch_size != 1:
            raise ConfigError("the data was loaded with input_type=1, so batch_size must be 1")
        if self.last_batch == "pad" and not schema.can_pad:
            raise ConfigError('last_batch="pad" needs input_type=0 and dense slots of fixed shape')

    def require_consistent(self) -> None:
        """Not part of `updated`, since Paddle's setters change one setting at a time."""
        _default_transport()  # A misspelt variable should fail before the load, not after it.
        if self.input_type == 1 and self.batch_size != 1:
            raise ConfigError(
                f"with input_type=1 a line is a batch, so batch_size must be 1: {self.batch_size}"
            )
        if self.input_type == 1 and (self.merges or self.last_batch == "pad"):
            raise ConfigError("with input_type=1 a line is a batch, and cannot be merged or padded")
        if self.grouping and (self.merges or self.shuffle_by_uid or self.input_type == 1):
            raise ConfigError("groups do not go with merge_size, shuffle_by_uid or input_type=1")
        if self.order_by and not self.grouping:
            raise ConfigError("order_by orders the rows of a group, so it needs group_by")
        if set(self.delimiter) & {self.quote, self.escape}:
            raise ConfigError("the delimiter must not hold the quote or the escape")
        ids = {
            each.name
            for each in self.use_var
            if each.dtype in ("int64", "time") and not each.hashed
        }
        if not isinstance(self.time_format, str) and (others := self.time_format.keys() - ids):
            raise ConfigError(
                f"time_format names {min(others)!r}, which is no slot of times or plain ids"
            )
        if self.merges and (guessed := [each.name for each in self.use_var if each.guessed]):
            raise ConfigError(
                "merging treats dense and ragged slots differently, and Paddle 3's variable "
                f"{guessed[0]!r} does not say which it is: declare it with fleetfeed.Slot"
            )


def _default_transport() -> str:
    variable = os.environ.get("FLEETFEED_TRANSPORT", "").strip().lower() or "auto"
    return values.transport("FLEETFEED_TRANSPORT", variable)
