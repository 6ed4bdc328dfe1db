"""The slot that suits a column, as far as a sample of its cells tells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from fleetfeed.dataset.formats.first_rows import is_gap
from fleetfeed.dataset.formats.header import is_number
from fleetfeed.dataset.schema.slot import Slot, SlotType
from fleetfeed.dataset.schema.times import Unit

_ID = re.compile(r"[-+]?[0-9]+|true|false", re.I)
_ISO_TIME = re.compile(r"[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}([T ][0-9][-+:.0-9Z UTC]*)?")
_OTHER_SPELLING = re.compile(
    r"true|false|-?[0-9]+(\.0*|\.?[0-9]*e\+?[0-9]+)|.*[\udc80-\udcff].*", re.I
)
_RECBOLE_NAME = re.compile(r".+:(token|float)(_seq)?")
_NAME_OF_A_TIME = re.compile(
    r"time|date|(\b|_)(ts|dt|at|day|hour|epoch|created|updated)(\b|_)", re.I
)
_NAME_OF_AN_ID = re.compile(r"(\b|_)(?i:u?ids?)$|[a-z]I[dD]s?$")
_DATES = (
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
)
_CLOCKS = "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"
_TIME_FORMATS = [date + clock for date in _DATES for clock in _CLOCKS]
_DIGIT_FORMATS = {8: ["%Y%m%d", "%y%m%d%H"], 10: ["%Y%m%d%H"], 14: ["%Y%m%d%H%M%S"]}
_UNITS: dict[Unit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LIKELY_SECONDS = 631_152_000, 4_102_444_800  # From 1990 to 2100.
_STAND_INS = {"int64": -1, "float32": 0.0, "time": "1970-01-01", "string": ""}


@dataclass
class Sample:
    cells: list[str] = field(default_factory=list)  # Or the items of lists. "" is missing.
    dtype: SlotType | None = None  # Where the format states that they are no text.
    are_items: bool = False
    are_strings: bool = False

    def add_list(self, items: Sequence[str]) -> None:
        self.cells += items
        self.are_items = True


class Guess(NamedTuple):
    slot: Slot  # Ragged, which suits any length.
    time_formats: Sequence[str] = ()  # Those that fit.


def guess_for(name: str, sample: Sample) -> Guess:
    """By the majority, so that a stray word shows as a bad line."""
    cells = [cell for cell in sample.cells if not is_gap(cell)]
    if formats := _time_formats(name, cells):
        return Guess(Slot(name, "time" if len(formats) == 1 else "string", default=[]), formats)
    separator = None if sample.dtype or sample.are_items else _separator_of(name, cells)
    if separator:
        items = [item.strip() for cell in cells for item in cell.strip("[]").split(separator)]
        sample = Sample([item for item in items if item or separator != " "], are_items=True)
    values = [value for value in sample.cells if not is_gap(value)]
    arguments = _type_of(name, values, sample)
    has_gaps = sample.are_items and len(values) < len(sample.cells)
    default = stand_in_for(arguments["dtype"], arguments.get("hashed")) if has_gaps else []
    return Guess(Slot(name, **arguments, separator=separator, default=default))


def stand_in_for(dtype: str, hashed: object) -> Any:
    return "<missing>" if hashed else _STAND_INS[dtype]


def is_value(cell: str) -> bool:
    return is_number(cell) or bool(_ID.fullmatch(cell) or _ISO_TIME.fullmatch(cell))


def _type_of(name: str, values: Sequence[str], sample: Sample) -> dict[str, Any]:
    numbers = list(filter(is_number, values))
    if unit := _unit_of(name, numbers) if 2 * len(numbers) > len(values) else None:
        return {"dtype": "time", "unit": unit}
    if sample.dtype:
        is_ids = sample.dtype == "float32" and _are_ids(name, numbers)
        return {"dtype": "int64" if is_ids else sample.dtype}
    if 2 * sum(bool(_ISO_TIME.fullmatch(value)) for value in values) > len(values):
        return {"dtype": "time"}
    ids = sum(bool(_ID.fullmatch(value)) for value in values)
    floats = [number for number in numbers if not _ID.fullmatch(number)]
    is_text = 2 * (ids + len(floats)) < len(values) or (sample.are_strings and not values)
    if declared := _RECBOLE_NAME.fullmatch(name):
        if declared[1] == "float":
            return {"dtype": "int64" if name.startswith("timestamp") else "float32"}
        is_text = ids < len(values)
    if is_text:
        is_doubtful = not sample.are_strings and any(map(_OTHER_SPELLING.fullmatch, values))
        return {"dtype": "int64", "hashed": "text" if is_doubtful else True}
    return {"dtype": "float32" if floats and not _are_ids(name, floats) else "int64"}


def _are_ids(name: str, floats: Sequence[str]) -> bool:
    """pandas saves ids with gaps as floats, and a float32 would round the large ones."""
    values = [value for value in map(float, floats) if value == value]
    if not all(value.is_integer() and abs(value) < 2**53 for value in values):
        return False
    return bool(_NAME_OF_AN_ID.search(name)) or any(float(np.float32(v)) != v for v in values)


def _unit_of(name: str, numbers: Sequence[str]) -> Unit | None:
    if not _NAME_OF_A_TIME.search(name):
        return None
    first, last = _LIKELY_SECONDS
    fitting = (
        u for u, ticks in _UNITS.items() if all(first < float(n) / ticks < last for n in numbers)
    )
    return next(fitting, None)


def _time_formats(name: str, cells: Sequence[str]) -> list[str]:
    def fits(spelling: str) -> bool:
        try:
            return all(1900 < datetime.strptime(cell, spelling).year < 2100 for cell in distinct)
        except ValueError:
            return False

    if not (distinct := list(dict.fromkeys(cells))[:1000]):
        return []
    if not all(map(str.isdecimal, distinct)):
        return list(filter(fits, _TIME_FORMATS))
    sizes = set(map(len, distinct))
    formats = _DIGIT_FORMATS.get(sizes.pop(), []) if _NAME_OF_A_TIME.search(name) else []
    return [] if sizes else list(filter(fits, formats))


def _separator_of(name: str, cells: Sequence[str]) -> str | None:
    """Words are split only at marks that prose does not have."""
    if name.endswith((":token_seq", ":float_seq")):
        return " "
    if any("\ufffd" in cell for cell in cells):  # Bytes that are no text hold any mark by chance.
        return None
    if all(cell[0] + cell[-1] == "[]" for cell in cells) and any(", " in cell for cell in cells):
        return ","  # As Spark prints a list of words.
    for mark in "|^\x02;, ":
        lists = [cell.strip("[]").split(mark) for cell in cells if mark in cell]
        items = (item.strip() for each in lists for item in each)
        are_numbers = all(is_number(item) or is_gap(item) for item in items)
        is_grouped = all(re.fullmatch(r"-?[0-9]{1,3}(,[0-9]{3})*(\.[0-9]+)?", c) for c in cells)
        if lists and (
            (are_numbers and not is_grouped) or (mark in "|^\x02" and 20 * len(lists) > len(cells))
        ):
            return mark
    return None
