"""Telling a format, or a setting that would help, from a line that could not be read."""

import re
from collections.abc import Collection

from fleetfeed.dataset.formats import criteo
from fleetfeed.dataset.formats.header import dialects_for, find_line, is_number
from fleetfeed.dataset.formats.lines import BOM
from fleetfeed.dataset.formats.tfrecord import is_tfrecord
from fleetfeed.dataset.settings import Settings

_BINARY_MARKS = {
    "parquet": re.compile(rb"PAR1"),
    # Its fourth byte may be anything, and is often a line break.
    "orc": re.compile(rb"ORC(\Z|.{0,16}[\0-\x08\x0e-\x1f])", re.DOTALL),
    "arrow": re.compile(rb"ARROW1|\xff\xff\xff\xff"),
}
_OTHER_TEXT = {
    "one JSON array": re.compile(rb"\[\s*\{"),
    "JSON with objects of several lines": re.compile(rb"\{\s*\n"),
    "HTML or XML": re.compile(rb"<(\?xml|!doctype|html)", re.I),
}
_CRITEO_START = re.compile(r"([01]\t)?(-?[0-9]*\t){13}([0-9a-f]{8})?\t([0-9a-f]{8})?\t")
_SVM_LINE = r"[-+.,0-9eE]+( qid:\S+)?( {}:[-+.0-9eE]+)+( ?#.*)?"
_SVM_LINES = {"libsvm": _SVM_LINE.format("[0-9]+"), "libffm": _SVM_LINE.format("[0-9]+:[0-9]+")}
_TIME = re.compile(r".*([0-9][-/.]\w+[-/.][0-9]|[0-9]:[0-9]{2}|[0-9] [A-Z][a-z]{2,}|\w [0-9]+, ).*")
_MARK_OF_A_GAP = re.compile(r"\W{1,3}|missing|unknown|undefined|nil|null|none|na|n/a", re.I)


def binary_format_of(head: bytes) -> str | None:
    if is_tfrecord(head):
        return "tfrecord"
    return next((name for name, mark in _BINARY_MARKS.items() if mark.match(head)), None)


def other_text_format_of(head: bytes) -> str | None:
    """Text that is not made of rows."""
    start = head[:1000].removeprefix(BOM).lstrip()
    return next((name for name, mark in _OTHER_TEXT.items() if mark.match(start)), None)


def format_of(line: bytes, slot_names: Collection[str] = ()) -> str | None:
    """The line may be cut short."""
    if binary := binary_format_of(line):
        return binary
    text = line.removeprefix(BOM).decode(errors="replace").lstrip(" ")
    if (split := find_line([line], dialects_for(Settings()))) is None:
        return None
    tokens = text.split()[:-1] if text.endswith("...") else text.split()
    if criteo.is_header(split) or _CRITEO_START.match(text):
        return "criteo"
    if re.match(r'\[?\s*\{\s*["}]', text):
        return None if text.startswith("[") else "jsonl"
    for name, pattern in _SVM_LINES.items():
        if re.fullmatch(pattern, " ".join(tokens[:4])):
            return name
    if tokens and all(re.fullmatch(r"[^:,;]+:[^:,;]+", token) for token in tokens):
        return _order_of_pairs(tokens, slot_names)
    if len(tokens) > 1 and tokens[0].isdecimal() and all(map(is_number, tokens)):
        return "multislot"
    return "csv" if len(split.cells) > 1 and "".join(text.split()).isprintable() else None


def advice_on_value(token: str, problem: str, settings: Settings) -> str:
    """Where a value could mean several things, it names the setting for each."""
    wants_number = problem.startswith(("expected a f", "expected an i", "expected a t"))
    if settings.data_format in ("multislot", "libsvm", "libffm") or not wants_number:
        return ""
    is_float, is_time = "float" in problem, "time" in problem
    if _MARK_OF_A_GAP.fullmatch(token):
        return f"if that marks a missing value, add {token!r} to null_values=[...]"
    if re.fullmatch(r"[-+]?[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+)?", token):
        advice = "if those commas separate thousands, save the file without them"
        return f'{advice}; decimal="," and separator="," are for the other meanings'
    if is_float and re.fullmatch(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?", token):
        return 'set decimal="," if that is one number, or separator="," on the slot if it is two'
    if is_time:
        return "time_format= gives the spelling of times that are not in ISO 8601"
    if _TIME.fullmatch(token) or re.fullmatch("[0-9]{4}-[0-9]{2}", token):
        if is_float:
            return 'a time needs a slot of the type "time"'
        return "if that is a time, time_format= gives its spelling; if a name, set hashed=True"
    if listed := re.fullmatch(r"[-+.0-9eE]+([^-+.\w])[-+.0-9eE\W]+", token):
        return f"if that is a list, give the slot separator={listed[1]!r}"
    advice = 'Slot(..., hashed=True) makes ids of words, and the type "string" keeps them'
    return "" if is_float or is_number(token) else advice


def _order_of_pairs(tokens: list[str], slot_names: Collection[str]) -> str:
    """Names are declared, or are not numbers, or are the shorter numbers."""

    def likeness_to_names(side: list[str]) -> tuple[int, ...]:
        declared = sum(name in slot_names for name in side)
        return declared, sum(not is_number(name) for name in side), -sum(map(len, side))

    left, right = map(list, zip(*(token.split(":") for token in tokens), strict=True))
    return "value:slot" if likeness_to_names(right) > likeness_to_names(left) else "slot:value"
