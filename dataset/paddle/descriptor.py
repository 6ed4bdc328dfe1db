"""Paddle's data feed descriptor, and its translation to and from a dataset's settings."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from fleetfeed.common import checks
from fleetfeed.dataset.schema.variables import Variable, variable_list
from fleetfeed.dataset.settings import BINARY_FEED, Settings
from fleetfeed.errors import ConfigError
from fleetfeed.proto import data_feed_pb2

_DTYPES = {"uint64": "int64", "uint32": "int64", "float": "float32"}


class DataFeedDesc:
    """Paddle's description of a dataset's slots, for the setting `data_feed_desc`.

    Args:
        proto_file: The path of a descriptor in protobuf text.

    Attributes:
        proto_desc: The protobuf message itself.

    Raises:
        ConfigError: The file cannot be read or parsed, or a slot lacks a name or a type.

    Examples:
        >>> written = Path("data.proto").write_text(ds.get_data_feed_desc())
        >>> desc = ff.DataFeedDesc("data.proto")
        >>> desc.set_batch_size(128)
        >>> desc.set_use_slots(["label", "tags"])
        >>> desc.set_dense_slots(["label"])
        >>> "batch_size: 128" in desc.desc()
        True
        >>> ds.init(data_feed_desc=desc)
    """

    def __init__(self, proto_file: str | os.PathLike[str]) -> None:
        path = checks.path("proto_file", proto_file)
        self.proto_desc = data_feed_pb2.DataFeedDesc(pipe_command="cat")
        try:
            text_format.Merge(Path(path).read_text("utf-8-sig"), self.proto_desc)
        except (OSError, UnicodeError, text_format.ParseError) as error:
            raise ConfigError(f"cannot read the descriptor {path}: {error}") from None
        if not self.proto_desc.IsInitialized():
            raise ConfigError(f"each slot of the descriptor {path} needs a name and a type")

    def set_batch_size(self, batch_size: int) -> None:
        """Sets the rows per batch.

        Args:
            batch_size: A positive integer.

        Raises:
            ConfigError: It is anything else.
        """
        self.proto_desc.batch_size = checks.integer("batch_size", batch_size, 1)

    def set_dense_slots(self, dense_slots_name: Iterable[str]) -> None:
        """Marks some slots as dense, and leaves the others as they are.

        Args:
            dense_slots_name: Their names.

        Raises:
            ConfigError: The descriptor lacks one of them.
        """
        for slot in self._named(dense_slots_name):
            slot.is_dense = True

    def set_use_slots(self, use_slots_name: Iterable[str]) -> None:
        """Marks some slots as used, and leaves the others as they are.

        Args:
            use_slots_name: Their names.

        Raises:
            ConfigError: The descriptor lacks one of them.
        """
        for slot in self._named(use_slots_name):
            slot.is_used = True

    def desc(self) -> str:
        """Returns the descriptor as protobuf text."""
        return text_format.MessageToString(self.proto_desc)

    def _named(self, names: Iterable[str]) -> list[data_feed_pb2.Slot]:
        slots = {slot.name: slot for slot in self.proto_desc.multi_slot_desc.slots}
        wanted = checks.names("slots", names)
        if unknown := [name for name in wanted if name not in slots]:
            raise ConfigError(f"the descriptor has no slot {unknown[0]!r}, only {list(slots)}")
        return [slots[name] for name in wanted]


def settings_from(descriptor: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Settings that are given win. Each of a given `use_var` redeclares the slot of its name."""
    message = _message_of(descriptor)
    if message.so_parser_name:
        raise ConfigError("a descriptor's so_parser_name is not supported")
    variables = {each.name: each for each in variable_list("the descriptor", _variables(message))}
    for variable in variable_list("use_var", given.get("use_var", ())):
        if variable.name not in variables:
            raise ConfigError(f"use_var has the slot {variable.name!r}, which the descriptor lacks")
        variables[variable.name] = variable
    optional = "pipe_command", "thread_num", "input_type", "pv_batch_size", "rank_offset"
    stated = filter(message.HasField, optional)
    settings = {name: getattr(message, name) for name in ["batch_size", *stated]}
    if message.pipe_command == "cat":
        del settings["pipe_command"]  # It is preset, and must not undo the dataset's own.
    if message.name == BINARY_FEED:
        settings["data_feed_type"] = BINARY_FEED
    if message.multi_slot_desc.uid_slot:
        settings["uid_slot"] = message.multi_slot_desc.uid_slot
    return {**settings, **given, "use_var": list(variables.values())}


def describe(settings: Settings, more_fields: dict[str, Any]) -> str:
    message = data_feed_pb2.DataFeedDesc(
        name=settings.data_feed_type,
        batch_size=settings.batch_size,
        # Paddle's class presets "cat", and then refuses a file that states any command.
        pipe_command=None if settings.pipe_command == "cat" else settings.pipe_command,
        thread_num=settings.thread_num,
        input_type=settings.input_type,
        **more_fields,
    )
    for variable in settings.use_var:
        dims = variable.in_batches_of(settings.batch_size).dims
        # Paddle needs the batch dimension, but in a binary file it would promise a size.
        if dims is not None and -1 not in dims and not settings.binary:
            dims = (-1, *dims)
        message.multi_slot_desc.slots.add(
            name=variable.name,
            type={"float32": "float", "string": "string"}.get(variable.dtype, "uint64"),
            is_dense=dims is not None,
            is_used=variable.used,
            shape=dims,
        )
    if settings.uid_slot:
        message.multi_slot_desc.uid_slot = settings.uid_slot
    return text_format.MessageToString(message)


def _message_of(descriptor: Any) -> data_feed_pb2.DataFeedDesc:
    if isinstance(descriptor, (str, os.PathLike)):
        descriptor = DataFeedDesc(descriptor)
    if not hasattr(descriptor, "proto_desc"):
        raise ConfigError(f"data_feed_desc must be a DataFeedDesc or a path, not {descriptor!r}")
    # By its bytes, so that Paddle's own class will do.
    return data_feed_pb2.DataFeedDesc.FromString(descriptor.proto_desc.SerializePartialToString())


def _variables(message: data_feed_pb2.DataFeedDesc) -> Iterable[Variable]:
    for slot in message.multi_slot_desc.slots:
        dtype = _DTYPES[checks.choice(f"the type of slot {slot.name!r}", slot.type, _DTYPES)]
        dims = (tuple(slot.shape) or (1,)) if slot.is_dense else None
        yield Variable(slot.name, dtype, dims, used=slot.is_used, whole_batch=True)
