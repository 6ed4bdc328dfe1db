"""The format and the slots of files, as far as their first lines tell."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from fleetfeed.cli import samples
from fleetfeed.cli.columns import Sample, guess_for, is_value
from fleetfeed.cli.samples import Samples
from fleetfeed.dataset.formats import criteo, first_rows, header, recognise
from fleetfeed.dataset.formats.columnar import ColumnarReader
from fleetfeed.dataset.formats.lines import BOM, BadText
from fleetfeed.dataset.formats.registry import READERS
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.pieces import Piece, open_text
from fleetfeed.dataset.io.pipe import pipe_command_of
from fleetfeed.dataset.schema.slot import Slot
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError

_SAMPLE_BYTES = 1 << 20
_HEAD_LINES = 20
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+(,[0-9]+)?")


class Inferred(NamedTuple):
    settings: Settings
    notes: Sequence[str] = ()  # On what the file leaves open.


def inferred(file: File, settings: Settings, infers_format: bool) -> Inferred:
    """The settings, with slots if they have none."""
    sample = _sample_of(file, settings)
    if infers_format:
        settings = settings.updated({"data_format": _format_of(sample, settings, file)})
    if settings.use_var:
        return Inferred(settings)
    try:
        slots = _fixed_slots(sample, settings)
        columns = {} if slots else _columns_in(file, sample, settings)
    except BadText as error:
        raise DataError(str(error), path=file.path) from None
    if not (slots or columns):
        raise ConfigError(f"found no columns in this {settings.data_format} file: give --slot")
    names = {name.casefold() for name in [*columns, *(slot.name for slot in slots)]}
    for name, value in file.partition.items():
        if name.casefold() not in names:
            columns[name] = Sample([value or ""])
    return _with_guesses(slots, columns, settings)


def _with_guesses(slots: list[Slot], columns: Samples, settings: Settings) -> Inferred:
    if settings.data_format == "csv" and _has_decimal_commas(columns):
        settings = settings.updated({"decimal": ","})
    if settings.decimal == ",":
        for column in columns.values():
            column.cells = [
                cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell
                for cell in column.cells
            ]
    guesses = [guess_for(name, column) for name, column in columns.items()]
    formats = {slot.name: fitting[0] for slot, fitting in guesses if len(fitting) == 1}
    notes = [
        f'{slot.name!r} holds times: make it a "time", with the time_format '
        f"{' or '.join(map(repr, fitting))}."
        for slot, fitting in guesses
        if len(fitting) > 1
    ]
    changes = {"use_var": slots + [guess.slot for guess in guesses]}
    return Inferred(
        settings.updated(changes | {"time_format": settings.time_format or formats or ""}), notes
    )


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


def _format_of(sample: bytes, settings: Settings, file: File) -> str:
    """That of most lines. Criteo's decides, as only its header may show it."""
    if binary := recognise.binary_format_of(sample):
        return binary
    if other := recognise.other_text_format_of(sample):
        problem = f"this is {other}, which fleetfeed does not read"
        raise DataError(f"{problem}: save it as Parquet, CSV or JSON lines", path=file.path)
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


def _fixed_slots(sample: bytes, settings: Settings) -> list[Slot]:
    """Of the formats whose columns are known."""
    kind, lines = settings.data_format, _lines_of(sample)
    if kind == "multislot":
        raise ConfigError("MultiSlot text has no names: give --slot for each slot, or --desc")
    if kind == "criteo":
        found = criteo.find_header(lines[:_HEAD_LINES], header.dialects_for(settings))
        has_label = found is None or "label" in map(str.lower, found.names)
        return criteo.criteo_slots()[not has_label :]
    if kind not in ("libsvm", "libffm"):
        return []
    ids = ["qid"] * (b"qid:" in sample) + ["fields"] * (kind == "libffm") + ["indices"]
    labels = Sample([label for line in lines for label in _first_word(line).split(",")])
    label = guess_for("label", labels).slot
    return [label, *(Slot(name, "int64") for name in ids), Slot("values", "float32")]


def _columns_in(file: File, sample: bytes, settings: Settings) -> Samples:
    kind, lines = settings.data_format, _lines_of(sample)
    if issubclass(reader := READERS[kind], ColumnarReader):
        return samples.of_table(reader, file)
    if kind == "tfrecord":
        return samples.of_examples(sample)
    if kind == "jsonl":
        return samples.of_json(lines)
    if kind != "csv":
        return samples.of_pairs(lines, value_first=kind == "value:slot")
    found = _guess_header(lines[:_HEAD_LINES], settings)
    return samples.of_csv(found, lines, first_rows.has_index_column(found, lines[:100], settings))


def _has_decimal_commas(columns: Samples) -> bool:
    """A column of lists would have a cell with two commas, and one of thousands only triples."""

    def has_them(cells: Sequence[str]) -> bool:
        numbers = [_DECIMAL_COMMA.fullmatch(cell) for cell in cells if not first_rows.is_gap(cell)]
        return all(numbers) and any(n and n[1] and len(n[1]) != 4 for n in numbers)

    has_points = any(
        "." in c and header.is_number(c) for each in columns.values() for c in each.cells
    )
    return not has_points and any(has_them(column.cells) for column in columns.values())


def _first_word(line: bytes) -> str:
    word = line.split()[0].decode(errors="replace")
    return "" if ":" in word or word.startswith("#") else word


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
        names = [cell for name, cell in pairs if not first_rows.is_gap(name) and not is_value(name)]
        return not any(map(header.is_number, line.cells)) or any(map(header.is_number, names))

    layouts = [list(settings.column_names)] if settings.column_names else []
    if found := header.find_header(lines, dialects, None if layouts else is_header, layouts):
        if settings.header == "auto":
            header.require_title(lines, found, takes_any_text=False)
        return found
    raise ConfigError('found no header: give --set \'column_names=["a", "b"]\', or --slot')
