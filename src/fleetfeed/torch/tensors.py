"""A batch as tensors."""

import copy
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fleetfeed.common import checks
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.ragged import Ragged, checked_offsets
from fleetfeed.dataset.schema.strings import are_strings
from fleetfeed.errors import ConfigError

_is_registered = False


def to_tensors(batch: Mapping[str, Any]) -> "TensorBatch":
    """Converts a batch to tensors, without a copy.

    Args:
        batch: A batch that a dataset yielded, or any mapping from names to numpy arrays and
            `Ragged`s. Its first entry then tells the rows, which all count as real. Others may
            differ in length, as negatives that the rows share do.

    Returns:
        The same slots as tensors, which share the batch's memory.

    Raises:
        ConfigError: `batch` is neither.

    Examples:
        >>> ff.torch.to_tensors(batch)["label"]
        tensor([1, 0])
    """
    if not isinstance(batch, Mapping):
        raise ConfigError(
            f"batch must be what a dataset yielded, or a mapping of arrays, not {batch!r:.200}"
        )
    return TensorBatch(batch)


class _View(NamedTuple):
    """Where a tensor lies. Batches hold plain tuples, which are faster to make and to send."""

    buffer: int
    start: int
    end: int
    shape: tuple[int, ...] | None  # None if it is flat.


_PlainView = tuple[int, int, int, tuple[int, ...] | None]
_Owners = dict[int, tuple[int, NDArray[Any]]]  # By id: each buffer's number, and its array.


class TensorBatch:
    """Maps each slot's name to a tensor or a `Ragged` of tensors. `to_tensors` makes it.

    It has the attributes of a `Batch`, such as `size` and `ins_ids`. A slot of strings stays as a
    `Batch` has it, on any device. The other slots are views of a few
    buffers, so moving a batch takes a few copies however many slots it has. It is deliberately not
    a `Mapping`, which a `DataLoader` would take apart.

    Examples:
        >>> tensors = ff.torch.to_tensors(batch)
        >>> tensors.size, tensors["tags"].offsets
        (2, tensor([0, 2, 2]))
    """

    # What a plain mapping lacks.
    ins_ids: list[str] | None = None
    line_ids: list[str] | None = None
    contents: list[str] | None = None
    search_ids: NDArray[np.int64] | None = None
    cmatches: NDArray[np.int64] | None = None
    ranks: NDArray[np.int64] | None = None
    _group_offsets: _PlainView | None = None
    _position: Any = None
    _times: frozenset[str] = frozenset()  # Their int64s are no ids.

    def __init__(self, batch: Mapping[str, Any]) -> None:
        owners: _Owners = {}
        self._strings: dict[str, Any] = {}  # By slot. These have no views.
        if isinstance(batch, Batch):
            self._view_batch(batch, owners)
        else:
            self._view_mapping(batch, owners)
        self._buffers = [torch.from_numpy(owner.reshape(-1)) for _, owner in owners.values()]
        register_with_torchrec()

    @property
    def mask(self) -> Any:
        """`Batch.mask` as a tensor: True for a real row, and False for padding."""
        return self._tensor(self._mask)

    @property
    def group_offsets(self) -> Any:
        """`Batch.group_offsets` as a tensor, or None if the rows are not grouped."""
        return self._group_offsets and self._tensor(self._group_offsets)

    @cached_property
    def sparse_features(self) -> Any:
        """`keyed_jagged_tensor()`, as the attribute that TorchRec's pipelines can trace.

        For other slots, assign it in a loader's `transform`. It moves with the batch.

        Examples:
            >>> ff.torch.to_tensors(batch).sparse_features.keys()
            ['tags']
        """
        return self.keyed_jagged_tensor()

    def __getitem__(self, name: str) -> Any:
        if name in self._strings:
            return self._strings[name]
        tensors = [self._tensor(view) for view in self._views[name]]
        return Ragged(*tensors) if len(tensors) > 1 else tensors[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._views)

    def __len__(self) -> int:
        return len(self._views)

    def __repr__(self) -> str:
        return f"TensorBatch(size={self.size}, slots={list(self)})"

    def get(self, name: str, default: Any = None) -> Any:
        """Returns the slot with this name, or `default`, as a dict does."""
        return self[name] if name in self._views else default

    def keys(self) -> list[str]:
        """Returns the slots' names."""
        return list(self)

    def values(self) -> list[Any]:
        """Returns each slot's tensor or `Ragged`."""
        return [self[name] for name in self]

    def items(self) -> list[tuple[str, Any]]:
        """Returns a pair of name and value for each slot."""
        return [(name, self[name]) for name in self]

    def to(self, device: Any, non_blocking: bool = False) -> "TensorBatch":
        """Returns the batch on another device.

        Args:
            device: A torch device, or its name.
            non_blocking: As for `torch.Tensor.to`.

        Raises:
            ConfigError: `device` is a dtype. Cast the slots one by one.

        Examples:
            >>> ff.torch.to_tensors(batch).to("cpu")["label"].device
            device(type='cpu')
        """
        if isinstance(device, torch.dtype):
            raise ConfigError("a batch moves to a device; cast its slots one by one")
        return self._with_buffers(lambda buffer: buffer.to(device, non_blocking=non_blocking))

    def pin_memory(self) -> "TensorBatch":
        """Returns the batch in pinned memory. A `DataLoader` with `pin_memory=True` calls it.

        Examples:
            >>> pinned = ff.torch.to_tensors(batch).pin_memory()  # doctest: +SKIP
        """
        return self._with_buffers(lambda buffer: buffer.pin_memory())

    def record_stream(self, stream: Any) -> None:
        """Marks the batch's tensors as used on a CUDA stream, as `Tensor.record_stream` does.

        Args:
            stream: The stream.

        Examples:
            >>> on_gpu = ff.torch.to_tensors(batch).to("cuda")  # doctest: +SKIP
            >>> on_gpu.record_stream(torch.cuda.current_stream())  # doctest: +SKIP
        """
        for buffer in self._buffers:
            buffer.record_stream(stream)
        if "sparse_features" in vars(self):
            self.sparse_features.record_stream(stream)

    def embedding_bag_inputs(self, name: str, include_last_offset: bool = False) -> tuple[Any, Any]:
        """Returns the `input` and `offsets` that an `nn.EmbeddingBag` takes.

        Args:
            name: An id slot, ragged or dense. Give it `buckets`, so that its ids are in range.
            include_last_offset: The same flag that the `EmbeddingBag` was made with.

        Raises:
            ConfigError: The batch has no id slot with that name.

        Examples:
            >>> import torch
            >>> bag = torch.nn.EmbeddingBag(10, 4)
            >>> bag(*ff.torch.to_tensors(batch).embedding_bag_inputs("tags")).shape
            torch.Size([2, 4])
        """
        values, offsets = self._tensor(self._id_view(name)).flatten(), self._offsets(name)
        return values, offsets if include_last_offset else offsets[:-1]

    def keyed_jagged_tensor(self, keys: Sequence[str] | None = None) -> Any:
        """Returns id slots as TorchRec's `KeyedJaggedTensor`.

        Args:
            keys: The slots' names. The default is all ragged id slots. If they are consecutive
                among the id slots, the ids are not copied.

        Raises:
            ConfigError: A name is not an id slot, or there are none.

        Examples:
            >>> ff.torch.to_tensors(batch).keyed_jagged_tensor().keys()
            ['tags']
        """
        from torchrec import KeyedJaggedTensor

        if keys is None:
            keys = [name for name in self if len(self._views[name]) > 1 and self._has_ids(name)]
        if not (names := list(checks.names("keys", keys))):
            raise ConfigError("a KeyedJaggedTensor needs at least one id slot")
        views = [self._id_view(name) for name in names]
        if all((a.buffer, a.end) == (b.buffer, b.start) for a, b in pairwise(views)):
            values = self._buffers[views[0].buffer][views[0].start : views[-1].end]
        else:
            values = torch.cat([self._tensor(view).flatten() for view in views])
        lengths = torch.stack([self._offsets(name) for name in names]).diff(dim=1)
        # From the views, since reading them off a device would wait for it.
        sizes = [view.end - view.start for view in views]
        return KeyedJaggedTensor(
            keys=names,
            values=values,
            lengths=lengths.flatten().int(),
            stride=lengths.shape[1],
            length_per_key=sizes,
            offset_per_key=[0, *accumulate(sizes)],
        )

    def _view_batch(self, batch: Batch, owners: _Owners) -> None:
        self.size = batch.size
        self.ins_ids, self.line_ids, self.contents = batch.ins_ids, batch.line_ids, batch.contents
        self.search_ids, self.cmatches, self.ranks = batch.search_ids, batch.cmatches, batch.ranks
        self._position = batch._position
        self._mask = _view_of(batch.mask, owners)
        if batch.group_offsets is not None:
            self._group_offsets = _view_of(batch.group_offsets, owners)
        dtypes = {name: slot.dtype for name, slot in batch._variables.items()}
        self._times = frozenset(name for name in dtypes if dtypes[name] == "time")
        self._strings = {name: batch[name] for name in dtypes if dtypes[name] == "string"}
        self._views = {
            name: [] if name in self._strings else _views_of(batch, name, owners) for name in batch
        }

    def _view_mapping(self, entries: Mapping[str, Any], owners: _Owners) -> None:
        """Each array is a buffer of its own, since it may be a small part of a large one."""
        self._strings = {name: value for name, value in entries.items() if are_strings(value)}
        self._views = {
            name: [
                (_number_of(array, owners), 0, array.size, array.shape)
                for array in (() if name in self._strings else _checked_arrays(name, value))
            ]
            for name, value in entries.items()
        }
        self.size = next(map(len, entries.values()), 0)
        self._mask = _view_of(np.ones(self.size, bool), owners)

    def _tensor(self, view: _PlainView) -> Any:
        buffer, start, end, shape = view
        flat = self._buffers[buffer][start:end]
        return flat if shape is None else flat.view(shape)

    def _has_ids(self, name: str) -> bool:
        if name in self._strings or name in self._times:
            return False
        return bool(self._buffers[_View(*self._views[name][0]).buffer].dtype == torch.int64)

    def _id_view(self, name: str) -> _View:
        if name not in self._views or not self._has_ids(name):
            raise ConfigError(
                f"{name!r} is not an id slot of this batch, whose slots are {list(self)}"
            )
        return _View(*self._views[name][0])

    def _offsets(self, name: str) -> Any:
        values, *offsets = self._views[name]
        if offsets:
            return self._tensor(offsets[0])
        dense = self._tensor(values)
        return torch.arange(len(dense) + 1, device=dense.device) * math.prod(dense.shape[1:])

    def _with_buffers(self, change: Callable[[Any], Any]) -> "TensorBatch":
        changed = copy.copy(self)
        changed._buffers = [change(buffer) for buffer in self._buffers]
        if "sparse_features" in vars(self):
            changed.sparse_features = change(self.sparse_features)
        return changed


def register_with_torchrec() -> None:
    """Its pipelines take only instances of an abstract class. Importing that would take seconds."""
    global _is_registered
    if not _is_registered and (module := sys.modules.get("torchrec.streamable")):
        module.Pipelineable.register(TensorBatch)
        _is_registered = True


def _views_of(batch: Batch, name: str, owners: _Owners) -> list[_PlainView]:
    if spans := batch._ragged_spans(name):
        return [(_number_of(owner, owners), start, end, None) for owner, start, end in spans]
    value = batch[name]
    arrays = [value.values, value.offsets] if isinstance(value, Ragged) else [value]
    return [_view_of(array, owners) for array in arrays]


def _checked_arrays(name: str, value: object) -> list[NDArray[Any]]:
    """An entry of a user's mapping, as the arrays that a dataset would have made."""
    array = value.values if isinstance(value, Ragged) else value
    if not (isinstance(array, np.ndarray) and array.ndim and array.dtype.kind in "biuf"):
        raise ConfigError(
            f"{name!r} must be an array of numbers or strings, or a Ragged, not {value!r:.200}"
        )
    if not isinstance(value, Ragged):
        return [np.require(array, requirements=["C", "W"])]
    try:
        offsets = checked_offsets(value)
    except ValueError as error:
        raise ConfigError(f"{name!r}: {error}") from None
    return [
        np.require(array[offsets[0] : offsets[-1]], requirements=["C", "W"]),
        offsets - offsets[0],
    ]


def _number_of(owner: NDArray[Any], owners: _Owners) -> int:
    return owners.setdefault(id(owner), (len(owners), owner))[0]


def _view_of(array: NDArray[Any], owners: _Owners) -> _PlainView:
    """Finds the array in the one that owns its memory, which it adds to `owners`."""
    array = np.ascontiguousarray(array)
    owner = array.base
    if not (isinstance(owner, np.ndarray) and owner.dtype == array.dtype and owner.flags["C"]):
        owner = array
    start = (array.ctypes.data - owner.ctypes.data) // array.itemsize
    return _number_of(owner, owners), start, start + array.size, array.shape
