"""Batches for PaddlePaddle. Importing this imports Paddle."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import count
from typing import Any

import numpy as np
import paddle

from fleetfeed.common import checks
from fleetfeed.dataset.paddle.feed import dtypes_of, feed_of, inputs_of, plain_program
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.errors import ConfigError

__all__ = ["infer_from_dataset", "to_feed", "to_tensors", "train_from_dataset"]

_FREEING_FLAG = "FLAGS_eager_delete_tensor_gb"


def to_feed(batch: Mapping[str, Any], program: Any = None, place: Any = None) -> dict[str, Any]:
    """Converts a batch to the `feed` of `Executor.run`.

    Args:
        batch: A batch, or a mapping from names to arrays and `Ragged`s.
        program: If given, the feed has only the slots that it takes, in the types that it declares.
        place: The Paddle place of the tensors. The default is the CPU.

    Returns:
        A tensor for each name. A ragged slot has the shape `[total, 1]`, and its offsets as LoD.
        A batch of groups also gives `group_offsets`.

    Raises:
        ConfigError: A slot has values that the program's integer type cannot hold.

    Examples:
        >>> ff.paddle.to_feed(batch)["tags"].lod()
        [[0, 2, 2]]
    """
    return feed_of(_entries(batch), None if program is None else dtypes_of(program), place)


def to_tensors(batch: Mapping[str, Any], place: Any = None) -> dict[str, Any]:
    """Converts a batch to tensors for a dynamic graph.

    Args:
        batch: A batch, or a mapping from names to arrays and `Ragged`s.
        place: As for `paddle.to_tensor`.

    Returns:
        A tensor for each dense slot, and a `Ragged` of tensors for each ragged one. A batch of
        groups also gives `group_offsets`.

    Examples:
        >>> ff.paddle.to_tensors(batch)["tags"].values.tolist()
        [7, 8]
    """
    return {name: _to_tensor(value, place) for name, value in _entries(batch).items()}


def train_from_dataset(
    exe: Any,
    program: Any = None,
    dataset: Iterable[Mapping[str, Any]] | None = None,
    scope: Any = None,
    thread: int = 0,
    debug: bool = False,
    fetch_list: Sequence[Any] | None = None,
    fetch_info: Sequence[str] | None = None,
    print_period: int = 100,
    fetch_handler: Any = None,
) -> None:
    """Runs a program on each batch of one pass. It replaces `Executor.train_from_dataset`.

    Args:
        exe: The executor. Its `run` is called on this thread.
        program: The program. The default is Paddle's default main program.
        dataset: A dataset, or any iterable of batches. Empty batches are skipped.
        scope: The scope to run in.
        thread: Has no effect.
        debug: Has no effect.
        fetch_list: Variables to print.
        fetch_info: A label for each of them.
        print_period: They are printed once in this many batches.
        fetch_handler: A Paddle `FetchHandler`, which is called every `period_secs`.

    Raises:
        ConfigError: There is no dataset, `fetch_info` does not match `fetch_list`, or a batch is
            empty and the program has collective operations.

    Examples:
        >>> import paddle
        >>> paddle.enable_static()
        >>> with paddle.static.program_guard(program := paddle.static.Program()):
        ...     clicks = paddle.static.data("label", [-1], "int64").sum()
        >>> exe = paddle.static.Executor(paddle.CPUPlace())
        >>> ff.paddle.train_from_dataset(
        ...     exe, program, ds, fetch_list=[clicks], fetch_info=["clicks"], print_period=2
        ... )
        batch: [2], clicks:[1]
        >>> paddle.disable_static()
    """
    fetches = _Fetches(fetch_list, fetch_info, print_period, fetch_handler)
    _run(exe, program, dataset, scope, fetches, learn=True)


def infer_from_dataset(
    exe: Any,
    program: Any = None,
    dataset: Iterable[Mapping[str, Any]] | None = None,
    scope: Any = None,
    thread: int = 0,
    debug: bool = False,
    fetch_list: Sequence[Any] | None = None,
    fetch_info: Sequence[str] | None = None,
    print_period: int = 100,
    fetch_handler: Any = None,
) -> None:
    """Like `train_from_dataset`, but in test mode, without the backward pass and the optimizer.

    It takes the same arguments and raises the same errors.

    Examples:
        >>> import paddle
        >>> paddle.enable_static()
        >>> with paddle.static.program_guard(program := paddle.static.Program()):
        ...     clicks = paddle.static.data("label", [-1], "int64").sum()
        >>> exe = paddle.static.Executor(paddle.CPUPlace())
        >>> ff.paddle.infer_from_dataset(exe, program, ds, fetch_list=[clicks])
        >>> paddle.disable_static()
    """
    fetches = _Fetches(fetch_list, fetch_info, print_period, fetch_handler)
    _run(exe, program, dataset, scope, fetches, learn=False)


class _Fetches:
    """What is fetched from each run, and where it goes."""

    def __init__(
        self, printed: Sequence[Any] | None, labels: Sequence[str] | None, period: int, handler: Any
    ) -> None:
        printed = list(printed or [])
        self._labels = list(labels or map(_label_of, printed, count()))
        if len(self._labels) != len(printed):
            raise ConfigError("fetch_info needs one label for each item of fetch_list")
        self._period = checks.integer("print_period", period, 1)
        self._handler, self._handled_at = handler, time.monotonic()
        self.fetched = [*printed, *(handler.var_dict.values() if handler else ())]

    def show(self, step: int, values: Sequence[Any]) -> None:
        printed = len(self._labels)
        if printed and step % self._period == 0:
            pairs = zip(self._labels, values[:printed], strict=True)
            shown = ", ".join(f"{label}:{np.array(value).ravel()}" for label, value in pairs)
            print(f"batch: [{step}], {shown}", flush=True)
        if self._handler and time.monotonic() - self._handled_at >= self._handler.period_secs:
            arrays = map(np.array, values[printed:])
            self._handler.handler(dict(zip(self._handler.var_dict, arrays, strict=True)))
            self._handled_at = time.monotonic()


def _label_of(fetched: Any, index: int) -> str:
    return fetched if isinstance(fetched, str) else f"fetch_list[{index}]"


def _run(
    exe: Any,
    program: Any,
    dataset: Iterable[Mapping[str, Any]] | None,
    scope: Any,
    fetches: _Fetches,
    learn: bool,
) -> None:
    if dataset is None:
        raise ConfigError("a dataset must be given")
    program, fetched = _runnable(plain_program(program), fetches.fetched, learn)
    dtypes = dtypes_of(program)
    with _reusing_tensors(exe.place), closing(batch for batch in dataset) as batches:
        for step, batch in enumerate(batches, 1):
            if getattr(batch, "size", None) == 0:
                _require_skippable(program)
                continue
            feed = feed_of(_entries(batch), dtypes, exe.place)
            fetches.show(step, exe.run(program, feed, fetched, scope=scope, return_numpy=False))


@contextmanager
def _reusing_tensors(place: Any) -> Iterator[None]:
    """On a CPU, `Executor.run` wakes a thread to free each tensor, which costs a tenth of a step.

    The next step needs the same tensors, so they are kept, unless the user has chosen otherwise.
    """
    before = paddle.get_flags(_FREEING_FLAG)
    is_chosen = _FREEING_FLAG in os.environ or before[_FREEING_FLAG] != 0
    if isinstance(place, paddle.CPUPlace) and not is_chosen:
        paddle.set_flags({_FREEING_FLAG: -1.0})
    try:
        yield
    finally:
        paddle.set_flags(before)


def _require_skippable(program: Any) -> None:
    """Paddle's kernels fail on a batch without rows."""
    operations = program.global_block().ops
    pir = isinstance(program, paddle.pir.Program)
    names = (op.name().removeprefix("pd_op.") if pir else op.type for op in operations)
    if any(name.startswith(("c_", "all_")) for name in names):
        raise ConfigError(
            "this trainer has an empty batch, which Paddle cannot run, while the others wait for "
            'it in the program\'s collective operations: use last_batch="pad" or "drop"'
        )


def _runnable(program: Any, fetched: list[Any], learn: bool) -> tuple[Any, list[Any]]:
    """A copy of the program to run, and the same things to fetch from it."""
    if not isinstance(program, paddle.pir.Program):
        copy = program.clone(for_test=not learn)
        for variable in inputs_of(copy).values():
            # Paddle's datasets skip this check, so programs declare sequences as [1] and the like.
            variable.desc.set_need_check_feed(False)
        return copy, [getattr(each, "name", each) for each in fetched]
    if learn:
        return program, fetched
    mapping = paddle.pir.IrMapping()
    copy = program.clone(mapping)
    _remove_learning(copy.global_block())
    copy.set_is_test_attr()
    return copy, [each if isinstance(each, str) else mapping.look_up(each) for each in fetched]


def _remove_learning(block: Any) -> None:
    """PIR marks no operation as the optimizer's, so this takes whatever follows from a gradient."""
    learning: dict[int, Any] = {}
    for operation in block.ops:
        sources = (value.get_defining_op() for value in operation.operands_source())
        # After the first gradient, a write in place is to the optimizer's own state.
        marks = ("_grad", "_") if learning else "_grad"
        if operation.name().endswith(marks) or any(op and op.id() in learning for op in sources):
            learning[operation.id()] = operation
    for operation in reversed(learning.values()):
        block.remove_op(operation)


def _entries(batch: Mapping[str, Any]) -> Mapping[str, Any]:
    """A feed has no attributes, so group offsets are an entry, unless a slot has that name."""
    offsets = getattr(batch, "group_offsets", None)
    return batch if offsets is None else {"group_offsets": offsets, **batch}


def _to_tensor(value: Any, place: Any) -> Any:
    if isinstance(value, Ragged):
        return Ragged(_to_tensor(value.values, place), _to_tensor(value.offsets, place))
    return paddle.to_tensor(value, place=place)
