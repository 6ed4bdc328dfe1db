"""The first lines of a delimited file: its dialect, its header, and where its data begins."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.formats.lines import BOM, BadText
from fleetfeed.dataset.io.pieces import MAX_LINE_BYTES
from fleetfeed.dataset.settings import Settings

_DELIMITERS = ",", ";", "\t", "|", "::", "\x01"
_MAX_LINES, _MAX_BYTES = 100, 4 << 20
_NUMBER = re.compile(
    r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|[-+]?(nan|inf(inity)?)", re.I
)


class Dialect(NamedTuple):
    delimiter: str
    quote: str
    escape: str

    def split(self, line: bytes) -> list[str]:
        text = line.removeprefix(BOM).rstrip(b"\r\n")
        cells = _native.split_cells(text, _native.Dialect(*self))
        return [cell.strip(b" \t").decode(errors="surrogateescape") for cell in cells]


class Line(NamedTuple):
    """One of a file's first lines, split in a dialect."""

    number: int  # From 0.
    dialect: Dialect
    cells: list[str]


class Header(NamedTuple):
    dialect: Dialect
    names: list[str]
    lines: int = 0  # Those up to the first line of data; 0 if the names are not in the file.
    own_names: list[str] | None = None  # Those in the file, where `column_names` replaces them.

    @property
    def repeatable_names(self) -> list[str]:
        """What a repeat of the header would hold. A line of numbers is always a row."""
        names = self.own_names or self.names
        return [] if all(map(is_number, filter(None, names))) else names

    def is_spaced_in(self, head: Iterable[bytes]) -> bool:
        """Whether blanks stand around the names, as they then do around the cells below."""
        line = b"".join(islice(head, max(0, self.lines - 1), self.lines))
        if quote := self.dialect.quote.encode():
            line = quote.join(line.split(quote)[::2])
        return any(cell != cell.strip(b" ") for cell in line.split(self.dialect.delimiter.encode()))

    def rows_in(self, head: Iterable[bytes]) -> Iterator[list[str]]:
        """The cells of each line below the header that has any."""
        rows = map(self.dialect.split, islice(head, self.lines, None))
        return (cells for cells in rows if any(cells) and cells != self.repeatable_names)


class HeadLines:
    """A stream's first lines, read only as far as they are wanted. `taken` must be put back."""

    def __init__(self, stream: io.RawIOBase) -> None:
        self._stream = stream
        self.taken = bytearray()

    def __iter__(self) -> Iterator[bytes]:
        """Blank lines count towards no limit, so only the stream's end can follow a run of them."""
        start = count = size = 0
        while count < _MAX_LINES and (size < _MAX_BYTES or count < 3):
            if not (line := bytes(self.taken[start : self._end_of_line(start)])):
                return
            yield line
            start += len(line)
            if line.removeprefix(BOM).strip(b", \t\r\n;"):
                count, size = count + 1, size + len(line)

    def _end_of_line(self, start: int) -> int:
        searched = start
        while not (end := self.taken.find(b"\n", searched) + 1):
            searched = len(self.taken)
            if searched - start > MAX_LINE_BYTES or not (more := self._stream.read(64 << 10)):
                return searched
            self.taken += more
        return end


def dialects_for(settings: Settings) -> list[Dialect]:
    """Those that a file may have."""
    delimiters = [settings.delimiter] if settings.delimiter else _DELIMITERS
    return [Dialect(each, settings.quote, settings.escape) for each in delimiters]


def find_line(
    lines: Iterable[bytes],
    dialects: Sequence[Dialect],
    fits: Callable[[Line], object] = lambda line: True,
) -> Line | None:
    """The first line that is not blank and fits, split in the dialect that gives most cells."""
    for number, text in enumerate(lines):
        splits = (Line(number, dialect, dialect.split(text)) for dialect in dialects)
        if not is_blank(text) and (fitting := list(filter(fits, splits))):
            return max(fitting, key=lambda line: len(line.cells))
    return None


def find_header(
    lines: Iterable[bytes],
    dialects: Sequence[Dialect],
    is_header: Callable[[Line], object] | None,
    layouts: Sequence[list[str]] = (),
) -> Header | None:
    """The header that the file has or, failing that, the layout that is as wide as a line."""
    if is_header and (line := find_line(_as_text(lines), dialects, is_header)):
        return Header(line.dialect, line.cells, line.number + 1)
    by_width = {len(names): names for names in layouts}
    if layouts and (line := find_line(lines, dialects, lambda each: len(each.cells) in by_width)):
        return Header(line.dialect, by_width[len(line.cells)])
    return None


def is_blank(line: bytes) -> bool:
    return not line.removeprefix(BOM).strip()


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _as_text(lines: Iterable[bytes]) -> Iterator[bytes]:
    for number, line in enumerate(lines):
        if line.startswith(b"PAR1\x15") or b"\0" in line[:64]:
            raise BadText("this is not text", 0, next(iter(lines)))
        if b"\r" in line.rstrip():
            raise BadText("some lines end in LF, and others in a lone CR", number, line)
        yield line


def require_title(head: Iterable[bytes], header: Header, takes_any_text: bool) -> None:
    """Lines above a header are taken for a title, unless they could be rows."""
    width = len(header.names)
    for number, line in enumerate(islice(head, max(0, header.lines - 1))):
        cells = header.dialect.split(line)
        filled = list(filter(None, cells))
        numbers = sum(map(is_number, filled))
        is_filled = 2 * len(filled) > max(width, 2) or (filled and width == 1 and takes_any_text)
        if (len(cells) == width and (is_filled or numbers)) or numbers == len(filled) > 1:
            raise BadText(
                'this looks like a row, but stands above the header (set header="once" if it is a '
                "title, or column_names if the file has no header)",
                number,
                line,
            )
