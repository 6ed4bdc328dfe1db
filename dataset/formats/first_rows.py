"""What the first rows of a delimited file say about its header."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile

from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.formats.header import Dialect, Header, find_line, is_number
from fleetfeed.dataset.formats.lines import BadText
from fleetfeed.dataset.settings import Settings


def has_index_column(
    header: Header, head: Iterable[bytes], settings: Settings, findings: Findings
) -> bool:
    """Whether rows begin with a name or a number for which the header has no name, as in R."""
    if settings.index_column is not None:
        return settings.index_column
    width = len(header.names)
    first_row = next(header.rows_in(head), [])
    if len(first_row) <= width or any(len(row) <= width for row in header.rows_in(head)):
        return False
    if any(re.search(r'\r|\\("|$)', cell) for cell in first_row):
        return False  # The row was split wrongly, and the parser says why.
    rows = list(header.rows_in(head))
    firsts = [row[0] for row in rows]
    counts_up = firsts in ([str(start + n) for n in range(len(rows))] for start in (0, 1))
    ends_in_delimiter = not any(row[-1] for row in rows)
    is_likely = (
        len(first_row) == width + 1 and counts_up and len(rows) > 1 and not ends_in_delimiter
    )
    if settings.extra_tokens == "ignore":
        if is_likely:
            findings.warn_once("index", f"{_surplus(1)}. Until then, the last is left out")
        return False
    if is_likely and header.lines:
        # R puts its row names in quotes. Bare numbers could also be ids.
        if not any(line.startswith((b'"0"', b'"1"')) for line in head):
            findings.warn_once("index", f"{_surplus(1)}. Until then, the first is left out")
        return True
    raise BadText(_surplus(len(first_row) - width), max(0, header.lines - 1))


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
    header: Header, head: Iterable[bytes], wanted: Sequence[int], findings: Findings
) -> Header:
    """A file may have a header despite `column_names`, which hashed slots would take for a row."""
    first = find_line(head, [header.dialect])
    if first is None or len(first.cells) != len(header.names) or not wanted:
        return header
    has_names = all(first.cells[i].casefold() == header.names[i].casefold() for i in wanted)
    if has_names and not any(map(is_number, first.cells)):
        return header._replace(lines=first.number + 1)
    words = [first.cells[index] for index in wanted]
    if all(word and not is_number(word) for word in words):
        names = {name.casefold() for name in header.names}
        has_name = any(word.casefold() in names for word in words)
        below = islice(header._replace(lines=first.number + 1).rows_in(head), 10)
        numeric = takewhile(
            lambda row: all(is_number(row[i]) for i in wanted if i < len(row)), below
        )
        if has_name or len(list(numeric)) > 1:
            findings.warn_once(
                "header",
                f"the first line looks like a header, {words[:5]}, but is read as a row. For files "
                "with a header, leave column_names out, and pick with Slot(columns=[...])",
            )
    return header


def require_one_delimiter(header: Header, head: Iterable[bytes], others: Sequence[Dialect]) -> None:
    """Without a header to tell, commas in a cell could pass for the delimiters of a TSV file."""
    for other in others:
        if other.delimiter in ("\t", "::", "\x01") and other != header.dialect:
            rows = header._replace(dialect=other).rows_in(head)
            if len(header.names) > 1 and all(len(row) == len(header.names) for row in rows):
                both = f"{header.dialect.delimiter!r} and {other.delimiter!r}"
                raise BadText(f"both {both} could divide these lines: set delimiter")
