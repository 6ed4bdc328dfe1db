"""Runs a program with `Executor.run`, batch by batch."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import paddle

from fleetfeed.dataset.paddle.feed import dtypes_of, entries_of, feed_of, inputs_of
from fleetfeed.errors import ConfigError
from fleetfeed.paddle.run import Run

_FREEING_FLAG = "FLAGS_eager_delete_tensor_gb"


def run_step_by_step(run: Run, dataset: Iterable[Mapping[str, Any]]) -> None:
    exe = run.exe
    program, fetched = _runnable(run.program, run.fetches.fetched, run.learns)
    dtypes = dtypes_of(program)
    with _reusing_tensors(exe.place), closing(batch for batch in dataset) as batches:
        for step, batch in enumerate(batches, 1):
            if getattr(batch, "size", None) == 0:
                _require_skippable(program)
                continue
            feed = feed_of(entries_of(batch), dtypes, exe.place)
            values = exe.run(program, feed, fetched, scope=run.scope, return_numpy=False)
            run.fetches.show(step, values)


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
    updated: set[int] = set()  # The sources of whatever the optimizer's own operations take.
    for operation in block.ops:
        sources = {
            op.id() for value in operation.operands_source() if (op := value.get_defining_op())
        }
        is_in_place = operation.name().endswith("_")
        follows = sources & learning.keys() or (is_in_place and sources & updated)
        if operation.name().endswith("_grad") or follows:
            learning[operation.id()] = operation
            updated |= sources if is_in_place else set()
    for operation in reversed(learning.values()):
        block.remove_op(operation)
