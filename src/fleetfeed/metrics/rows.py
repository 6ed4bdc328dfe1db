"""A trainer's predictions: checking them, and going through them in chunks."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.errors import ConfigError

CHUNK_ROWS = 1 << 17  # No temporary array is much longer.
MOST_PARTS = 32  # Of the groups.
LEFT_OUT = 2 * MOST_PARTS  # The class of masked rows, and of those that weigh nothing.
_SAMPLED_GROUPS = 1 << 14  # At most, to tell how many there are.
Ints = NDArray[np.int64]
Table = Sequence[NDArray[Any]]  # Columns of one length.


class Rows(NamedTuple):
    """The caller's own arrays, which are never copied whole."""

    labels: NDArray[Any]
    scores: NDArray[Any]
    mask: NDArray[Any] | None
    groups: NDArray[Any] | None
    weights: NDArray[Any] | None = None

    def chunks(self) -> Iterator[slice]:
        return (slice(at, at + CHUNK_ROWS) for at in range(0, len(self.labels), CHUNK_ROWS))

    def classes(self, chunk: slice, parts: int) -> NDArray[np.uint8]:
        """Twice the part of each row's group, plus its label."""
        classes: NDArray[np.uint8] = (self.labels[chunk] == 1).view(np.uint8)
        if self.groups is not None and parts > 1:
            high = _hashes(self.groups[chunk]) >> np.uint64(32)
            classes += 2 * (high * np.uint64(parts) >> np.uint64(32)).astype("u1")
        if self.mask is not None:
            classes[self.mask[chunk] == 0] = LEFT_OUT
        if self.weights is not None:
            classes[self.weights[chunk] == 0] = LEFT_OUT
        return classes

    def heaviest(self) -> list[float]:
        """The greatest weight of each label."""
        assert self.weights is not None
        found = [0.0, 0.0]
        for chunk in self.chunks():
            classes, weights = self.classes(chunk, parts=1), self.weights[chunk]
            for label in 0, 1:
                found[label] = max(found[label], float(weights[classes == label].max(initial=0)))
        return found

    def estimate_groups(self) -> int:
        """From the distinct ones in a sample by hash. It errs upwards."""
        if self.groups is None:
            return 0
        step, sample = 1 + len(self.groups) // _SAMPLED_GROUPS, _native.IdTable(0)
        for chunk in self.chunks():
            kept = slice(None) if self.mask is None else self.mask[chunk] != 0
            hashes = _hashes(self.groups[chunk][kept])
            sample.add(hashes[hashes <= np.uint64((2**64 - 1) // step)].view(np.int64), None)
        return min(len(self.groups), step * (len(sample) + 4 * math.isqrt(len(sample)) + 4))


def _hashes(groups: NDArray[Any]) -> NDArray[np.uint64]:
    mixed = groups.astype(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return mixed


def score_type(scores: NDArray[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if np.can_cast(scores.dtype, np.float32) else np.float64)


def checked_rows(labels: Any, scores: Any, mask: Any, groups: Any, weights: Any) -> Rows:
    labels = _column("labels", labels)
    rows = Rows(
        labels,
        _column("scores", scores, len(labels)),
        None if mask is None else _column("mask", mask, len(labels)),
        None if groups is None else _column("groups", groups, len(labels)),
        None if weights is None else _column("weights", weights, len(labels)),
    )
    for chunk in rows.chunks():
        kept = slice(None) if rows.mask is None else _flags("mask", rows.mask[chunk])
        _flags("labels", labels[chunk][kept])
        scores = rows.scores[chunk][kept].astype(score_type(rows.scores), copy=False)
        if not (is_finite := np.isfinite(scores)).all():
            raise ConfigError(f"scores must be finite, and one is {scores[~is_finite][0]}")
        if rows.groups is not None and rows.groups.dtype.kind == "f" and len(scores):
            raise ConfigError(f"groups must be integers, not {rows.groups.dtype}")
        if rows.weights is not None:
            weights = rows.weights[chunk][kept].astype(np.float64, copy=False)
            if (odd := weights[~np.isfinite(weights) | (weights < 0)]).size:
                raise ConfigError(f"weights must be finite and not negative, and one is {odd[0]}")
    return rows


def _column(name: str, given: Any, rows: int | None = None) -> NDArray[Any]:
    if hasattr(given, "detach"):  # A tensor, which numpy may be unable to read as it is.
        given = given.detach().cpu()
        given = given.float() if "bfloat16" in str(given.dtype) else given
    if isinstance(given, np.ma.MaskedArray):
        raise ConfigError(f"{name} must not be a masked array: pass the rows to keep as mask")
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ConfigError(f"{name} must be one array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ConfigError(f"{name} must be numbers, not {array.dtype}")
    if array.ndim == 0 or array.size != len(array):
        raise ConfigError(f"{name} must have one value per row, not the shape {array.shape}")
    if rows is not None and len(array) != rows:
        raise ConfigError(f"{name} has {len(array)} rows, and labels has {rows}")
    return array.reshape(-1)


def _flags(name: str, array: NDArray[Any]) -> NDArray[np.bool_]:
    if (is_other := (array != 0) & (array != 1)).any():
        raise ConfigError(f"{name} must hold only 0 and 1, not {array[is_other][0]}")
    return array.astype(np.bool_)
