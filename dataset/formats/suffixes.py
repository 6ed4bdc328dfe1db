"""The format that files' names state."""

import re
from collections.abc import Sequence

from fleetfeed.dataset.io.iceberg import METADATA_FILE
from fleetfeed.dataset.io.listing import find_files
from fleetfeed.dataset.io.redaction import is_web, redacted
from fleetfeed.dataset.setting_values import DataFormat
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError

_SUFFIXES: dict[DataFormat, list[str]] = {
    "csv": ["csv", "tsv"],
    "jsonl": ["jsonl", "ndjson", "json"],
    "parquet": ["parquet", "parq", "pq"],
    "orc": ["orc"],
    "arrow": ["arrow", "arrows", "feather", "ipc"],
    "tfrecord": ["tfrecord", "tfrecords"],
    "libsvm": ["libsvm", "svm"],
    "libffm": ["libffm", "ffm"],
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes}
# TensorFlow numbers its shards after the suffix.
_SUFFIX = re.compile(r"\.([a-z]+?)(?:-\d+-of-\d+)?(?:\.(?:gz|gzip|zst|zstd))?\Z", re.IGNORECASE)


def format_of_files(paths: Sequence[str], settings: Settings) -> DataFormat:
    """Only entries that state none themselves, such as directories, are listed."""
    if settings.pipes:
        raise ConfigError("a file's suffix does not say what pipe_command prints: pass data_format")
    names = [redacted(path) for path in paths if _format_of(redacted(path))]
    unstated = [path for path in paths if not _format_of(redacted(path))]
    examples: dict[DataFormat, str] = {}
    for name in names + [file.path for file in find_files(unstated, settings)]:
        if (stated := _format_of(name)) is None:
            raise ConfigError(
                f"the name {name!r} does not say the file's format: pass data_format, such as "
                '"csv" or "multislot"; `fleetfeed inspect` tells what a file holds'
            )
        examples.setdefault(stated, name)
    if len(examples) > 1:
        found = " and ".join(f"{name!r} is {stated}" for stated, name in examples.items())
        raise ConfigError(f"the files are in several formats, as {found}: read each kind by itself")
    return next(iter(examples), settings.data_format)


def _format_of(name: str) -> DataFormat | None:
    if METADATA_FILE.search(f"/{name}"):
        return None
    is_signed = is_web(name) or name.endswith("?***")
    found = _SUFFIX.search(name.partition("?")[0] if is_signed else name.rstrip("/"))
    return _FORMATS.get(found[1].lower()) if found else None
