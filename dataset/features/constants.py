"""The numbers that users put into expressions, as arrays of our own that nobody can change."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from typing import Any, TypeGuard, TypeVar

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.formats.arrays import exact_integers
from fleetfeed.dataset.schema.ragged import Ragged, checked_offsets
from fleetfeed.dataset.schema.slot import Hashed
from fleetfeed.dataset.schema.times import Time, micros_of
from fleetfeed.dataset.store.budget import Budget, Gauge, shortage
from fleetfeed.errors import ConfigError, DataError

Array = TypeVar("Array", bound=NDArray[Any])
_IDS_AT_ONCE = 1 << 16
_FLOAT = re.compile(r"(?=.*[.+])-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")  # 12e4 may be hexadecimal.


def numbers_of(name: str, given: object) -> NDArray[Any]:
    """Integers become int64, where ids from 2^63 on wrap around. Floats keep their precision."""
    if np.ma.is_masked(given):
        raise ConfigError(f"{name} must have no gaps: fill those that are masked")
    try:
        array = np.array(given, order="C")
    except ValueError:
        raise ConfigError(f"{name} must have rows of equal length, or be a Ragged") from None
    if array.dtype.kind in "fO" and isinstance(given, (int, list, tuple)):
        # numpy would make floats of a list that holds both small and very large ids.
        try:
            exact = exact_integers(np.array(given, object).ravel().tolist())
        except ValueError as error:
            raise ConfigError(f"{name}: {error}") from None
        array = array if exact is None else exact.reshape(array.shape)
    if array.dtype.kind not in "biuf":
        raise ConfigError(f"{name} must be made of numbers of up to 64 bits, not {given!r:.200}")
    floats = np.float32 if array.itemsize <= 4 else np.float64
    return frozen(array.astype(floats if array.dtype.kind == "f" else np.int64, copy=False))


def integers_of(name: str, given: object) -> NDArray[np.int64]:
    array = numbers_of(name, list(given) if isinstance(given, (set, frozenset)) else given)
    if array.ndim != 1 or (array.size and array.dtype != np.int64):
        raise ConfigError(f"{name} must be a list of integers, not {given!r:.200}")
    return frozen(array.astype(np.int64, copy=False))


def distinct_ids(name: str, given: object) -> NDArray[np.int64]:
    if isinstance(given, (set, frozenset)):
        raise ConfigError(f"{name} must be in an order, and a set has none")
    ids = integers_of(name, given)
    rising = np.sort(ids)
    if (repeated := rising[1:][rising[1:] == rising[:-1]]).size:
        raise ConfigError(f"{name} must be distinct, but {repeated[0]} is there more than once")
    return ids


def are_texts(given: object) -> TypeGuard[Collection[str]]:
    return _are_all(given, str)


def are_times(given: object) -> TypeGuard[Collection[Time]]:
    return _are_all(given, Time)


def as_micros(given: object) -> object:
    """Anything but times stays as it is."""
    return list(map(micros_of, given)) if are_times(given) else given


def _are_all(given: object, kind: Any) -> bool:
    """Whether it is a list, an array or a data frame's column of such."""
    if not isinstance(given, Collection) or isinstance(given, (str, Set, Mapping)):
        return False
    is_filled = getattr(given, "ndim", 1) == 1 and len(given) > 0
    return is_filled and all(isinstance(each, kind) for each in given)


def distinct_strings(name: str, given: Collection[str]) -> NDArray[np.object_]:
    counts = Counter(map(str, given))
    if len(counts) < len(given):
        repeated = counts.most_common(1)[0][0]
        raise ConfigError(f"{name} must be distinct, but {repeated!r} is there more than once")
    return frozen(np.array(list(counts), object))


def hashes_of(texts: Iterable[str], hashed: Hashed = "text") -> NDArray[np.int64]:
    """The ids that a slot with that `hashed` gives them."""
    words = texts if hashed == "text" else (each.strip(" \t\r\n") for each in texts)
    words = map(_as_value, words) if hashed == "value" else words
    hashes = [_native.xxh64(each.encode(errors="surrogateescape"), 0) for each in words]
    return frozen(np.array(hashes, np.uint64).view(np.int64))


def _as_value(word: str) -> str:
    if _FLOAT.fullmatch(word) and float(word).is_integer():
        return str(int(float(word)))
    return {"true": "1", "false": "0"}.get(word.lower(), word)


def table_of(name: str, given: object) -> NDArray[Any] | Ragged:
    if not isinstance(given, Ragged):
        if (array := _column_of(name, given)).ndim == 0 or 0 in array.shape[1:]:
            raise ConfigError(f"{name} must have a row for each key, not the shape {array.shape}")
        return array
    try:
        offsets = checked_offsets(given)
    except ValueError as error:
        raise ConfigError(f"{name}: {error}") from None
    if (values := _column_of(name, given.values[offsets[0] : offsets[-1]])).ndim != 1:
        raise ConfigError(f"{name} must have flat values, not the shape {values.shape}")
    return Ragged(values, frozen(offsets - offsets[0]))


def _column_of(name: str, given: object) -> NDArray[Any]:
    """A feature's floats are float32, in which two ids may become one."""
    array = numbers_of(name, given)
    if array.dtype.kind != "f" or not array.size:
        return array
    cure = 'fill any gaps and pass integers, as with fillna(0).astype("int64")'
    if re.search(r"\bu?int\d", str(getattr(given, "type", getattr(given, "dtype", ""))), re.I):
        raise ConfigError(f"{name} are integers with gaps: {cure}")
    columns = array.reshape(len(np.atleast_1d(array)), -1)
    whole = columns[:, ((columns == np.floor(columns)) | np.isnan(columns)).all(axis=0)]
    whole = whole[abs(whole) <= 2.0**64]
    is_rounded = (whole != whole.astype(np.float32)) | (
        (abs(whole) >= 2**53) & (array.itemsize > 4)
    )
    if (rounded := whole[is_rounded]).size:
        raise ConfigError(
            f"{name} are whole numbers among floats, and float32 would round {rounded[0]:.0f}: for "
            f"ids, {cure}; for amounts, pass float32"
        )
    return array


def index_of(ids: NDArray[np.int64], places: NDArray[np.int64] | None = None) -> _native.IdTable:
    """Maps distinct ids to places, by default their own, counted from 1."""
    gauge = Gauge(Budget())

    def watch(taken: int, to_come: int) -> None:
        if short := gauge.exceeded(taken, to_come):
            work = f"the table for looking up {len(ids)} ids"
            raise DataError(shortage(work, taken + to_come, short, "keep fewer of them"))

    is_wide = int(ids.view(np.uint64).max(initial=len(ids))) >= 2**32
    table = _native.IdTable(len(ids), is_wide, watch)
    for first in range(0, len(ids), _IDS_AT_ONCE):
        some = ids[first : first + _IDS_AT_ONCE]
        end = first + len(some)
        table.add(some, np.arange(first + 1, end + 1) if places is None else places[first:end])
    return table


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array
