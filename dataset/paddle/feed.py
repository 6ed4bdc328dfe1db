"""Arrays as the feed of a Paddle program. Importing this imports Paddle."""

from collections.abc import Mapping
from typing import Any

import paddle

from fleetfeed.dataset.paddle.declared import as_declared
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.strings import are_strings
from fleetfeed.dataset.schema.variables import dtype_of
from fleetfeed.errors import ConfigError

_Tensor = getattr(paddle.base.core, "DenseTensor", None) or paddle.base.core.LoDTensor  # In 2.6.


def plain_program(program: Any) -> Any:
    if program is None:
        return paddle.static.default_main_program()
    return program._program if isinstance(program, paddle.static.CompiledProgram) else program


def inputs_of(program: Any) -> dict[str, Any]:
    program = plain_program(program)
    block = program.global_block()
    if isinstance(program, paddle.pir.Program):
        return {op.attrs()["name"]: op.result(0) for op in block.ops if op.name() == "pd_op.data"}
    return {name: variable for name, variable in block.vars.items() if variable.is_data}


def dtypes_of(program: Any) -> dict[str, str]:
    return {name: dtype_of(variable) for name, variable in inputs_of(program).items()}


def entries_of(batch: Mapping[str, Any]) -> Mapping[str, Any]:
    """A feed has no attributes, so group offsets are an entry, unless a slot has that name."""
    offsets = getattr(batch, "group_offsets", None)
    return batch if offsets is None else {"group_offsets": offsets, **batch}


def feed_of(
    batch: Mapping[str, Any], dtypes: Mapping[str, str] | None, place: Any
) -> dict[str, Any]:
    feed = {}
    for name in batch if dtypes is None else filter(dtypes.__contains__, batch):
        values, lod = batch[name], []
        while isinstance(values, Ragged):
            lod.append(values.offsets.tolist())
            values = values.values
        if are_strings(values):
            if dtypes is None:
                continue  # No tensor holds strings, and the batch still has them.
            raise ConfigError(f"slot {name!r} holds strings, which a program cannot take")
        if lod and values.ndim == 1:
            values = values[:, None]
        if dtypes:
            values = as_declared(name, values, dtypes[name])
        feed[name] = tensor = _Tensor()
        tensor.set(values, place or paddle.CPUPlace())
        tensor.set_lod(lod)
    return feed
