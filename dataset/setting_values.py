"""The values that settings take, and the checks of those whose type does not say all."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, Literal, Protocol, get_args

from fleetfeed.common import checks
from fleetfeed.dataset.schema.slot import Slot
from fleetfeed.dataset.schema.variables import PaddleVariable
from fleetfeed.errors import ConfigError

ANY_GROUP_SIZE = 0
Check = Callable[[str, object], Any]  # Given a setting's name and value, returns what to keep.
DataFormat = Literal[
    "multislot",
    "slot:value",
    "value:slot",
    "criteo",
    "csv",
    "libsvm",
    "libffm",
    "jsonl",
    "parquet",
    "orc",
    "arrow",
    "tfrecord",
]
DataFeedType = Literal[
    "MultiSlotDataFeed",
    "MultiSlotInMemoryDataFeed",
    "SlotRecordInMemoryDataFeed",
    "MultiSlotFileInstantDataFeed",
]
LastBatch = Literal["keep", "drop", "pad"]
Transport = Literal["auto", "grpc"]
UseVar = Iterable[Slot | PaddleVariable]


class Descriptor(Protocol):
    """A `DataFeedDesc`, ours or Paddle's."""

    proto_desc: Any


def integer(least: int, *most: int) -> Check:
    return lambda name, value: checks.integer(name, value, least, *most)


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def thread_count(name: str, value: object) -> int:
    return max(1, checks.integer(name, value, 0, 1024))  # Paddle reads 0 as 1.


def transport(name: str, value: object) -> str:
    return checks.choice(name, value, get_args(Transport))


def byte_limit(name: str, value: object) -> int | None:
    return None if value is None else checks.integer(f"{name} (in bytes)", value, 1, 2**62)


def folder(name: str, value: object) -> str | None:
    """Absolute, so that it stays the same folder if the process changes its own."""
    if value is None:
        return None
    if not (path := checks.path(name, value)) or "://" in path:
        raise ConfigError(f"{name} must be a folder on a disk, or None")
    return os.path.abspath(os.path.expanduser(path))


def download_cmd(name: str, value: object) -> str:
    """After a separator the path would be run as a command; after a comment, it would be lost."""
    if re.search(r"[;&|(]\s*\Z|(^|\s)#[^\n'\"]*\s*\Z", script := checks.text(name, value)):
        raise ConfigError(f"{name} must end where a path can follow as an argument: {script!r}")
    return script


def delimiter(name: str, value: object) -> str:
    if not re.fullmatch(r"[\x01-\x09!#-*,/:-@\\^`|~ ]{0,8}", text := checks.text(name, value)):
        raise ConfigError(f"{name} must be a few ASCII characters that no number holds: {text!r}")
    return text


def quoting_mark(name: str, value: object) -> str:
    if not re.fullmatch(r"""["'`\\^~%$#@!]?""", text := checks.text(name, value)):
        raise ConfigError(
            f"{name} must be one mark such as a quote or a backslash, or empty: {text!r}"
        )
    return text


def time_format(name: str, value: object) -> str | dict[str, str]:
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
    if ("%I" in text) != ("%p" in text):
        raise ConfigError(f"{name} needs %I and %p together, or it would lose PM: {text!r}")
    return text


def id_base(name: str, value: object) -> int | None:
    if value not in (None, 10, 16):
        raise ConfigError(f"{name} must be 16, 10 or None, not {value!r}")
    return None if value is None else checks.integer(name, value, 10)


def missing_value(name: str, value: object) -> float | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Real)):
        raise ConfigError(f"{name} must be a number or None, not {value!r}")
    return None if value is None else float(value)


def storage_options(name: str, value: object) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{name} must be a dict, not a {type(value).__name__}")
    return dict(value)


def send_batch_size(name: str, value: object) -> int | str | None:
    if value is None:
        return None
    if isinstance(value, str):
        return checks.choice(f"{name}, if not a number,", value, ["auto"])
    return checks.integer(name, value, 0) or None  # Paddle reads 0 as the default.


def merge_size(name: str, value: object) -> int | None:
    if isinstance(value, str):
        checks.choice(f"{name}, if not a number,", value, ["any"])
        return ANY_GROUP_SIZE
    size = checks.integer(name, value, -1)
    return size if size > 0 else None
