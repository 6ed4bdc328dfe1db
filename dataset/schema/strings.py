"""A slot of strings: as a row holds it, with a mark after each, and as a batch shows it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.schema.ragged import Ragged

# No UTF-8 has that byte, so `surrogateescape` turns it into a character that no string has.
_END = bytes([_native.STRING_END]).decode(errors="surrogateescape")


def unpacked(packed: NDArray[np.uint8] | bytes) -> NDArray[np.object_]:
    """As objects, since numpy's own strings would each take the room of the longest."""
    return np.array(bytes(packed).decode(errors="surrogateescape").split(_END)[:-1], object)


def packed(strings: Iterable[str]) -> NDArray[np.uint8]:
    """Raises ValueError for a string that UTF-8 cannot hold."""
    end = bytes([_native.STRING_END])
    return np.frombuffer(end.join([*map(str.encode, strings), b""]), np.uint8)


def unpacked_rows(rows: Ragged) -> Ragged:
    return Ragged(unpacked(rows.values), _ends_in(rows.values).searchsorted(rows.offsets, "right"))


def packed_rows(rows: NDArray[Any] | Ragged) -> Ragged:
    if not isinstance(rows, Ragged):
        rows = Ragged(rows.ravel(), np.arange(len(rows) + 1) * rows[:1].size)
    values = packed(rows.values)
    return Ragged(values, np.append(0, _ends_in(values))[rows.offsets])


def are_strings(values: object) -> bool:
    """Whether it is an array of them, or a `Ragged` of one."""
    array = values.values if isinstance(values, Ragged) else values
    if not isinstance(array, np.ndarray):
        return False
    kind = array.dtype.kind
    return kind in "UT" or (kind == "O" and all(isinstance(each, str) for each in array.flat))


def _ends_in(values: NDArray[np.uint8]) -> NDArray[np.int64]:
    return np.flatnonzero(values == _native.STRING_END) + 1
