"""A profile as text for a terminal."""

import unicodedata
from collections.abc import Callable, Sequence

from fleetfeed.dataset.profiling import wording
from fleetfeed.dataset.profiling.comparison import Comparison
from fleetfeed.dataset.profiling.slot_profile import SlotProfile

_MOST_NAME, _MOST_VALUE = 60, 24  # In characters.


def table_of(shown: Comparison) -> str:
    """A figure that has changed reads `before -> now`."""
    columns: dict[str, Callable[[SlotProfile], str]] = {
        "name": lambda entry: wording.visible(entry.name, _MOST_NAME),
        "type": wording.type_of,
        "drift": lambda entry: f"{wording.drift(entry)} {wording.cause(entry)}",
        "missing": _both(lambda entry: wording.missing(entry) + "*" * bool(entry._gaps.default)),
        "unknown": _both(wording.unknown),
        "distinct": _both(wording.distinct),
        "length": _both(wording.length),
        "most frequent": _both(_most_frequent),
    }
    if not shown.against:
        del columns["drift"]
    rows = [[cell(entry) for cell in columns.values()] for entry in shown.entries.values()]
    lines = [wording.headline(shown), "", *aligned([list(columns), *rows])]
    if any("*" in row[list(columns).index("missing")] for row in rows):
        lines += ["", "* counts all values that equal the slot's default"]
    if shown.gone:
        lines += ["", f"no longer there: {', '.join(map(wording.visible, shown.gone))}"]
    return "\n".join(lines)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    padded = ([c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)] for row in rows)
    return ["  ".join(row).rstrip() for row in padded]


def _both(figure: Callable[[SlotProfile], str]) -> Callable[[SlotProfile], str]:
    def cell(entry: SlotProfile) -> str:
        sides = filter(None, [entry.against, entry])
        return " -> ".join(dict.fromkeys(map(figure, sides)))

    return cell


def _most_frequent(entry: SlotProfile) -> str:
    if not (top := entry.most_frequent):
        return wording.NOTHING
    value, count = top[0]
    if count * 1000 < entry._values.total:
        return "all rare"
    return f"{wording.value(value, _MOST_VALUE)} ({wording.share(count / entry._values.total)})"


def _width(text: str) -> int:
    """In a terminal's cells."""
    marks = sum(unicodedata.category(each) in ("Mn", "Me") for each in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(each) in "WF" for each in text)
