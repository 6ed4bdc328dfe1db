"""Telling a format, or a setting that would help, from a line that could not be read."""

import re
from collections.abc import Collection

from fleetfeed.dataset.formats import criteo
from fleetfeed.dataset.formats.header import DELIMITERS, find_line, is_number
from fleetfeed.dataset.formats.lines import BOM
from fleetfeed.dataset.settings import Settings

_NOT_CATEGORIES = ("null", "none", "na", "n/a", "\\n", "true", "false")
_CRITEO_START = re.compile(r"([01]\t)?(-?[0-9]*\t){13}([0-9a-f]{8})?\t([0-9a-f]{8})?\t")


def format_of(line: bytes, slot_names: Collection[str] = ()) -> str | None:
    """The line may be cut short."""
    if line.startswith(b"PAR1"):
        return "parquet"
    text = line.removeprefix(BOM).decode(errors="replace").lstrip(" ")
    if (split := find_line([line], DELIMITERS)) is None:
        return None
    tokens = text.split()[:-1] if text.endswith("...") else text.split()
    if criteo.is_header(split) or _CRITEO_START.match(text):
        return "criteo"
    if tokens and all(re.fullmatch(r"[^:,;]+:[^:,;]+", token) for token in tokens):
        return _order_of_pairs(tokens, slot_names)
    if len(tokens) > 1 and tokens[0].isdecimal() and all(map(is_number, tokens)):
        return "multislot"
    return "csv" if len(split.cells) > 1 and "".join(text.split()).isprintable() else None


def advice_on_value(token: str, problem: str, settings: Settings) -> str:
    wants_number = problem.startswith(("expected a f", "expected an i"))
    if settings.data_format == "multislot" or not wants_number:
        return ""
    is_float, in_cells = "float" in problem, settings.data_format in ("csv", "criteo")
    if in_cells and is_float and re.fullmatch(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?", token):
        return 'set decimal="," if that is one number, or list_separator="," if it is two'
    if re.fullmatch(r"[-+]?[0-9]{1,3}(,[0-9]{3})+\.[0-9]+", token):
        return "save the file without separators of thousands"
    if in_cells and (listed := re.fullmatch(r"[-+.0-9eE]+([^-+.\w])[-+.0-9eE\W]+", token)):
        return f"if that is a list, set list_separator={listed[1]!r}"
    if not is_float and not is_number(token) and token.lower() not in _NOT_CATEGORIES:
        return "Slot(..., hashed=True) makes ids of strings"
    return ""


def _order_of_pairs(tokens: list[str], slot_names: Collection[str]) -> str:
    """Names are declared, or are not numbers, or are the shorter numbers."""

    def likeness_to_names(side: list[str]) -> tuple[int, ...]:
        declared = sum(name in slot_names for name in side)
        return declared, sum(not is_number(name) for name in side), -sum(map(len, side))

    left, right = map(list, zip(*(token.split(":") for token in tokens), strict=True))
    return "value:slot" if likeness_to_names(right) > likeness_to_names(left) else "slot:value"
