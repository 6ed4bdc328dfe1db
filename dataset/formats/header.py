"""The first lines of a delimited file: its delimiter, its header, and where its data begins."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fleetfeed.dataset.formats.lines import BOM, BadText

DELIMITERS = ",;\t|"
_MAX_LINES, _MAX_LINE_BYTES = 100, 4 << 20


class Header(NamedTuple):
    delimiter: str
    names: list[str]
    size: int  # The bytes up to the first line of data; 0 if the names are not in the file.
    lines: int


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


def split_cells(line: bytes, delimiter: str) -> list[str]:
    text = line.removeprefix(BOM).decode(errors="surrogateescape").rstrip("\r\n")
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [text]
    return [cell.strip(" \t") for cell in cells]


def is_blank(line: bytes) -> bool:
    return not line.removeprefix(BOM).strip()


def find_header(
    lines: HeadLines, delimiters: str, is_header: Callable[[list[str]], bool]
) -> Header | None:
    """Lines above it are taken for a title, unless they look like rows."""
    above: list[bytes] = []
    for line in lines:
        if line.startswith(b"PAR1\x15"):
            raise BadText("this is not text", len(above), line[:5])
        if b"\r" in line.rstrip():
            raise BadText("lines must end in LF or CRLF, not in a lone CR", len(above), line)
        splits = {each: cells for each in delimiters if is_header(cells := split_cells(line, each))}
        if splits:
            delimiter = max(splits, key=lambda each: len(splits[each]))
            _require_title(above, delimiter, len(splits[delimiter]))
            return Header(
                delimiter, splits[delimiter], sum(map(len, [*above, line])), len(above) + 1
            )
        above.append(line)
    return None


def without_header(
    lines: HeadLines, delimiters: str, layouts: Sequence[list[str]]
) -> Header | None:
    """By the first line that has as many cells as one of the layouts has names."""
    for line in lines:
        for delimiter in delimiters:
            for names in layouts:
                if not is_blank(line) and len(split_cells(line, delimiter)) == len(names):
                    return Header(delimiter, names, 0, 0)
    return None


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _require_title(lines: Sequence[bytes], delimiter: str, width: int) -> None:
    for ahead, line in enumerate(lines):
        cells = split_cells(line, delimiter)
        filled = list(filter(None, cells))
        numbers = sum(map(is_number, filled))
        is_as_wide = len(cells) == width and (2 * len(filled) > max(width, 2) or numbers)
        if is_as_wide or numbers == len(filled) > 1:
            raise BadText("this looks like a row, but stands above the header", ahead, line)
