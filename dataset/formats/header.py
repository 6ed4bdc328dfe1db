"""The first lines of a delimited file: its delimiter, its header, and where its data begins."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fleetfeed.dataset.formats.lines import BOM, BadText

DELIMITERS = ",;\t|"
_MAX_LINES, _MAX_LINE_BYTES = 100, 4 << 20


class Line(NamedTuple):
    """One of a file's first lines, split at a delimiter."""

    number: int  # From 0.
    delimiter: str
    cells: list[str]


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    lines: int = 0  # Those up to the first line of data; 0 if the names are not in the file.


class HeadLines:
    """A stream's first lines, read only as far as they are wanted. `taken` must be put back."""

    def __init__(self, stream: io.RawIOBase) -> None:
        self._stream = stream
        self.taken = b""

    def __iter__(self) -> Iterator[bytes]:
        return islice(self._lines(), _MAX_LINES)

    def _lines(self) -> Iterator[bytes]:
        start = 0
        while True:
            while not (end := self.taken.find(b"\n", start) + 1):
                more = len(self.taken) - start < _MAX_LINE_BYTES and self._stream.read(64 << 10)
                if not more:
                    yield from filter(None, [self.taken[start:]])
                    return
                self.taken += more
            yield self.taken[start:end]
            start = end


def find_line(
    lines: Iterable[bytes], delimiters: str, fits: Callable[[Line], object] = lambda line: True
) -> Line | None:
    """The first line that is not blank and fits, split at the delimiter that gives most cells."""
    for number, text in enumerate(lines):
        splits = (Line(number, each, split_cells(text, each)) for each in delimiters)
        if not is_blank(text) and (fitting := list(filter(fits, splits))):
            return max(fitting, key=lambda line: len(line.cells))
    return None


def find_header(
    lines: Iterable[bytes],
    delimiters: str,
    is_header: Callable[[Line], object] | None,
    layouts: Sequence[list[str]] = (),
) -> Header | None:
    """The header that the file has or, failing that, the layout that is as wide as a line.

    Lines above a header are taken for a title, unless they look like rows.
    """
    if is_header and (line := find_line(_as_text(lines), delimiters, is_header)):
        _require_title(islice(lines, line.number), line)
        return Header(line.delimiter, line.cells, line.number + 1)
    by_width = {len(names): names for names in layouts}
    if layouts and (line := find_line(lines, delimiters, lambda each: len(each.cells) in by_width)):
        return Header(line.delimiter, by_width[len(line.cells)])
    return None


def split_cells(line: bytes, delimiter: str) -> list[str]:
    text = line.removeprefix(BOM).decode(errors="surrogateescape").rstrip("\r\n")
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [text]
    return [cell.strip(" \t") for cell in cells]


def is_blank(line: bytes) -> bool:
    return not line.removeprefix(BOM).strip()


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _as_text(lines: Iterable[bytes]) -> Iterator[bytes]:
    for number, line in enumerate(lines):
        if line.startswith(b"PAR1\x15"):
            raise BadText("this is not text", number, line[:5])
        if b"\r" in line.rstrip():
            raise BadText("lines must end in LF or CRLF, not in a lone CR", number, line)
        yield line


def _require_title(lines: Iterable[bytes], header: Line) -> None:
    width = len(header.cells)
    for number, line in enumerate(lines):
        cells = split_cells(line, header.delimiter)
        filled = list(filter(None, cells))
        numbers = sum(map(is_number, filled))
        is_as_wide = len(cells) == width and (2 * len(filled) > max(width, 2) or numbers)
        if is_as_wide or numbers == len(filled) > 1:
            raise BadText("this looks like a row, but stands above the header", number, line)
