"""Metrics over the predictions of all trainers."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed.dataset.fleets import required_peers
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.errors import ConfigError
from fleetfeed.proto.coordinator_pb2 import Contribution
from fleetfeed.proto.terms_pb2 import Terms
from fleetfeed.server.wire import values

__all__ = ["auc"]

_BYTES_PER_SYNC = 16 << 20  # Of all ranks together, well below the limit of a message.
_Ints = NDArray[np.int64]


def auc(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    fleet: object = None,
    mask: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> float:
    """Returns the exact area under the ROC curve, over the rows of all trainers.

    It equals scikit-learn's `roc_auc_score` of all the rows together. Each array has one value per
    row of this trainer, in the shape `[n]` or `[n, 1]`, and may be a list or a tensor.

    Args:
        labels: 0 or 1.
        scores: Finite numbers, higher for rows that are more likely to be 1.
        fleet: With a fleet, this is a collective call, and every trainer gets the same result. One
            of several trainers must pass it, or `ff.ALONE`.
        mask: False for rows to leave out, such as the padding that `batch.mask` marks.
        groups: Integer ids, such as users'. The result is then the GAUC: the mean of the groups'
            AUCs, weighted by their rows, over the groups that have both labels. A group's rows may
            be on several trainers.

    Returns:
        The AUC. It is NaN, with a warning, if no row of one label can be compared to one of the
        other.

    Raises:
        ConfigError: An array has the wrong shape or values.
        FleetError: That is so on another trainer, a trainer failed, or only some passed `groups`.

    Examples:
        >>> labels, scores = [0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8]
        >>> ff.metrics.auc(labels, scores, fleet=fleet)
        0.75
        >>> ff.metrics.auc(labels, scores, fleet=fleet, groups=[7, 7, 9, 9])
        1.0
    """
    peers = required_peers(fleet, "auc")
    with peers.refusing_on_error("auc"):
        rows = _checked_rows(labels, scores, mask, groups)
    with peers.call("auc") as call:
        area = _area(rows, _Gatherer(call, "AUC" if groups is None else "GAUC (with groups)"))
    if math.isnan(area):
        problem = "the rows do not have" if groups is None else "no group has"
        warnings.warn(f"the AUC is undefined, as {problem} both labels", RuntimeWarning, 2)
    return area


class _Rows(NamedTuple):
    is_positive: NDArray[np.bool_]
    scores: NDArray[np.float64]
    groups: _Ints  # Each row's index in `ids`.
    ids: _Ints  # The distinct groups, in rising order.


class _Gatherer:
    """Shows every rank's values to every rank, in the syncs of one collective call."""

    def __init__(self, call: Exchange, metric: str) -> None:
        self._call, self._terms = call, Terms(mode=metric)

    def gather(self, value: object, is_last: bool = False) -> list[Any]:
        if self._call.world_size == 1:
            return [value]
        own = Contribution(terms=self._terms, gather=values.encode(value), is_last=is_last)
        return [values.decode(item) for item in self._call.sync(own).gathered.items]

    def of_others(self, *columns: NDArray[Any]) -> Iterator[list[NDArray[Any]]]:
        """The other ranks' tables, a part at a time, so that they may have any size."""
        if (ranks := self._call.world_size) == 1:
            return
        rows = max(1, _BYTES_PER_SYNC // ranks // sum(column.itemsize for column in columns))
        for first in range(0, max(self.gather(len(columns[0]))), rows):
            parts = self.gather([column[first : first + rows] for column in columns])
            del parts[self._call.rank]
            yield [np.concatenate(column) for column in zip(*parts, strict=True)]


class _Ranking:
    """Some rows, sorted by group and score, for other rows to be compared to."""

    def __init__(self, groups: _Ints, scores: NDArray[np.float64], group_count: int) -> None:
        self._scores, places = np.unique(scores, return_inverse=True)
        self._stride = len(self._scores) + 1
        self._keys = np.sort(groups * self._stride + places)
        self._starts = np.searchsorted(self._keys, np.arange(group_count) * self._stride)

    def points_of(self, groups: _Ints, scores: NDArray[np.float64]) -> _Ints:
        """By group: 2 for each pair in which the given row scores higher, and 1 for a tie."""
        order = np.argsort(scores)  # Searches in order stay in the processor's cache.
        groups, scores = groups[order], scores[order]
        below = np.searchsorted(self._scores, scores, "left")
        not_above = np.searchsorted(self._scores, scores, "right")
        points = np.zeros(len(self._starts), np.int64)
        for places in below, not_above:
            ends = np.searchsorted(self._keys, groups * self._stride + places)
            np.add.at(points, groups, ends - self._starts[groups])
        return points


def _area(rows: _Rows, gatherer: _Gatherer) -> float:
    """The AUC is the share of pairs of a positive and a negative row that are in the right order.

    Only the rows of the rarer label travel. Each rank compares them to its own of the other label.
    """
    counts = np.bincount(2 * rows.groups + rows.is_positive, minlength=2 * len(rows.ids))
    own = counts.reshape(-1, 2)  # Each group's negative and positive rows.
    totals = own.copy()
    for ids, *theirs in gatherer.of_others(rows.ids, own[:, 0], own[:, 1]):
        is_here, groups = _find(rows.ids, ids)
        np.add.at(totals, groups, np.stack(theirs, axis=1)[is_here])

    negatives, positives = np.sum(gatherer.gather(own.sum(axis=0)), axis=0)
    is_rare = rows.is_positive if positives <= negatives else ~rows.is_positive
    scores = rows.scores if positives <= negatives else -rows.scores
    ranking = _Ranking(rows.groups[~is_rare], scores[~is_rare], len(rows.ids))
    points = ranking.points_of(rows.groups[is_rare], scores[is_rare])
    travels = is_rare & (totals != own).any(axis=1)[rows.groups]
    for ids, their_scores in gatherer.of_others(rows.ids[rows.groups[travels]], scores[travels]):
        is_here, groups = _find(rows.ids, ids)
        points += ranking.points_of(groups, their_scores[is_here])

    counted = totals.all(axis=1)
    shares = points[counted] / (2 * totals[counted].prod(axis=1, dtype=np.float64))
    partial = float((shares * totals[counted].sum(axis=1)).sum()), int(own[counted].sum())
    areas, weights = zip(*gatherer.gather(partial, is_last=True), strict=True)
    return min(1.0, math.fsum(areas) / sum(weights)) if any(weights) else math.nan


def _find(known: _Ints, ids: _Ints) -> tuple[NDArray[np.bool_], _Ints]:
    """Which of the ids are among the known ones, and the indices of those."""
    places = np.searchsorted(known, ids)
    is_known = places < len(known)
    is_known[is_known] = known[places[is_known]] == ids[is_known]
    return is_known, places[is_known]


def _checked_rows(labels: Any, scores: Any, mask: Any, groups: Any) -> _Rows:
    labels = _column("labels", labels)
    scores = _column("scores", scores, len(labels))
    kept = slice(None) if mask is None else _flags("mask", _column("mask", mask, len(labels)))
    is_positive, scores = _flags("labels", labels[kept]), scores[kept].astype(np.float64)
    if not (is_finite := np.isfinite(scores)).all():
        raise ConfigError(f"scores must be finite, and one is {scores[~is_finite][0]}")
    if groups is None:
        return _Rows(is_positive, scores, np.zeros(len(scores), np.int64), np.zeros(1, np.int64))
    groups = _column("groups", groups, len(labels))[kept]
    if groups.dtype.kind == "f" and groups.size:
        raise ConfigError(f"groups must be integers, not {groups.dtype}")
    ids, indices = np.unique(groups.astype(np.int64), return_inverse=True)
    return _Rows(is_positive, scores, indices, ids)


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
