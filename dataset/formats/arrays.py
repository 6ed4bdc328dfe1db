"""Arrays, `Ragged`s and lists as cells."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed.dataset.formats.cells import Cells
from fleetfeed.dataset.schema.ragged import Ragged, checked_offsets, offsets_of
from fleetfeed.dataset.schema.schema import Field
from fleetfeed.errors import ConfigError

_WIDE_TYPES = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64}
_LISTS = (list, tuple, np.ndarray)


def cells_of(column: Any, first: int, last: int, field: Field) -> Cells:
    """Those rows of an array, a `Ragged`, a list or an Arrow column.

    Raises TypeError or ValueError.
    """
    as_text = field.is_text or field.hashed  # Integers then stand for their decimal strings.
    if isinstance(column, Ragged):
        offsets = checked_offsets(column, first, last)
        start, end = int(offsets[0]), int(offsets[-1])
        return cells_of(column.values, start, end, field).nested(offsets - start)
    rows = column[first:last]
    if isinstance(rows, (list, tuple)) and rows and all(isinstance(row, _LISTS) for row in rows):
        values = list(chain.from_iterable(rows))
        return cells_of(values, 0, len(values), field).nested(offsets_of(list(map(len, rows))))
    if isinstance(rows, (list, tuple)):
        rows = _array_of(rows, as_text, field.holds_floats)
    if type(rows) is np.ndarray and rows.dtype.kind in _WIDE_TYPES and not as_text:
        is_single = rows.dtype.kind == "f" and rows.itemsize <= 4
        dtype = np.float32 if is_single else _WIDE_TYPES[rows.dtype.kind]
        return Cells(np.ascontiguousarray(rows, dtype).ravel(), offsets=_even_offsets(rows))
    try:
        from fleetfeed.dataset.formats import arrow
    except ImportError:
        raise ConfigError("strings, nulls and hashing in a table need fleetfeed[arrow]") from None
    if isinstance(rows, np.ndarray) and rows.ndim > 1:
        return arrow.cells_of(rows.ravel(), as_text)._replace(offsets=_even_offsets(rows))
    return arrow.cells_of(rows, as_text)


def exact_integers(values: Sequence[Any]) -> NDArray[Any] | None:
    """Left to itself, numpy makes floats of small ids that come with those of 2^63 and over."""
    if not all(isinstance(value, (int, np.integer)) for value in values):
        return None
    if not all(-(2**63) <= int(value) < 2**64 for value in values):
        raise ValueError("an integer does not fit in 64 bits")
    unsigned = np.array([int(value) % 2**64 for value in values], np.uint64)
    return unsigned.view(np.int64) if min(values, default=0) < 0 else unsigned


def _array_of(values: Any, as_text: bool, as_floats: bool) -> Any:
    if (integers := exact_integers(values)) is not None:
        if integers.dtype == np.uint64 or max(values) < 2**63:
            return integers
        # No one type holds both negative integers and those from 2^63. Only ids are mere bits.
        if as_text:
            return [str(int(value)) for value in values]
        if not as_floats:
            return integers
    if all(isinstance(value, (int, float, np.number)) for value in values):
        return np.array(values, np.float64)
    return values


def _even_offsets(rows: NDArray[Any]) -> NDArray[np.int64] | None:
    if rows.ndim == 1:
        return None
    return np.arange(len(rows) + 1, dtype=np.int64) * int(np.prod(rows.shape[1:]))
