"""The file of saved features. docs/formats.md describes the format."""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.features.compiler import OPERATIONS
from fleetfeed.dataset.features.expression import Expression, operands_first
from fleetfeed.dataset.features.known_slots import Slots
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.io.atomic import written_whole
from fleetfeed.dataset.schema import strings
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.dataset.schema.reading import Reading
from fleetfeed.dataset.schema.variables import Variable, in_all_ways
from fleetfeed.errors import DataError

_VERSION = 2
_FIRST_LINE = re.compile(rb"fleetfeed features (\d{1,9})\n")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Saved(NamedTuple):
    expressions: Mapping[str, Expression]
    slots: Slots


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
    header = {
        "parts": encoder.parts,
        "features": encoder.features,
        "slots": [list(map(_encoded_way, slot.ways)) for slot in saved.slots.variables.values()],
        "order_by": saved.slots.orders,
    }
    content = io.BytesIO()
    content.write(f"fleetfeed features {_VERSION}\n{json.dumps(header)}\n".encode())
    for array in encoder.arrays:
        np.save(content, array, allow_pickle=False)
    content.write(hashlib.sha256(content.getbuffer()).digest())
    return content.getvalue()


def decoded(content: bytes, path: str | None = None) -> Saved:
    version = _checked_version(content, path)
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
    found = (
        _slot_of_version_1(*slot) if version == 1 else in_all_ways(_decoded_way(**w) for w in slot)
        for slot in header["slots"]
    )
    slots = Slots({slot.name: slot for slot in found}, tuple(header.get("order_by", ())))
    return Saved({name: decoder.parts[part] for name, part in header["features"].items()}, slots)


def digest(expressions: Mapping[str, Expression]) -> str:
    """It does not depend on which parts are shared, or on counts that only a lookup has."""
    digests: dict[int, bytes] = {}
    for part in operands_first(expressions.values()):
        own = hashlib.sha256(part._operation.encode())
        for argument in part._arguments:
            if isinstance(argument, Expression):
                own.update(digests[id(argument)])
            elif isinstance(argument, (np.ndarray, Ragged, Vocabulary)):
                for array in _arrays_of(argument)[: 1 if part._operation == "lookup" else 2]:
                    own.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
            else:
                own.update(f"{argument!r},".encode())
        digests[id(part)] = own.digest()
    named = [(name, digests[id(expression)]) for name, expression in expressions.items()]
    return hashlib.sha256(ascii(named).encode()).hexdigest()[:16]


def _encoded_way(slot: Variable) -> dict[str, Any]:
    facts: tuple[str, ...] = "name", "dtype", "shape", "buckets", "hashed", "columns"
    reading = slot.reading and asdict(slot.reading)
    facts += ("named_beside",) * (slot.named_beside is not None)
    return {name: getattr(slot, name) for name in facts} | slot.cell_rules | {"reading": reading}


def _decoded_way(shape: Any, reading: Any = None, **facts: Any) -> Variable:
    dims = None if shape is None else (-1, *shape)
    rules: Any = {k: tuple(each) if isinstance(each, list) else each for k, each in facts.items()}
    return Variable(dims=dims, reading=reading and Reading.from_json(reading), **rules)


def _slot_of_version_1(
    name: str, dtype: str, shape: Any, buckets: Any, hashed: Any, rules: Any = None
) -> Variable:
    """It does not say how the cells were read."""
    return _decoded_way(
        shape, name=name, dtype=dtype, buckets=buckets, hashed=hashed, **rules or {}
    )


def _checked_version(content: bytes, path: str | None) -> int:
    if not (first_line := _FIRST_LINE.match(content)):
        raise DataError("this is not a file of saved features", path=path)
    if not 1 <= (version := int(first_line[1])) <= _VERSION:
        raise DataError(
            f"features of version {version} need another release of fleetfeed", path=path
        )
    if (
        hashlib.sha256(memoryview(content)[:-_CHECKSUM_BYTES]).digest()
        != content[-_CHECKSUM_BYTES:]
    ):
        raise DataError("the saved features are damaged or cut short", path=path)
    return version


def _arrays_of(constant: NDArray[Any] | Ragged | Vocabulary) -> list[NDArray[Any]]:
    if isinstance(constant, Vocabulary):
        return [constant.ids, constant.counts]
    return [constant.values, constant.offsets] if isinstance(constant, Ragged) else [constant]


class _Encoder:
    """An argument is a JSON value, or `{type: index}` of an earlier part or of its first array."""

    def __init__(self, expressions: Mapping[str, Expression]) -> None:
        self.parts: list[list[Any]] = []
        self.arrays: list[NDArray[Any]] = []
        self._references: dict[int, dict[str, Any]] = {}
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
            if isinstance(argument, Vocabulary) and argument._made_from is not None:
                self._references[id(argument)]["made_from"] = argument._made_from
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
                    self._vocabularies[index]._made_from = encoded.get("made_from")
                return self._vocabularies[index]
        return encoded
