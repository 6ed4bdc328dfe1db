"""A dataset of Paddle's own, which reads one pass of ours through pipes."""

import ctypes
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from paddle.distributed import InMemoryDataset, QueueDataset  # Its own: `install` runs later.

from fleetfeed.dataset.in_memory import MemoryDataset
from fleetfeed.dataset.paddle import datasets
from fleetfeed.dataset.paddle.feed import dtypes_of
from fleetfeed.dataset.paddle.lines import Lines, LineSlot, ZerosWouldBeLost, real_rows, size_of
from fleetfeed.dataset.paddle.pipes import piped
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.strings import are_strings
from fleetfeed.dataset.store.budget import Gauge, shortage
from fleetfeed.errors import ConfigError, DataError
from fleetfeed.loader import Loader

Batches = Iterable[Mapping[str, Any]]
_ROW_BYTES, _VALUE_BYTES = 256, 16  # In Paddle's InMemoryDataset.


def source_of(dataset: Batches) -> Any:
    """The dataset whose settings apply. For a plain iterable, the defaults do."""
    source = dataset._dataset if isinstance(dataset, Loader) else dataset
    return source if isinstance(source, datasets.DatasetBase) else datasets.QueueDataset()


def threads_for(dataset: Batches) -> int:
    """As in Paddle, a stream has no more of them than files."""
    source = source_of(dataset)
    threads, files = int(source.thread_num), max(1, len(source.filelist))
    return threads if isinstance(source, MemoryDataset) else min(threads, files)


def loaded_twin(dataset: Batches) -> Any:
    """For PS-GPU, before any program is known."""
    with twin_of(dataset, None, threads_for(dataset), with_ids=True) as twin:
        return twin


@contextmanager
def twin_of(dataset: Batches, program: Any, threads: int, with_ids: bool) -> Iterator[Any]:
    """A twin that streams must be read to its end within the block.

    Paddle's QueueDataset takes over twice the CPU of its InMemoryDataset. So rows in memory go
    into the latter, unless they would not fit or it would remove zeros from them.
    """
    # Zeros show only during a pass. A resumed one, or a loader's, could not simply begin again.
    can_restart = isinstance(dataset, MemoryDataset) and dataset._state.now.start.is_start
    with ExitStack() as stack:
        opening = partial(_twin_of, dataset, program, threads, with_ids)
        try:
            twin = stack.enter_context(opening(may_load=can_restart))
        except ZerosWouldBeLost:
            if not can_restart:
                raise
            twin = stack.enter_context(opening(may_load=False))
        yield twin


@contextmanager
def _twin_of(
    dataset: Batches, program: Any, threads: int, with_ids: bool, may_load: bool
) -> Iterator[Any]:
    source = source_of(dataset)
    with closing(batch for batch in dataset if real_rows(batch)) as batches:
        begun = list(islice(batches, 1))
        first = begun[0] if begun else _batch_without_rows(program)
        slots = _slots(first, program, takes_all=source.use_ps_gpu)
        wanted = ("ins_ids", "contents") if with_ids else ()
        texts = [name for name in wanted if getattr(first, name, None)]
        must_load = bool(texts or source.use_ps_gpu or source.input_type == 1)
        is_loaded = must_load or (may_load and _fits_twice(source, first, slots))
        lines = Lines(slots, tuple(texts), source.input_type == 1, loses_zeros=is_loaded)
        # Groups and plain iterables have more rows in a batch than the setting says.
        batch_size = max(source.batch_size, size_of(first))
        twin = _empty_twin(source, lines, batch_size, threads, is_loaded)
        written = map(lines.of, chain(begun, batches))
        if is_loaded:
            _load(twin, source, written)
            yield twin
            return
        with piped(written, threads) as paths:
            twin.set_filelist(paths)
            try:
                yield twin
            except BaseException:
                # Its reader may wait at a full queue for ever, and freeing it would wait for that.
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(twin.dataset))
                raise


def _batch_without_rows(program: Any) -> Mapping[str, Any]:
    """Paddle's trainer must still run, since it pulls the weights that the others have trained."""
    if program is None:
        raise ConfigError("PS-GPU cannot begin a pass without rows")
    dtypes = dtypes_of(program)
    return {name: np.empty((0, 1), dtypes[name].replace("int32", "int64")) for name in dtypes}


def _fits_twice(source: Any, first: Mapping[str, Any], slots: Iterable[LineSlot]) -> bool:
    """By the first batch, and so with room for an error and for the model."""
    values = sum(getattr(first[slot.name], "values", first[slot.name]).size for slot in slots)
    needed = len(source) * (size_of(first) * _ROW_BYTES + values * _VALUE_BYTES)
    return bool(2 * needed <= source._budget().at_hand())


def _slots(batch: Mapping[str, Any], program: Any, takes_all: bool) -> tuple[LineSlot, ...]:
    """Those that the program takes. PS-GPU finds a slot by its place, so it takes them all."""
    declared = {} if program is None else dtypes_of(program)
    takes_all |= not declared.keys() & batch.keys()  # A line cannot be empty.
    slots = []
    for name, given in batch.items():
        array = given.values if isinstance(given, Ragged) else given
        if name not in declared and (not takes_all or are_strings(array)):
            continue
        dtype = declared.get(name, array.dtype.name)
        if dtype == "int32" and array.dtype == "int64":
            dtype = "int64"  # As from Paddle's legacy classes.
        if dtype not in ("int64", "float32") or are_strings(array):
            raise ConfigError(f"Paddle's trainer reads only int64 and float32, unlike {name!r}")
        slots.append(LineSlot(name, dtype, None if isinstance(given, Ragged) else array.shape[1:]))
    return tuple(slots)


def _empty_twin(source: Any, lines: Lines, batch_size: int, threads: int, is_loaded: bool) -> Any:
    twin = InMemoryDataset() if is_loaded else QueueDataset()
    twin._set_use_ps_gpu(source.use_ps_gpu)  # Before `init`, which chooses the feed by it.
    twin.init(
        batch_size=batch_size,
        thread_num=threads,
        pipe_command="",  # It then opens a path itself, with no shell.
        input_type=source.input_type,
        # Paddle keeps these for the whole process, and writes dumps and models with them.
        fs_name=source.fs_name,
        fs_ugi=source.fs_ugi,
        download_cmd=source.download_cmd,
    )
    for slot in lines.slots:
        twin.proto_desc.multi_slot_desc.slots.add(
            name=slot.name,
            type="float" if slot.dtype == "float32" else "uint64",
            is_used=True,
            is_dense=slot.shape is not None,
            shape=None if slot.shape is None else [-1, *slot.shape],
        )
    if is_loaded:
        twin._set_parse_ins_id("ins_ids" in lines.texts)
        twin._set_parse_content("contents" in lines.texts)
        if date := getattr(source, "_date", None):
            twin.set_date(date)
    return twin


def _load(twin: Any, source: Any, texts: Iterable[bytes]) -> None:
    gauge, rows = Gauge(source._budget().for_result()), 0

    def within_memory() -> Iterator[bytes]:
        nonlocal rows
        taken = 0
        for text in texts:
            rows += text.count(b"\n")
            taken += _VALUE_BYTES * len(text) // 2  # At most, since a value has two characters.
            if headroom := gauge.exceeded(taken):
                work = "the copy of the rows in Paddle's InMemoryDataset"
                raise DataError(shortage(work, taken, headroom, "read fewer files at once"))
            yield text

    with piped(within_memory(), twin.thread_num) as paths:
        twin.set_filelist(paths)
        twin.load_into_memory()
    # PS-GPU moves the rows on at once.
    if not twin.use_ps_gpu and (held := twin.get_memory_data_size()) != rows:
        raise DataError(f"Paddle's dataset holds {held} of the {rows} rows that it was sent")
