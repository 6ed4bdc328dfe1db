"""What the first rows of a delimited file say about its header."""

import re
from collections.abc import Iterable, Sequence

from fleetfeed.dataset.formats.header import Dialect, Header, find_line, is_number
from fleetfeed.dataset.formats.lines import BadText
from fleetfeed.dataset.settings import Settings

_GAP = re.compile(r"|\\N|na|n/a|#n/a|<na>|nat|null|none", re.I)


def is_gap(cell: str) -> bool:
    return bool(_GAP.fullmatch(cell))


def has_index_column(header: Header, head: Iterable[bytes], settings: Settings) -> bool:
    """An index without a name, as R writes it, looks just like a last column without one."""
    if settings.index_column is not None:
        return settings.index_column
    width = len(header.names)
    first_row = next(header.rows_in(head), [])
    if len(first_row) <= width or any(len(row) <= width for row in header.rows_in(head)):
        return False
    if any(re.search(r'\r|\\("|$)', cell) for cell in first_row):
        return False  # The row was split wrongly, and the parser says why.
    if settings.extra_tokens == "ignore" and not _may_have_index(header, head):
        return False
    raise BadText(_surplus(len(first_row) - width), max(0, header.lines - 1))


def _may_have_index(header: Header, head: Iterable[bytes]) -> bool:
    rows = list(header.rows_in(head))
    firsts = [row[0] for row in rows]
    counts_up = firsts in ([str(start + n) for n in range(len(rows))] for start in (0, 1))
    ends_in_delimiter = not any(row[-1] for row in rows)
    is_one_wider = len(rows[0]) == len(header.names) + 1
    return is_one_wider and counts_up and len(rows) > 1 and not ends_in_delimiter


def _surplus(count: int) -> str:
    if count > 1:
        return (
            f"each row has {count} cells more than there are names: add their names to the header, "
            'or set extra_tokens="ignore" if the cells without a name are the last'
        )
    return (
        "each row has one cell more than there are names: set index_column=True if the first is an "
        'index, as R and pandas write it, or index_column=False and extra_tokens="ignore" if the '
        "last is the one without a name"
    )


def below_own_header(
    header: Header, head: Iterable[bytes], wanted: Sequence[int], settings: Settings
) -> Header:
    """A file may have a header despite `column_names`, which slots of text would take for a row."""
    first = find_line(head, [header.dialect])
    if first is None or settings.header == "none":
        return header
    below = header._replace(lines=first.number + 1)
    if settings.header != "auto":
        return below._replace(own_names=first.cells)
    if len(first.cells) != len(header.names) or any(map(is_number, first.cells)) or not wanted:
        return header
    if all(first.cells[index].casefold() == header.names[index].casefold() for index in wanted):
        return below._replace(own_names=first.cells)
    names = {name.casefold() for name in header.names}
    words = [index for index, cell in enumerate(first.cells) if not is_gap(cell)]
    has_name = any(first.cells[index].casefold() in names for index in words)
    if has_name or not _numeric_columns(below, head).isdisjoint(words):
        raise BadText(
            'this may be a header with other names than column_names (set header="once" to skip '
            'it), or a row (set header="none")',
            first.number,
            header.dialect.delimiter.join(first.cells).encode(errors="surrogateescape"),
        )
    return header


def could_be_a_row(header: Header, head: Iterable[bytes]) -> bool:
    """Whether a line with the header's names would fit among the rows."""
    named = {index for index, name in enumerate(header.repeatable_names) if not is_number(name)}
    return _numeric_columns(header, head).isdisjoint(named)


def _numeric_columns(header: Header, head: Iterable[bytes]) -> set[int]:
    columns = (
        [cell for cell in column if not is_gap(cell)]
        for column in zip(*header.rows_in(head), strict=False)
    )
    return {index for index, cells in enumerate(columns) if cells and all(map(is_number, cells))}


def require_one_delimiter(header: Header, head: Iterable[bytes], others: Sequence[Dialect]) -> None:
    """Without a header to tell, commas in a cell could pass for the delimiters of a TSV file."""
    for other in others:
        if other.delimiter in ("\t", "::", "\x01") and other != header.dialect:
            rows = header._replace(dialect=other).rows_in(head)
            if len(header.names) > 1 and all(len(row) == len(header.names) for row in rows):
                both = f"{header.dialect.delimiter!r} and {other.delimiter!r}"
                raise BadText(f"both {both} could divide these lines: set delimiter")
