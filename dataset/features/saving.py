"""The file of saved features. docs/features.md describes the format."""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.features.compiler import OPERATIONS
from fleetfeed.dataset.features.expression import Expression, operands_first
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.io.atomic import written_whole
from fleetfeed.dataset.schema import strings
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import DataError

_VERSION = 1
_FIRST_LINE = re.compile(rb"fleetfeed features (\d{1,9})\n")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Saved(NamedTuple):
    expressions: Mapping[str, Expression]
    slots: Mapping[str, Variable]


def write(path: str, saved: Saved) -> None:
    with written_whole(path) as file:
        file.write(encoded(saved))


def read(path: str) -> Saved:
    try:
        with open(path, "rb") as file:
            # The first line is looked at first, since another file may be huge.
            first = file.read(32)
            return decoded(first + file.read() if _FIRST_LINE.match(first) else first, path)
    except OSError as error:
        raise DataError(f"cannot read the file: {error.strerror or error}", path=path) from error


def encoded(saved: Saved) -> bytes:
    encoder = _Encoder(saved.expressions)
    slots = list(map(_encoded_slot, saved.slots.values()))
    header = {"parts": encoder.parts, "features": encoder.features, "slots": slots}
    content = io.BytesIO()
    content.write(f"fleetfeed features {_VERSION}\n{json.dumps(header)}\n".encode())
    for array in encoder.arrays:
        np.save(content, array, allow_pickle=False)
    content.write(hashlib.sha256(content.getbuffer()).digest())
    return content.getvalue()


def decoded(content: bytes, path: str | None = None) -> Saved:
    _check(content, path)
    stream = io.BytesIO(content)
    stream.readline()
    header, arrays = json.loads(stream.readline()), []
    while stream.tell() < len(content) - _CHECKSUM_BYTES:
        arrays.append(np.load(stream, allow_pickle=False))
    decoder = _Decoder(arrays)
    for operation, *arguments in header["parts"]:
        if operation not in OPERATIONS:
            raise DataError(f"{operation} needs a later release of fleetfeed", path=path)
        decoder.parts.append(Expression(operation, *map(decoder.argument, arguments)))
    slots = {slot[0]: _decoded_slot(*slot) for slot in header["slots"]}
    return Saved({name: decoder.parts[part] for name, part in header["features"].items()}, slots)


def digest(expressions: Mapping[str, Expression]) -> str:
    """It does not depend on which parts are shared, or on a vocabulary's counts."""
    digests: dict[int, bytes] = {}
    for part in operands_first(expressions.values()):
        own = hashlib.sha256(part._operation.encode())
        for argument in part._arguments:
            if isinstance(argument, Expression):
                own.update(digests[id(argument)])
            elif isinstance(argument, (np.ndarray, Ragged, Vocabulary)):
                for array in _arrays_of(argument)[: 1 if isinstance(argument, Vocabulary) else 2]:
                    own.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
            else:
                own.update(f"{argument!r},".encode())
        digests[id(part)] = own.digest()
    named = [(name, digests[id(expression)]) for name, expression in expressions.items()]
    return hashlib.sha256(ascii(named).encode()).hexdigest()[:16]


def _encoded_slot(slot: Variable) -> list[Any]:
    facts = [slot.name, slot.dtype, slot.shape, slot.buckets, slot.hashed]
    return [*facts, slot.cell_rules] if slot.cell_rules else facts


def _decoded_slot(
    name: str, dtype: str, shape: Any, buckets: Any, hashed: Any, rules: Any = None
) -> Variable:
    given: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in (rules or {}).items()
    }
    dims = None if shape is None else (-1, *shape)
    return Variable(name, dtype, dims, buckets, hashed=hashed, **given)


def _check(content: bytes, path: str | None) -> None:
    if not (first_line := _FIRST_LINE.match(content)):
        raise DataError("this is not a file of saved features", path=path)
    if (version := int(first_line[1])) != _VERSION:
        raise DataError(
            f"features of version {version} need another release of fleetfeed", path=path
        )
    if (
        hashlib.sha256(memoryview(content)[:-_CHECKSUM_BYTES]).digest()
        != content[-_CHECKSUM_BYTES:]
    ):
        raise DataError("the saved features are damaged or cut short", path=path)


def _arrays_of(constant: NDArray[Any] | Ragged | Vocabulary) -> list[NDArray[Any]]:
    if isinstance(constant, Vocabulary):
        return [constant.ids, constant.counts]
    return [constant.values, constant.offsets] if isinstance(constant, Ragged) else [constant]


class _Encoder:
    """An argument is a JSON value, or `{type: index}` of an earlier part or of its first array."""

    def __init__(self, expressions: Mapping[str, Expression]) -> None:
        self.parts: list[list[Any]] = []
        self.arrays: list[NDArray[Any]] = []
        self._references: dict[int, dict[str, int]] = {}
        for part in operands_first(expressions.values()):
            self._references[id(part)] = {"part": len(self.parts)}
            self.parts.append([part._operation, *map(self._argument, part._arguments)])
        self.features = {name: self._argument(each)["part"] for name, each in expressions.items()}

    def _argument(self, argument: Any) -> Any:
        if isinstance(argument, (int, float, str)):
            return argument
        if id(argument) not in self._references:
            kinds = {Vocabulary: "vocabulary", Ragged: "ragged"}
            kind, arrays = kinds.get(type(argument), "array"), _arrays_of(argument)
            if kind == "vocabulary" and argument.strings is not None:
                kind, arrays[0] = "strings", strings.packed(argument.strings)
            self._references[id(argument)] = {kind: len(self.arrays)}
            self.arrays += arrays
        return self._references[id(argument)]


class _Decoder:
    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self.parts: list[Expression] = []
        self._arrays = arrays
        self._vocabularies: dict[int, Vocabulary] = {}  # Several features may share one.

    def argument(self, encoded: Any) -> Any:
        match encoded:
            case {"part": index}:
                return self.parts[index]
            case {"array": index}:
                return self._arrays[index]
            case {"ragged": index}:
                return Ragged(*self._arrays[index : index + 2])
            case {"vocabulary": index} | {"strings": index}:
                if index not in self._vocabularies:
                    entries, counts = self._arrays[index : index + 2]
                    entries = strings.unpacked(entries) if "strings" in encoded else entries
                    self._vocabularies[index] = Vocabulary(entries, counts)
                return self._vocabularies[index]
        return encoded
