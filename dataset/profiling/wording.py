"""A profile's figures as text, for the table and the page alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fleetfeed.dataset.profiling.comparison import (
    Comparison,
    shares_no_value,
    unexpected_drift,
    unexpected_drifts,
)
from fleetfeed.dataset.profiling.drift import NOTABLE
from fleetfeed.dataset.profiling.slot_profile import SlotProfile

NOTHING = "-"
_LEAST_SIGNED = -(2**53)  # An integer below it is an id from 2^63 on.


def visible(text: str, most: int = 200) -> str:
    """With escapes for control characters, such as those that would reverse the text after them."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: most + 1])
    return shown if len(shown) <= most else f"{shown[: most - 3]}..."


def share(part: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if part is None:
        return NOTHING
    if part in (0, 1):
        return f"{part:.0%}"
    return "<0.1%" if part < 0.001 else ">99.9%" if part > 0.999 else f"{part:.1%}"


def value(given: Any, most: int = 60) -> str:
    if isinstance(given, str):
        return visible(given if given and given == given.strip() else f'"{given}"', most)
    if isinstance(given, np.datetime64):
        return str(given).replace("T", " ").removesuffix("000").removesuffix(".000")
    if isinstance(given, (float, np.floating)):
        if 1 <= abs(number := np.float32(given)) < 1e12:
            return np.format_float_positional(number, trim="-")
        return str(number).removesuffix(".0")
    return str(int(given) % 2**64 if given < _LEAST_SIGNED else given)


def type_of(entry: SlotProfile) -> str:
    slot = entry._slot
    form = "[]" if slot.shape is None else str(list(slot.shape)) if slot.width > 1 else ""
    return ("hashed" if slot.hashed else slot.dtype) + form


def missing(entry: SlotProfile) -> str:
    return share(entry.missing if entry._gaps.rows else None)


def unknown(entry: SlotProfile) -> str:
    return share(entry.unknown)


def distinct(entry: SlotProfile) -> str:
    return NOTHING if entry.distinct is None else f"{entry.distinct:,}"


def length(entry: SlotProfile) -> str:
    if len(lengths := entry.lengths) < 2:
        return str(min(lengths, default=NOTHING))
    mean = sum(size * rows for size, rows in lengths.items()) / sum(lengths.values())
    return f"{mean:.1f} ({min(lengths)} to {max(lengths)})"


def quantile(entry: SlotProfile, at: float) -> str:
    steps = entry._values.steps
    if not steps or not entry._values.total:
        return NOTHING
    found = steps.at(at)[0]
    if entry._values.kind == "times":
        return value(np.datetime64(int(found) // 10**6, "s"))
    is_rough = entry._is_rounded or (at not in (0, 1) and entry._values.sample.bar)
    return value(float(f"{found:.3g}") if is_rough and entry._values.kind == "floats" else found)


def gaps(entry: SlotProfile) -> list[tuple[str, Callable[[SlotProfile], str]]]:
    """What is counted as missing on either side, by name."""
    sides = [entry, *filter(None, [entry.against])]
    given = next((repr(each._default.given) for each in sides if each._default), "")
    names = {
        "empty": "empty",
        "nan": "NaN",
        "default": f"equal to the default, {visible(given, 30)}",
    }

    def share_of(cause: str) -> Callable[[SlotProfile], str]:
        return lambda side: share(getattr(side._gaps, cause) / max(1, side._gaps.rows))

    return [
        (name, share_of(cause))
        for cause, name in names.items()
        if any(getattr(side._gaps, cause) for side in sides)
    ]


def drift(entry: SlotProfile) -> str:
    if entry.drift is None:
        return NOTHING
    return "1.00" if entry.drift == 1 else f"{min(entry.drift, 0.99):.2f}"


def cause(entry: SlotProfile) -> str:
    """What has moved, or why that cannot be told."""
    if entry.drift is None:
        return "no rows" if entry.against else "only here"
    if (moved := unexpected_drift(entry)) >= NOTABLE:
        parts = [part for part, each in unexpected_drifts(entry).items() if each >= 0.9 * moved]
        return visible(parts[0], 30)
    if entry.drift >= NOTABLE:
        return "other times"
    return "no repeats" if shares_no_value(entry) else ""


def headline(shown: Comparison) -> str:
    rows = f"{shown.source.rows:,} row{'s' * (shown.source.rows != 1)}"
    if not shown.against:
        return rows
    moved = len(shown.moved)
    verdict = f"{moved} of {len(shown.entries)} {'has' if moved == 1 else 'have'} moved"
    verdict = verdict if shown.source.rows and shown.against.rows else "nothing to compare"
    return f"{rows} against {shown.against.rows:,}: {verdict}"
