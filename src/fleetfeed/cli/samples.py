"""The cells at the start of a file, by column."""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from google.protobuf.message import DecodeError

from fleetfeed.cli.columns import Sample
from fleetfeed.dataset.formats import arrays, header, tfrecord
from fleetfeed.dataset.formats.columnar import ColumnarReader
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.schema.slot import SlotType
from fleetfeed.proto.example_pb2 import Example

Samples = dict[str, Sample]
_ROWS = 1000
_FEATURE_TYPES: dict[str, SlotType] = {"floats": "float32", "integers": "int64"}
_PRINTED_ITEM = re.compile(r"""'[^']*'|"[^"]*"|[^\s,\[\]]+""")
_PRINTED_LIST = re.compile(
    r"""\[([\s,\[\]]|'[^']*'|"[^"]*"|(?<![\w.])([-+0-9.e]+|none|null|nan|true|false)(?![\w.]))*\]""",
    re.I,
)


def of_csv(found: header.Header, lines: Sequence[bytes], shift: int) -> Samples:
    samples = {name: Sample() for name in found.names if name}
    for row in found.rows_in(lines):
        for name, cell in zip(found.names, row[shift:], strict=False):
            if name:
                _add_text(samples[name], cell)
    return samples


def of_pairs(lines: Iterable[bytes], value_first: bool) -> Samples:
    samples: Samples = defaultdict(Sample)
    for line in lines:
        for token in line.decode(errors="replace").split():
            left, _, right = token.rpartition(":") if value_first else token.partition(":")
            if left and right:
                samples[right if value_first else left].cells.append(left if value_first else right)
    return samples


def of_json(lines: Iterable[bytes]) -> Samples:
    samples: Samples = defaultdict(Sample)
    for line in lines:
        with suppress(ValueError, RecursionError):
            _collect(samples, json.loads(line), "", is_item=False)
    return {name: sample for name, sample in samples.items() if name and any(sample.cells)}


def of_examples(head: bytes) -> Samples:
    samples: Samples = defaultdict(Sample)
    for record in tfrecord.first_examples(head):
        with suppress(DecodeError):
            for name, feature in _features_of(Example.FromString(record)):
                if name and (kind := feature.WhichOneof("kind")):
                    sample, values = samples[name], getattr(feature, kind).values
                    sample.dtype = _FEATURE_TYPES.get(kind)
                    sample.are_strings = sample.dtype is None
                    sample.cells += [
                        str(v) if sample.dtype else v.decode(errors="replace") for v in values
                    ]
    return dict(sorted(samples.items()))


def _features_of(example: Example) -> Iterator[tuple[str, Any]]:
    yield from example.features.by_name.items()
    for name, sequence in example.sequences.by_name.items():
        yield from ((name, step) for step in sequence.steps)


def of_table(reader: type[ColumnarReader], file: File) -> Samples:
    arrow, samples = arrays.arrow(), {}
    with reader.opened(Piece(file), threading.Event()) as opened:
        for field in reader.schema_of(opened):
            for path, kind in arrow.fields_in(field.type, (field.name,)):
                if (dtype := _slot_type_of(kind)) or arrow.is_text(kind):
                    samples[path] = Sample(dtype=dtype, are_strings=not dtype)
        if (rows := reader.first_rows(opened, _ROWS)) is not None:
            for path, sample in samples.items():
                with suppress(TypeError, ValueError):  # Reading the files tells what is wrong.
                    _add_cells(sample, arrow.cells_of(rows[path[0]], path[1:]))
    return {".".join(path): sample for path, sample in samples.items()}


def _slot_type_of(kind: Any) -> SlotType | None:
    types = arrays.import_pyarrow().types
    if (
        types.is_integer(kind)
        or types.is_boolean(kind)
        or (types.is_decimal(kind) and not kind.scale)
    ):
        return "int64"
    if types.is_floating(kind) or types.is_decimal(kind):
        return "float32"
    return "time" if arrays.arrow().is_time(kind) else None


def _add_cells(sample: Sample, cells: Any) -> None:
    if cells.string_ends is None:
        values = cells.values[: 10 * _ROWS]
        texts = list(map(str, values.astype(float) if values.dtype.kind == "f" else values))
    else:
        ends = cells.string_ends[: 10 * _ROWS + 1]
        spans = pairwise(ends)
        texts = [cells.values[start:end].tobytes().decode(errors="replace") for start, end in spans]
    for index, text in enumerate(texts):
        shown = text if cells.valid is None or cells.valid[index] else ""
        _add_text(sample, shown, is_item=cells.offsets is not None)


def _add_text(sample: Sample, cell: str, is_item: bool = False) -> None:
    if is_item:
        sample.add_list([cell])
    elif len(cell) < 10_000 and _PRINTED_LIST.fullmatch(cell):
        sample.add_list([item.strip("'\"") for item in _PRINTED_ITEM.findall(cell)])
    elif cell:
        sample.cells.append(cell)


def _collect(samples: Samples, value: Any, name: str, is_item: bool) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _collect(samples, item, f"{name}.{key}" if name else key, is_item)
    elif isinstance(value, list):
        for item in value:
            _collect(samples, item, name, is_item=True)
    else:
        samples[name].are_strings |= isinstance(value, str)
        _add_text(samples[name], "" if value is None else str(value), is_item)
