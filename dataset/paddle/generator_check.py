"""Trying a data generator against a list of slots."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from fleetfeed.dataset.io.file import errors_named
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import ConfigError, ConfigTypeError


def check_generator(variables: Sequence[Variable], generator: Any, path: str) -> None:
    generator = generator() if isinstance(generator, type) else generator
    with errors_named(path):
        file = open(path, encoding="utf-8", errors="surrogateescape")  # noqa: SIM115
    with file:
        for number, line in enumerate(file, 1):
            samples = generator.generate_sample(line)
            for sample in samples() if callable(samples) else samples:
                if sample is not None:
                    _check_sample(variables, list(sample), f"{path}, line {number}")


def _check_sample(variables: Sequence[Variable], sample: list[Any], place: str) -> None:
    if len(sample) != len(variables):
        raise ConfigError(f"{place}: the generator gives {len(sample)} slots, not {len(variables)}")
    for variable, (name, values) in zip(variables, sample, strict=True):
        where = f"{place}: the generator's slot {name!r}, for {variable},"
        has_fixed_shape = variable.shape is not None and -1 not in variable.shape
        if has_fixed_shape and len(values) != variable.width:
            raise ConfigError(f"{where} has {len(values)} values")
        for value in values:
            if variable.is_plain and not _suits(variable.dtype, value):
                raise ConfigTypeError(f"{where} has the {type(value).__name__} {value!r}")


def _suits(dtype: str, value: object) -> bool:
    if isinstance(value, str):
        try:
            (int if dtype == "int64" else float)(value)
        except ValueError:
            return False
        return True
    # An int among floats usually means that ids have slipped into the wrong slot.
    return isinstance(value, Real) and isinstance(value, Integral) == (dtype == "int64")
