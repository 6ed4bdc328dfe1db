"""The format and the slots of files, as far as their first lines tell."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from fleetfeed.dataset.formats import criteo, header, recognise
from fleetfeed.dataset.formats.lines import BOM, BadText
from fleetfeed.dataset.formats.tables import open_parquet
from fleetfeed.dataset.io.listing import File
from fleetfeed.dataset.io.pieces import Piece, open_text
from fleetfeed.dataset.io.pipe import pipe_command_of
from fleetfeed.dataset.schema.slot import Slot
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError

_SAMPLE_BYTES = 1 << 20
_HEAD_LINES = 20


def sample_lines(file: File, settings: Settings) -> list[bytes]:
    if file.is_local and file.size is None:
        raise ConfigError(f"{file.path} can be read only once: give --format, and --slot or --desc")
    sample = b""
    with open_text(Piece(file), pipe_command_of(settings), threading.Event()) as text:
        while len(sample) < _SAMPLE_BYTES and (more := text.stream.read(_SAMPLE_BYTES)):
            sample += more
    lines = sample.removeprefix(BOM).splitlines(keepends=True)
    whole = lines[:-1] if len(sample) >= _SAMPLE_BYTES and len(lines) > 1 else lines
    return [line for line in whole if not header.is_blank(line)]


def infer_format(lines: Sequence[bytes]) -> str:
    """The format of most lines. Parquet's and Criteo's marks decide, as only one line has them."""
    head = (line.rstrip(b"\r\n") for line in lines[:_HEAD_LINES])
    found = list(filter(None, map(recognise.format_of, head)))
    marked = [each for each in found[:5] if each in ("parquet", "criteo")]
    return marked[0] if marked else max(found, key=found.count, default="multislot")


def infer_slots(file: File, lines: Sequence[bytes], settings: Settings) -> list[Slot]:
    """All are ragged, which suits any length."""
    try:
        return _slots_in(file, lines, settings)
    except BadText as error:
        raise DataError(str(error), path=file.path) from None


def _slots_in(file: File, lines: Sequence[bytes], settings: Settings) -> list[Slot]:
    if settings.data_format == "criteo":
        found = criteo.find_header(lines[:_HEAD_LINES], settings.delimiter or header.DELIMITERS)
        has_label = found is None or "label" in map(str.lower, found.names)
        return criteo.criteo_slots()[not has_label :]
    if settings.data_format == "parquet":
        return _parquet_slots(file)
    if settings.data_format == "csv":
        values = _csv_values(lines, settings)
    elif ":" in settings.data_format:
        values = _pair_values(lines, value_first=settings.data_format == "value:slot")
    else:
        raise ConfigError("MultiSlot text has no names: give --slot for each slot, or --desc")
    return [_slot_for(name, each) for name, each in values.items()]


def _csv_values(lines: Sequence[bytes], settings: Settings) -> dict[str, list[str]]:
    delimiter, names, first_row = _guess_header(lines[:_HEAD_LINES], settings)
    values: dict[str, list[str]] = {name: [] for name in names if name}
    for line in lines[first_row:]:
        for name, cell in zip(names, header.split_cells(line, delimiter), strict=False):
            if name and cell:
                values[name] += _items_of(cell, settings)
    return values


def _guess_header(lines: Sequence[bytes], settings: Settings) -> header.Header:
    """With no slots to look for, a header is a line of names above a line of as many cells."""
    delimiters = settings.delimiter or header.DELIMITERS
    # Only a file without delimiters has a header of one name. Otherwise that is a title.
    least_names = 2 if header.find_line(lines, delimiters, lambda line: line.cells[1:]) else 1

    def is_header(line: header.Line) -> bool:
        below = header.split_cells(lines[min(line.number + 1, len(lines) - 1)], line.delimiter)
        has_names = sum(map(bool, line.cells)) >= least_names
        has_numbers = any(map(header.is_number, line.cells))
        return has_names and not has_numbers and len(below) == len(line.cells)

    layouts = [list(settings.column_names)] if settings.column_names else []
    if found := header.find_header(lines, delimiters, None if layouts else is_header, layouts):
        return found
    raise ConfigError('found no header: give --set \'column_names=["a", "b"]\', or --slot')


def _items_of(cell: str, settings: Settings) -> list[str]:
    if settings.list_separator:
        return cell.strip("[]").split(settings.list_separator)
    if cell.startswith("["):
        return cell.strip("[]").replace(",", " ").split()
    return [cell.replace(settings.decimal, ".")]


def _pair_values(lines: Iterable[bytes], value_first: bool) -> dict[str, list[str]]:
    values = defaultdict(list)
    for line in lines:
        for token in line.decode(errors="replace").split():
            left, _, right = token.rpartition(":") if value_first else token.partition(":")
            if left and right:
                values[right if value_first else left].append(left if value_first else right)
    return values


def _slot_for(name: str, values: Sequence[str]) -> Slot:
    """By the majority, so that a stray word shows as a bad line."""
    numbers = [value for value in values if header.is_number(value)]
    if 2 * len(numbers) < len(values):
        return Slot(name, "int64", hashed=True)
    are_ids = all(re.fullmatch(r"[-+]?[0-9]+", number) for number in numbers)
    return Slot(name, "int64" if are_ids else "float32")


def _parquet_slots(file: File) -> list[Slot]:
    with open_parquet(Piece(file), threading.Event()) as parquet:
        fields = list(parquet.schema_arrow)
    return [Slot(field.name, dtype) for field in fields if (dtype := _dtype_for(field.type))]


def _dtype_for(kind: Any) -> Literal["int64", "float32"] | None:
    from pyarrow import types

    from fleetfeed.dataset.formats.arrow import is_list, is_text

    if is_list(kind) or types.is_dictionary(kind):
        return _dtype_for(kind.value_type)
    if types.is_decimal(kind):
        return "float32" if kind.scale else "int64"
    if types.is_floating(kind):
        return "float32"
    return "int64" if types.is_integer(kind) or types.is_boolean(kind) or is_text(kind) else None
