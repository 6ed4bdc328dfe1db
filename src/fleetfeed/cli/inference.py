"""The format and the slots of files, as far as their first lines tell."""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from fleetfeed.dataset.formats import arrays, criteo, first_rows, header, recognise, tfrecord
from fleetfeed.dataset.formats.columnar import ColumnarReader
from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.formats.lines import BOM, BadText
from fleetfeed.dataset.formats.registry import READERS
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.pieces import Piece, open_text
from fleetfeed.dataset.io.pipe import pipe_command_of
from fleetfeed.dataset.schema.slot import Slot
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError
from fleetfeed.proto.example_pb2 import Example

_SAMPLE_BYTES = 1 << 20
_HEAD_LINES = 20
_GAP = re.compile(r"|\\N|na|n/a|#n/a|<na>|nat|null|none", re.I)
_ID = re.compile(
    r"[-+]?[0-9]+|true|false|[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9][-+:.0-9Z UTC]*)?", re.I
)
_RECBOLE_NAME = re.compile(r".+:(token|float)(_seq)?")

Values = dict[str, list[str]]  # By name, the text of the values in a sample.


def inferred(file: File, settings: Settings, infers_format: bool) -> Settings:
    """The settings, with slots if they have none. Those are ragged, which suits any length."""
    sample = _sample_of(file, settings)
    if infers_format:
        settings = settings.updated({"data_format": _format_of(sample, settings)})
    if settings.use_var:
        return settings
    try:
        slots = _slots_in(file, sample, settings)
    except BadText as error:
        raise DataError(str(error), path=file.path) from None
    if not slots:
        raise ConfigError(f"found no columns in this {settings.data_format} file: give --slot")
    if any(slot.name.endswith((":token_seq", ":float_seq")) for slot in slots):
        settings = settings.updated({"list_separator": settings.list_separator or " "})
    names = {slot.name.casefold() for slot in slots}
    from_folders = {name: [value or ""] for name, value in file.partition.items()}
    slots += [_slot_for(*each) for each in from_folders.items() if each[0].casefold() not in names]
    return settings.updated({"use_var": slots})


def _sample_of(file: File, settings: Settings) -> bytes:
    if file.is_local and file.size is None:
        raise ConfigError(f"{file.path} can be read only once: give --format, and --slot or --desc")
    sample = b""
    with open_text(Piece(file), pipe_command_of(settings), threading.Event()) as text:
        while len(sample) < _SAMPLE_BYTES and (more := text.stream.read(_SAMPLE_BYTES)):
            sample += more
    return sample


def _lines_of(sample: bytes) -> list[bytes]:
    lines = sample.removeprefix(BOM).splitlines()
    whole = lines[:-1] if len(sample) >= _SAMPLE_BYTES and len(lines) > 1 else lines
    return [line for line in whole if not header.is_blank(line)]


def _format_of(sample: bytes, settings: Settings) -> str:
    """That of most lines. Criteo's decides, as only its header may show it."""
    if binary := recognise.binary_format_of(sample):
        return binary
    head = _lines_of(sample)[:_HEAD_LINES]
    found = list(filter(None, map(recognise.format_of, head)))
    voted = "criteo" if "criteo" in found[:5] else max(found, key=found.count, default="multislot")
    if voted == "multislot" and {"libsvm", "libffm"} & set(found):
        return max(("libsvm", "libffm"), key=found.count)
    with suppress(ConfigError, BadText):
        # Numbers between tabs look like MultiSlot text, but for their header.
        if voted == "multislot" and len(_guess_header(head, settings).names) > 1:
            return "csv"
    return voted


def _slots_in(file: File, sample: bytes, settings: Settings) -> list[Slot]:
    kind, lines = settings.data_format, _lines_of(sample)
    if issubclass(reader := READERS[kind], ColumnarReader):
        with reader.opened(Piece(file), threading.Event()) as opened:
            return [slot for field in reader.schema_of(opened) for slot in _arrow_slots(field)]
    if kind == "multislot":
        raise ConfigError("MultiSlot text has no names: give --slot for each slot, or --desc")
    if kind == "criteo":
        found = criteo.find_header(lines[:_HEAD_LINES], header.dialects_for(settings))
        has_label = found is None or "label" in map(str.lower, found.names)
        return criteo.criteo_slots()[not has_label :]
    if kind == "tfrecord":
        return _example_slots(sample)
    if kind in ("libsvm", "libffm"):
        ids = ["qid"] * (b"qid:" in sample) + ["fields"] * (kind == "libffm") + ["indices"]
        label = _slot_for("label", [n for line in lines for n in _first_word(line).split(",")])
        return [label, *(Slot(name, "int64") for name in ids), Slot("values", "float32")]
    if kind == "csv":
        values = _csv_values(lines, settings)
    else:
        values = _json_values(lines) if kind == "jsonl" else _pair_values(lines, kind)
    return [_slot_for(name, each) for name, each in values.items()]


def _slot_for(name: str, values: Sequence[str]) -> Slot:
    """By the majority, so that a stray word shows as a bad line. RecBole's names state a type."""
    present = [value for value in values if not _GAP.fullmatch(value)]
    ids = sum(bool(_ID.fullmatch(value)) for value in present)
    floats = sum(header.is_number(value) and not _ID.fullmatch(value) for value in present)
    if declared := _RECBOLE_NAME.fullmatch(name):
        is_float = declared[1] == "float" and not name.startswith("timestamp")
        return Slot(name, "float32") if is_float else Slot(name, "int64", hashed=ids < len(present))
    if 2 * (ids + floats) < len(present):
        return Slot(name, "int64", hashed=True)
    return Slot(name, "float32" if floats else "int64")


def _first_word(line: bytes) -> str:
    word = line.split()[0].decode(errors="replace")
    return "" if ":" in word or word.startswith("#") else word


def _csv_values(lines: Sequence[bytes], settings: Settings) -> Values:
    found = _guess_header(lines[:_HEAD_LINES], settings)
    shift = first_rows.has_index_column(found, lines[:100], settings, Findings())
    values: Values = {name: [] for name in found.names if name}
    for row in found.rows_in(lines):
        for name, cell in zip(found.names, row[shift:], strict=False):
            if name:
                values[name] += _items_of(cell, " " if name.endswith("_seq") else "", settings)
    return values


def _guess_header(lines: Sequence[bytes], settings: Settings) -> header.Header:
    """With no slots to look for, a header is a line of names above a line of as many cells."""
    dialects = header.dialects_for(settings)
    # Only a file without delimiters has a header of one name. Otherwise that is a title.
    least_names = 2 if header.find_line(lines, dialects, lambda line: line.cells[1:]) else 1

    def is_header(line: header.Line) -> bool:
        below = [line.dialect.split(each) for each in lines[line.number + 1 :]] or [line.cells]
        has_index = len(below) > 1 and all(len(row) == len(line.cells) + 1 for row in below)
        if sum(map(bool, line.cells)) < least_names or len(below[0]) - has_index != len(line.cells):
            return False
        # Names may be numbers too, if another stands above a column of numbers.
        pairs = zip(line.cells, below[0][has_index:], strict=True)
        names = [cell for name, cell in pairs if not _GAP.fullmatch(name) and not _is_value(name)]
        return not any(map(header.is_number, line.cells)) or any(map(header.is_number, names))

    layouts = [list(settings.column_names)] if settings.column_names else []
    if found := header.find_header(lines, dialects, None if layouts else is_header, layouts):
        return found
    raise ConfigError('found no header: give --set \'column_names=["a", "b"]\', or --slot')


def _is_value(cell: str) -> bool:
    return header.is_number(cell) or bool(_ID.fullmatch(cell))


def _items_of(cell: str, usual_separator: str, settings: Settings) -> list[str]:
    if separator := settings.list_separator or usual_separator:
        return [item.strip() for item in cell.strip("[]").split(separator)]
    if cell.startswith("["):
        return cell.strip("[]").replace(",", " ").split()
    return [cell.replace(settings.decimal, ".")]


def _pair_values(lines: Iterable[bytes], data_format: str) -> Values:
    values, value_first = defaultdict(list), data_format == "value:slot"
    for line in lines:
        for token in line.decode(errors="replace").split():
            left, _, right = token.rpartition(":") if value_first else token.partition(":")
            if left and right:
                values[right if value_first else left].append(left if value_first else right)
    return values


def _json_values(lines: Iterable[bytes]) -> Values:
    values: Values = defaultdict(list)

    def collect(value: Any, name: str) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                collect(item, f"{name}.{key}" if name else key)
        elif isinstance(value, list):
            for item in value:
                collect(item, name)
        elif name and value is not None:
            values[name].append(str(value))

    for line in lines:
        with suppress(ValueError, RecursionError):
            collect(json.loads(line), "")
    return values


def _example_slots(sample: bytes) -> list[Slot]:
    slots = {}
    for record in tfrecord.first_examples(sample):
        with suppress(DecodeError):
            for name, feature in Example.FromString(record).features.by_name.items():
                if name and (kind := feature.WhichOneof("kind")):
                    dtype = "float32" if kind == "floats" else "int64"
                    slots[name] = Slot(name, dtype, hashed=kind == "strings")  # type: ignore[arg-type]
    return [slots[name] for name in sorted(slots)]


def _arrow_slots(field: Any) -> Iterator[Slot]:
    from pyarrow import types

    arrow = arrays.arrow()
    for path, kind in arrow.fields_in(field.type, (field.name,)):
        is_whole = types.is_decimal(kind) and not kind.scale
        if is_whole or types.is_integer(kind) or types.is_boolean(kind) or arrow.is_time(kind):
            yield Slot(".".join(path), "int64")
        elif types.is_floating(kind) or types.is_decimal(kind):
            yield Slot(".".join(path), "float32")
        elif arrow.is_text(kind):
            yield Slot(".".join(path), "int64", hashed=True)
