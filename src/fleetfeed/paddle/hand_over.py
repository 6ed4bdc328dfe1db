"""Runs a program in Paddle's own trainer, which alone pulls dense weights and writes dumps."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any

import paddle
from paddle.distributed import fleet

from fleetfeed.dataset.paddle.feed import inputs_of
from fleetfeed.errors import ConfigError
from fleetfeed.paddle.ps_gpu import twin_in_pass
from fleetfeed.paddle.run import Run
from fleetfeed.paddle.twin import Batches, source_of, threads_for, twin_of

_SERVER_OPERATIONS = {"send", "recv", "distributed_lookup_table", "distributed_push_sparse"}
# This module is imported before `install` runs, so these are Paddle's own.
_PADDLES_TRAIN = paddle.static.Executor.train_from_dataset
_PADDLES_INFER = paddle.static.Executor.infer_from_dataset
_pool_threads: int | None = None


def needs_paddles_trainer(program: Any, dataset: Batches) -> bool:
    if isinstance(program, paddle.pir.Program):  # That trainer cannot run one.
        return False
    is_asked_for = _uses_server(program) or _dumped(program) or source_of(dataset).use_ps_gpu
    return bool(is_asked_for or program._pipeline_opt or program._heter_pipeline_opt)


def hand_over(run: Run, dataset: Batches) -> None:
    program, fetches = run.program, run.fetches
    _require_server(program)
    if unknown := [name for name in _dumped(program) if not program.global_block().has_var(name)]:
        raise ConfigError(f"the program has no variable {unknown[0]!r} to dump")
    # Paddle imports this by a bare name, which any other package called `proto` would hide.
    descriptions = import_module("paddle.base.proto.trainer_desc_pb2")
    sys.modules.setdefault("proto.trainer_desc_pb2", descriptions)
    begun, dumps = twin_in_pass(dataset), bool(_options(program).get("dump_fields"))
    threads = run.thread if run.thread > 0 else threads_for(dataset)
    opening = nullcontext(begun) if begun else twin_of(dataset, program, threads, dumps)
    with _releasing_trainer_on_error(run.exe), opening as twin:
        if _options(program).get("trainer") == "DistMultiTrainer":
            _require_same_threads(threads)
        _require_inputs(program, {slot.name for slot in twin.proto_desc.multi_slot_desc.slots})
        (_PADDLES_TRAIN if run.learns else _PADDLES_INFER)(
            run.exe,
            program,
            twin,
            run.scope,
            run.thread,
            run.debug,
            fetches.printed,
            fetches.labels,
            fetches.period,
            fetches.handler,
        )


@contextmanager
def _releasing_trainer_on_error(exe: Any) -> Iterator[None]:
    """Paddle leaves a failed trainer's threads running, and would hang or abort on freeing it."""
    try:
        yield
    except BaseException as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            is_paddles = frame.f_code.co_name == "_run_from_dataset"
            if is_paddles and (trainer := frame.f_locals.get("trainer_instance")):
                exe._default_executor.release_trainer(trainer)
        raise


def _options(program: Any) -> dict[str, Any]:
    return program._fleet_opt or {}


def _dumped(program: Any) -> list[str]:
    options = _options(program)
    return [*(options.get("dump_fields") or ()), *(options.get("dump_param") or ())]


def _uses_server(program: Any) -> bool:
    options = _options(program)
    if options.get("trainer", "MultiTrainer") != "MultiTrainer" or options.get("use_ps_gpu"):
        return True
    return any(operation.type in _SERVER_OPERATIONS for operation in program.global_block().ops)


def _require_server(program: Any) -> None:
    """Without one, Paddle's trainer crashes or writes no dump."""
    options = _options(program)
    if not _uses_server(program):
        if _dumped(program):
            raise ConfigError(
                "Paddle writes dump_fields and dump_param only with a parameter server: use one, "
                "or fetch them with exe.run(feed=fleetfeed.paddle.to_feed(batch), fetch_list=...)"
            )
    elif "fleet_desc" in options:
        return  # PSLib, which has servers of its own.
    elif not hasattr(paddle.base.core, "DistFleetWrapper"):
        raise ConfigError(
            f"the program needs a parameter server, and this build of Paddle {paddle.__version__} "
            "has none: install fleetfeed[paddle2], which brings Paddle 2.6"
        )
    elif not hasattr(fleet.fleet._runtime_handle, "scopes"):
        raise ConfigError("the program needs its parameter server: call fleet.init_worker() first")
    if _dumped(program) and not options.get("dump_fields_path"):
        raise ConfigError("dump_fields and dump_param need a dump_fields_path")


def _require_same_threads(threads: int) -> None:
    """Paddle keeps one pool for the process, and aborts if a later call wants another size."""
    global _pool_threads
    _pool_threads = _pool_threads or threads
    if threads != _pool_threads:
        raise ConfigError(
            f"Paddle's trainer has run on {_pool_threads} threads in this process, and cannot "
            f"change to {threads}: pass thread={_pool_threads}"
        )


def _require_inputs(program: Any, slots: set[str]) -> None:
    """A thread of Paddle's would end the process on a missing one."""
    operations = program.global_block().ops
    read = {name for operation in operations for name in operation.input_arg_names}
    written = {name for operation in operations for name in operation.output_arg_names}
    if missing := sorted((inputs_of(program).keys() & read) - written - slots):
        raise ConfigError(
            f"the program reads {missing[0]!r}, which is none of the slots that Paddle's trainer "
            f"gets: {sorted(slots)}"
        )
