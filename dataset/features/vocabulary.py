"""The ids or strings of a slot that have an index of their own."""

from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.constants import (
    are_texts,
    distinct_ids,
    distinct_strings,
    frozen,
    hashes_of,
    index_of,
    integers_of,
    numbers_of,
)
from fleetfeed.dataset.schema.ragged import Ragged
from fleetfeed.errors import ConfigError

_REFUSE: Any = object()


class Vocabulary:
    """Gives each known id or string an index from 1 on, and every other the index 0.

    `build_vocabulary` makes one, and `ff.col(name).lookup(vocabulary)` uses it. Its `len` includes
    the index 0, so it is the number of rows that an embedding table needs.

    Args:
        ids: Distinct ids or strings, in the order of their indices. For a slot of strings, or a
            hashed one, they are its cells.
        counts: How often each occurred. The default is 0.

    Attributes:
        ids (NDArray[np.int64]): `ids[i]` has the index `i + 1`. Those of strings are their hashes.
        strings (NDArray[np.object_] | None): In the same order, if it has strings.
        counts (NDArray[np.int64]): In the same order.

    Raises:
        ConfigError: An id is repeated or is no integer, or the counts do not match the ids.

    Examples:
        >>> vocabulary = ff.Vocabulary([9, 7], counts=[5, 2])
        >>> len(vocabulary), vocabulary.ids
        (3, array([9, 7]))
    """

    __module__ = "fleetfeed"  # Pickles then hold the public name.

    strings: NDArray[np.object_] | None = None
    # How the ids of a built one were made, or "" if by an expression. A user's may be raw values.
    _made_from: str | None = None

    def __init__(self, ids: ArrayLike, counts: ArrayLike | None = None) -> None:
        if hasattr(ids, "to_pylist"):  # Arrow's values are no Python strings.
            ids = ids.to_pylist()
        if are_texts(ids):
            self.strings = distinct_strings("a vocabulary's strings", ids)
            ids = hashes_of(self.strings)
        self.ids = distinct_ids("a vocabulary's ids", ids)
        given = np.zeros_like(self.ids) if counts is None else counts
        self.counts = integers_of("a vocabulary's counts", given)
        if self.counts.shape != self.ids.shape:
            raise ConfigError(
                f"{len(self.ids)} ids cannot have counts of shape {self.counts.shape}"
            )

    def __len__(self) -> int:
        return len(self.ids) + 1

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Vocabulary)
            and np.array_equal(self._entries, other._entries)
            and np.array_equal(self.counts, other.counts)
        )

    def __repr__(self) -> str:
        return f"Vocabulary({len(self.ids)} {'ids' if self.strings is None else 'strings'})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self._entries, self.counts), {"_made_from": self._made_from}

    def decode(self, indices: ArrayLike | Ragged, unknown: Any = _REFUSE) -> Any:
        """Returns the id or the string at each index, in the shape of `indices`.

        Args:
            indices: Integers as `lookup` gives them, in an array, a list or a `Ragged`.
            unknown: Stands for the index 0, which is otherwise an error.

        Raises:
            ConfigError: An index is not in the vocabulary.

        Examples:
            >>> ff.Vocabulary(["hat", "shoe"]).decode([2, 0, 1], unknown="?").tolist()
            ['shoe', '?', 'hat']
        """
        if isinstance(indices, Ragged):
            return Ragged(self.decode(indices.values, unknown), np.asarray(indices.offsets))
        places = numbers_of("indices", np.asarray(indices))
        if places.size and places.dtype != np.int64:
            raise ConfigError(f"indices must be integers, not {places.dtype}")
        if (odd := places[(places < 0) | (places >= len(self))]).size:
            raise ConfigError(
                f"the vocabulary's indices end at {len(self) - 1}, so none is {odd[0]}"
            )
        is_known = places != 0
        if unknown is _REFUSE and not is_known.all():
            raise ConfigError("the index 0 stands for all that is unknown: pass unknown= for it")
        fits = unknown is _REFUSE or isinstance(unknown, (int, np.integer))
        decoded = np.empty(places.shape, self._entries.dtype if fits else object)
        if unknown is not _REFUSE:
            decoded.fill(unknown if decoded.dtype == object else numbers_of("unknown", unknown))
        decoded[is_known] = self._entries[places[is_known].astype(np.int64) - 1]
        return decoded

    def log_probabilities(self, power: float = 0.75) -> NDArray[np.float32]:
        """Returns the logarithm of each index's chance in `ff.negatives`, for the logQ correction.

        The index 0 is never drawn, so it has minus infinity.

        Args:
            power: As for `ff.negatives`.

        Raises:
            ConfigError: The vocabulary is empty, or has no counts and `power` is not 0.

        Examples:
            >>> np.exp(ff.Vocabulary([7, 8], counts=[3, 1]).log_probabilities(power=1)).round(2)
            array([0.  , 0.75, 0.25], dtype=float32)
        """
        points = points_of(self.counts, power_of(power))
        with np.errstate(divide="ignore"):
            logs: NDArray[np.float64] = np.log(points / points.sum())
        return logs.astype(np.float32)

    @classmethod
    def _of(
        cls,
        ids: NDArray[np.int64],
        counts: NDArray[np.int64],
        strings: NDArray[np.object_] | None,
        made_from: str | None = None,
    ) -> "Vocabulary":
        """Keeps arrays that are known to be right, with no copy."""
        made = cls.__new__(cls)
        made.ids, made.counts, made._made_from = frozen(ids), frozen(counts), made_from
        if strings is not None:
            made.strings = frozen(strings)
        return made

    @property
    def _entries(self) -> NDArray[Any]:
        return self.ids if self.strings is None else self.strings

    @cached_property
    def _table(self) -> _native.IdTable:
        return index_of(self.ids)


def power_of(given: object) -> float:
    if isinstance(given, bool) or not (isinstance(given, Real) and 0 <= float(given) < np.inf):
        raise ConfigError(f"power must be a number from 0 on, not {given!r:.200}")
    return float(given)


def points_of(counts: NDArray[np.int64], power: float) -> NDArray[np.int64]:
    """Each index's chance, as its share of all points. The index 0 has none."""
    if not len(counts) or counts.min() < 0 or (power and not counts.any()):
        raise ConfigError(
            "chances need a vocabulary with ids and their counts, as build_vocabulary gives, or "
            "else power=0 for equal ones"
        )
    # Rounding hides the last digit of a power, in which processors differ.
    weights = ((counts / max(1, counts.max())) ** power).astype(np.float32)
    scale = 2.0 ** (62 - len(counts).bit_length())
    return np.append(0, np.ceil(weights * scale).astype(np.int64))
