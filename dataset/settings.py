"""A dataset's settings once they are checked, with their defaults. options.py describes each."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from numbers import Real
from typing import Any, Final, Literal, NamedTuple, get_args, get_origin, get_type_hints

from fleetfeed.common import checks
from fleetfeed.dataset.options import AllOptions, DataFeedType, DataFormat, LastBatch, Transport
from fleetfeed.dataset.schema.computed import Computed
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable, variable_list, within_layout
from fleetfeed.errors import ConfigError

MEMORY_FEED: Final = "MultiSlotInMemoryDataFeed"
BINARY_FEED: Final = "MultiSlotFileInstantDataFeed"
ANY_GROUP_SIZE = 0
_ROWS_PER_MESSAGE = 1024


class Grouping(NamedTuple):
    by: str
    order_by: str | None

    def __str__(self) -> str:
        """The checksum in a saved state depends on this text, so it never changes."""
        return f"groups by {self.by!r}" + (
            f" in order of {self.order_by!r}" if self.order_by else ""
        )


@dataclass(frozen=True)
class Settings:
    batch_size: int = 1
    thread_num: int = 1
    use_var: tuple[Variable, ...] = ()
    pipe_command: str = "cat"
    data_format: DataFormat = "multislot"
    data_feed_type: DataFeedType = "MultiSlotDataFeed"
    delimiter: str = ""
    quote: str = '"'
    escape: str = ""
    column_names: tuple[str, ...] = ()
    index_column: bool | None = None
    list_separator: str = ""
    decimal: str = "."
    multiline: bool = False
    missing_value: float | None = None
    null_values: tuple[str, ...] | None = None
    time_format: str | Mapping[str, str] = ""
    parse_strings: bool = False
    on_error: str = "raise"
    max_errors: int = 100
    storage_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    input_type: int = 0
    extra_tokens: str = "error"
    drop_zeros: bool = False
    parse_ins_id: bool = False
    parse_content: bool = False
    parse_logkey: bool = False
    fs_name: str = ""
    fs_ugi: str = field(default="", repr=False)
    download_cmd: str = "cat"
    last_batch: LastBatch = "keep"
    prefetch_batches: int = 2
    shuffle_buffer: int = 0
    memory_limit: int | None = None
    spill_dir: str | None = None
    cache_dir: str | None = None
    cache_limit: int | None = None
    cache_tag: str = ""
    # These three are None until they are given.
    transport: Transport | None = None
    fleet_send_batch_size: int | Literal["auto"] | None = None
    fleet_send_sleep_seconds: float | None = None
    merge_size: int | None = None  # None for no merging.
    uid_slot: str = ""
    shuffle_by_uid: bool = False
    group_by: str | None = None
    order_by: str | None = None
    enable_pv_merge: bool = False
    merge_by_sid: bool = True
    pv_batch_size: int = 32
    rank_offset: str = "rank_offset"
    fea_eval: bool = False
    candidate_size: int = 10000
    features: Computed | None = None  # Only `set_features` sets it.
    phase: int | None = None  # Of page views. Only their methods set it.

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
        by = "search_id" if self.enable_pv_merge and self.merge_by_sid else self.group_by
        return Grouping(by, self.order_by) if by else None

    @property
    def features_digest(self) -> str:
        return self.features._digest if self.features else "none"

    @property
    def rows_per_message(self) -> int:
        size = self.fleet_send_batch_size or _ROWS_PER_MESSAGE
        return sys.maxsize if size == "auto" else size

    @property
    def may_share_memory(self) -> bool:
        """Whoever sets the size or the pace of messages expects messages."""
        transport = self.transport or _default_transport()
        pace = self.fleet_send_batch_size, self.fleet_send_sleep_seconds
        return transport == "auto" and pace == (None, None)

    def updated(self, changes: Mapping[str, object]) -> "Settings":
        checked: dict[str, Any] = {}
        for given, value in changes.items():
            if (name := _ALIASES.get(given, given)) not in _TYPES:
                nearest = get_close_matches(name, _TYPES, n=1, cutoff=0)[0]
                raise ConfigError(f"there is no setting {name!r}; the nearest is {nearest!r}")
            value = _check_for(name)(given, value)
            if name in checked and checked[name] != value:
                raise ConfigError(f"{name} is given twice, under two names, and the values differ")
            checked[name] = value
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
        if self.enable_pv_merge and self.group_by not in (None, "search_id"):
            raise ConfigError("page views are groups by search id, so group_by cannot be another")
        if self.order_by and not self.grouping:
            raise ConfigError("order_by orders the rows of a group, so it needs group_by")
        if set(self.delimiter) & {self.quote, self.escape}:
            raise ConfigError("the delimiter must not hold the quote or the escape")
        ids = {each.name for each in self.use_var if each.dtype == "int64" and not each.hashed}
        if not isinstance(self.time_format, str) and (others := self.time_format.keys() - ids):
            raise ConfigError(f"time_format names {min(others)!r}, which is no unhashed int64 slot")
        if self.merges and (guessed := [each.name for each in self.use_var if each.guessed]):
            raise ConfigError(
                "merging treats dense and ragged slots differently, and Paddle 3's variable "
                f"{guessed[0]!r} does not say which it is: declare it with fleetfeed.Slot"
            )


def _default_transport() -> object:
    variable = os.environ.get("FLEETFEED_TRANSPORT", "").strip().lower() or "auto"
    return _check_for("transport")("FLEETFEED_TRANSPORT", variable)


def _byte_limit(name: str, value: object) -> int | None:
    return None if value is None else checks.integer(f"{name} (in bytes)", value, 1, 2**62)


def _folder(name: str, value: object) -> str | None:
    """Absolute, so that it stays the same folder if the process changes its own."""
    if value is None:
        return None
    if not (path := checks.path(name, value)) or "://" in path:
        raise ConfigError(f"{name} must be a folder on a disk, or None")
    return os.path.abspath(os.path.expanduser(path))


def _download_cmd(name: str, value: object) -> str:
    """After a separator the path would be run as a command; after a comment, it would be lost."""
    if re.search(r"[;&|(]\s*\Z|(^|\s)#[^\n'\"]*\s*\Z", script := checks.text(name, value)):
        raise ConfigError(f"{name} must end where a path can follow as an argument: {script!r}")
    return script


def _delimiter(name: str, value: object) -> str:
    if not re.fullmatch(r"[\x01-\x09!#-*,/:-@\\^`|~ ]{0,8}", text := checks.text(name, value)):
        raise ConfigError(f"{name} must be a few ASCII characters that no number holds: {text!r}")
    return text


def _quoting_mark(name: str, value: object) -> str:
    if not re.fullmatch(r"""["'`\\^~%$#@!]?""", text := checks.text(name, value)):
        raise ConfigError(
            f"{name} must be one mark such as a quote or a backslash, or empty: {text!r}"
        )
    return text


def _time_format(name: str, value: object) -> str | dict[str, str]:
    if isinstance(value, Mapping):
        return {
            checks.text("a slot", slot): _strptime_format(name, each)
            for slot, each in value.items()
        }
    if value and re.fullmatch(r"(%[YymdjHMSf])+", text := _strptime_format(name, value)):
        raise ConfigError(f"{name}={text!r} fits ids too, so name its slots: {{'day': {text!r}}}")
    return checks.text(name, value)


def _strptime_format(name: str, value: object) -> str:
    """The C library would skip a zone's name, and has no value for a year that is left out."""
    text = checks.text(name, value)
    if not re.fullmatch(r"([^%]|%[YymdejbBaAHIpMSfzTF%])*", text) or not re.search("%[YyF]", text):
        directives = "%Y %y %m %b %B %d %e %j %a %A %H %I %p %M %S %f %z %F %T"
        raise ConfigError(
            f"{name} must have a year, and only the directives {directives}: {text!r}"
        )
    return text


def _missing_value(name: str, value: object) -> float | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Real)):
        raise ConfigError(f"{name} must be a number or None, not {value!r}")
    return None if value is None else float(value)


def _storage_options(name: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{name} must be a dict, not a {type(value).__name__}")
    return dict(value)


def _send_batch_size(name: str, value: object) -> int | str | None:
    if value is None:
        return None
    if isinstance(value, str):
        return checks.choice(f"{name}, if not a number,", value, ["auto"])
    return checks.integer(name, value, 1)


def _merge_size(name: str, value: object) -> int | None:
    if isinstance(value, str):
        checks.choice(f"{name}, if not a number,", value, ["any"])
        return ANY_GROUP_SIZE
    size = checks.integer(name, value, -1)
    return size if size > 0 else None


_ALIASES = {"queue_num": "prefetch_batches"}
_TYPES = get_type_hints(AllOptions)
# For the settings whose type does not say all.
_CHECKS: dict[str, Callable[[str, object], Any]] = {
    "batch_size": partial(checks.integer, least=1),
    # Paddle reads 0 as 1.
    "thread_num": lambda name, value: max(1, checks.integer(name, value, 0, 1024)),
    "use_var": variable_list,
    "delimiter": _delimiter,
    "quote": _quoting_mark,
    "escape": _quoting_mark,
    "column_names": checks.names,
    "index_column": lambda name, value: None if value is None else checks.flag(name, value),
    "null_values": lambda name, value: None if value is None else checks.names(name, value),
    "time_format": _time_format,
    "missing_value": _missing_value,
    "max_errors": partial(checks.integer, least=0, most=2**62),
    "storage_options": _storage_options,
    "input_type": partial(checks.integer, least=0, most=1),
    "download_cmd": _download_cmd,
    "prefetch_batches": partial(checks.integer, least=0),
    "shuffle_buffer": partial(checks.integer, least=0),
    "memory_limit": _byte_limit,
    "spill_dir": _folder,
    "cache_dir": _folder,
    "cache_limit": _byte_limit,
    "fleet_send_batch_size": _send_batch_size,
    "fleet_send_sleep_seconds": lambda name, value: (
        None if value is None else checks.seconds(name, value)
    ),
    "merge_size": _merge_size,
    "group_by": lambda name, value: None if value is None else checks.text(name, value),
    "order_by": lambda name, value: None if value is None else checks.text(name, value),
    "pv_batch_size": partial(checks.integer, least=1),
    "candidate_size": partial(checks.integer, least=1, most=2**62),
}


def _check_for(name: str) -> Callable[[str, object], Any]:
    if get_origin(kind := _TYPES[name]) is Literal:
        return partial(checks.choice, options=get_args(kind))
    return _CHECKS.get(name) or {str: checks.text, bool: checks.flag}[kind]
