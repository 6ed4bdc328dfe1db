"""The values that a table's log holds in place of a column, as the text of cells."""

from datetime import date, datetime, time
from decimal import Decimal

_LARGEST_EXACT_FLOAT = 2**53


def cell_of(value: object) -> str | None:
    """The text that is read as this value of a typed column would be."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (int, float, Decimal)) and has_one_spelling(value):
        return str(int(value))
    return str(value)


def has_one_spelling(value: object) -> bool:
    """Writers differ in how they spell fractions and times, so those would get several ids."""
    if isinstance(value, float):
        return value.is_integer() and abs(value) <= _LARGEST_EXACT_FLOAT
    if isinstance(value, Decimal):
        return value == int(value)
    return not isinstance(value, (datetime, time))
