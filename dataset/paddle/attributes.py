"""The attributes of Paddle's datasets. Each reads or changes a setting, and stores nothing."""

from collections import namedtuple
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from google.protobuf import text_format
from google.protobuf.message import Message

from fleetfeed.common import checks
from fleetfeed.dataset.base import Dataset
from fleetfeed.dataset.paddle.settings import PaddleSettings
from fleetfeed.dataset.setting import declared_in
from fleetfeed.dataset.setting_values import ANY_GROUP_SIZE
from fleetfeed.errors import ConfigError
from fleetfeed.proto import data_feed_pb2

_LIST_CHANGES = "append clear extend insert pop remove reverse sort __delitem__ __setitem__"
_MESSAGE_READS = "DESCRIPTOR", "HasField", "SerializePartialToString", "SerializeToString"


class Attributes(Dataset):
    """Every setting is an attribute too. Those that Paddle declares have a type here."""

    _settings: PaddleSettings
    _use_ps_gpu = False

    if TYPE_CHECKING:
        batch_size: int
        candidate_size: int
        data_feed_type: str
        download_cmd: str
        enable_pv_merge: bool
        fea_eval: bool
        fleet_send_batch_size: int | None
        fleet_send_sleep_seconds: float | None
        fs_name: str
        fs_ugi: str
        input_type: int
        merge_by_sid: bool
        parse_content: bool
        parse_ins_id: bool
        parse_logkey: bool
        pipe_command: str
        thread_num: int
        use_var: Sequence[Any]

    @property
    def filelist(self) -> list[str]:
        """The entries of `set_filelist`, which assigning or editing the list calls."""
        return _FileList(self)

    @filelist.setter
    def filelist(self, files: Iterable[str]) -> None:
        self.set_filelist(files, share_among=self._fleet)

    @property
    def queue_num(self) -> int:
        """Paddle's name for the setting `prefetch_batches`."""
        return self._settings.prefetch_batches

    @queue_num.setter
    def queue_num(self, count: int) -> None:
        self.update_settings(queue_num=count)

    @property
    def is_user_set_queue_num(self) -> bool:
        """Whether `queue_num` differs from its default."""
        return self._settings.is_set("prefetch_batches")

    @property
    def merge_size(self) -> Any:
        """The setting of that name."""
        size = self._settings.merge_size
        return -1 if size is None else "any" if size == ANY_GROUP_SIZE else size

    @merge_size.setter
    def merge_size(self, size: Any) -> None:
        self.update_settings(merge_size=size)

    @property
    def merge_by_lineid(self) -> bool:
        """Whether `merge_size` is on. Turning it on merges pairs."""
        return self._settings.merges

    @merge_by_lineid.setter
    def merge_by_lineid(self, merges: bool) -> None:
        if checks.flag("merge_by_lineid", merges) != self._settings.merges:
            self.update_settings(merge_size=2 if merges else -1)

    @property
    def use_ps_gpu(self) -> bool:
        """Whether Paddle's dataset, when it is handed the rows, is to use PS-GPU."""
        return self._use_ps_gpu

    @use_ps_gpu.setter
    def use_ps_gpu(self, use: object) -> None:
        self._use_ps_gpu = bool(use)  # Paddle's legacy classes are given the PSGPU object.

    @property
    def psgpu(self) -> None:
        """None: the dataset that Paddle trains on has its own."""

    @property
    def proto_desc(self) -> Any:
        """The settings as Paddle's descriptor. Assigning it, or a field, changes them."""
        return _Descriptor(self)

    @proto_desc.setter
    def proto_desc(self, message: Any) -> None:
        self.update_settings(data_feed_desc=SimpleNamespace(proto_desc=message))


def _attribute_for(name: str, doc: str) -> property:
    def change(dataset: Attributes, value: Any) -> None:
        dataset.update_settings(**{name: value})

    return property(lambda dataset: getattr(dataset._settings, name), change, doc=doc)


for _name, _setting in declared_in(PaddleSettings).items():
    if not hasattr(Attributes, _name):
        setattr(Attributes, _name, _attribute_for(_name, _setting.doc))


class _FileList(list[str]):
    """Programs shuffle or extend this list in place, and expect the dataset to follow."""

    def __init__(self, dataset: Attributes) -> None:
        super().__init__(dataset.get_filelist())
        self._dataset = dataset

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)  # A copy is a plain list.


def _written_through(change: Callable[..., Any]) -> Callable[..., Any]:
    def method(files: _FileList, *arguments: Any, **keywords: Any) -> Any:
        result = change(files, *arguments, **keywords)
        files._dataset.filelist = files
        return result

    return method


for _name in _LIST_CHANGES.split():
    setattr(_FileList, _name, _written_through(getattr(list, _name)))


class _Descriptor:
    """A protobuf message would accept any edit, and the dataset would never hear of it."""

    _dataset: Attributes

    def __init__(self, dataset: Attributes) -> None:
        vars(self)["_dataset"] = dataset

    def __getattr__(self, name: str) -> Any:
        if name not in (*data_feed_pb2.DataFeedDesc.DESCRIPTOR.fields_by_name, *_MESSAGE_READS):
            raise AttributeError(f"a dataset's proto_desc has no {name!r}: call update_settings")
        message = text_format.Parse(str(self), data_feed_pb2.DataFeedDesc())
        message.pipe_command = self._dataset.pipe_command
        return getattr(message, name) if name in _MESSAGE_READS else _frozen(getattr(message, name))

    def __setattr__(self, name: str, value: Any) -> None:
        name = "data_feed_type" if name == "name" else name
        if name not in declared_in(PaddleSettings):
            raise ConfigError(f"proto_desc.{name} is not supported")
        setattr(self._dataset, name, value)

    def __str__(self) -> str:
        return self._dataset._settings.as_descriptor()


def _frozen(value: Any) -> Any:
    if isinstance(value, Message):
        names = list(value.DESCRIPTOR.fields_by_name)
        fields = namedtuple("Fields", names)  # type: ignore[misc]
        return fields(*(_frozen(getattr(value, name)) for name in names))
    return value if isinstance(value, (str, int)) else tuple(map(_frozen, value))
