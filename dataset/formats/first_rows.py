"""What the first rows of a delimited file say about its header."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, takewhile

from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.formats.header import Header, find_line, is_number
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
    could_be_index = len(first_row) == width + 1 and len(set(firsts)) == len(rows)
    ends_in_delimiter = not any(row[-1] for row in rows)
    if settings.extra_tokens == "ignore":
        if could_be_index and counts_up and len(rows) > 1 and not ends_in_delimiter:
            findings.warn_once("index", f"{_surplus(1)}. Until index_column is set, it is the last")
        return False
    if could_be_index and counts_up and len(rows) > 1 and header.lines and not ends_in_delimiter:
        return True
    raise BadText(_surplus(len(first_row) - width), max(0, header.lines - 1))


def _surplus(count: int) -> str:
    if count > 1:
        return (
            f"each row has {count} cells more than there are names: name them all in column_names, "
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
    if all(first.cells[index].casefold() == header.names[index].casefold() for index in wanted):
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
