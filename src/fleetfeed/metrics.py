"""Metrics over the predictions of all trainers."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleetfeed import _native
from fleetfeed.dataset.fleets import process_peers, required_peers
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.reserving import reserve
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.errors import ConfigError
from fleetfeed.proto.coordinator_pb2 import Contribution
from fleetfeed.proto.terms_pb2 import Terms
from fleetfeed.server.wire import values

__all__ = ["auc"]

_CHUNK_ROWS = 1 << 17  # No temporary array is much longer.
# Groups are worked through in parts, and a part's rows are sorted in blocks. Each part scans a byte
# for every row, and each block is compared to all rare rows of its part, so both must stay few.
_PART_ROWS, _MOST_PARTS = 1 << 18, 32
_BLOCK_BYTES, _MOST_BLOCKS = 32 << 20, 4
_BYTES_PER_CHUNK_ROW, _BYTES_PER_GROUP = 192, 128
_SAMPLED_GROUPS = 1 << 14  # At most, to tell how many there are.
_LEFT_OUT = 2 * _MOST_PARTS  # The class of masked rows.
_Ints = NDArray[np.int64]
_Table = Sequence[NDArray[Any]]  # Columns of one length.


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
        DataError: There is too little memory.
        FleetError: Either is so in a fleet, a trainer failed, or only some passed `groups`.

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
        area = _area(rows, call)
    if math.isnan(area):
        problem = "the rows do not have" if groups is None else "no group has"
        warnings.warn(f"the AUC is undefined, as {problem} both labels", RuntimeWarning, 2)
    return area


class _Rows(NamedTuple):
    """The caller's own arrays, which are never copied whole."""

    labels: NDArray[Any]
    scores: NDArray[Any]
    mask: NDArray[Any] | None
    groups: NDArray[Any] | None

    def chunks(self) -> Iterator[slice]:
        return (slice(at, at + _CHUNK_ROWS) for at in range(0, len(self.labels), _CHUNK_ROWS))

    def classes(self, chunk: slice, parts: int) -> NDArray[np.uint8]:
        """Twice the part of each row's group, plus its label."""
        classes: NDArray[np.uint8] = (self.labels[chunk] == 1).view(np.uint8)
        if self.groups is not None and parts > 1:
            high = _hashes(self.groups[chunk]) >> np.uint64(32)
            classes += 2 * (high * np.uint64(parts) >> np.uint64(32)).astype("u1")
        if self.mask is not None:
            classes[self.mask[chunk] == 0] = _LEFT_OUT
        return classes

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


class _Gatherer:
    """Shows every rank's values to every rank, in the syncs of one collective call."""

    def __init__(self, call: Exchange, is_grouped: bool) -> None:
        metric, row_bytes = ("GAUC (with groups)", 24) if is_grouped else ("AUC", 8)
        self._call, self._terms, ranks = call, Terms(mode=metric), call.world_size
        self._rows = max(1, _CHUNK_ROWS // ranks)
        # Of one rank's piece. Rank 0 holds all pieces once more for each rank.
        copies = 0 if ranks == 1 else ranks * (4 + (ranks if call.rank == 0 else 0))
        self._bytes_per_row = copies * row_bytes

    def memory_for(self, rows: int) -> int:
        """If no rank's table has more."""
        return min(rows, self._rows) * self._bytes_per_row

    def gather(self, value: object, is_last: bool = False) -> list[Any]:
        if self._call.world_size == 1:
            return [value]
        own = Contribution(terms=self._terms, gather=values.encode(value), is_last=is_last)
        return [values.decode(item) for item in self._call.sync(own).gathered.items]

    def of_others(self, tables: Iterable[_Table]) -> Iterator[_Table]:
        """The other ranks' tables, a piece at a time, so that they may have any size."""
        if self._call.world_size == 1:
            return
        pieces = (
            [column[first : first + self._rows] for column in table]
            for table in tables
            for first in range(0, len(table[0]), self._rows)
        )
        while any(every := self.gather(next(pieces, None))):
            del every[self._call.rank]
            if theirs := list(filter(None, every)):
                yield [np.concatenate(column) for column in zip(*theirs, strict=True)]


class _Comparison:
    """The AUC is the share of pairs of a positive and a negative row that are in the right order.

    Only the rows of the rarer label travel. Each rank compares them to its own of the other label.
    """

    def __init__(self, rows: _Rows, call: Exchange) -> None:
        self._rows, self._call, is_grouped = rows, call, rows.groups is not None
        self.gatherer = _Gatherer(call, is_grouped)
        own = len(rows.labels), _score_type(rows.scores).itemsize
        self._most_rows, score_bytes = map(max, zip(*self.gatherer.gather(own), strict=True))
        self._score_type = np.dtype(f"f{score_bytes}")
        self._key_type = np.dtype(
            {4: "i8", 8: "c16"}[score_bytes] if is_grouped else self._score_type
        )
        self.parts = min(1 + self._most_rows // _PART_ROWS, _MOST_PARTS) if is_grouped else 1
        sizes = np.zeros(_LEFT_OUT + 1, np.int64)
        for chunk in rows.chunks():
            sizes += np.bincount(rows.classes(chunk, self.parts), minlength=len(sizes))
        self._sizes = sizes[:_LEFT_OUT].reshape(-1, 2)  # Each part's negative and positive rows.
        negatives, positives = np.sum(self.gatherer.gather(self._sizes.sum(axis=0)), axis=0)
        self._rare = int(positives <= negatives)
        block = max(_BLOCK_BYTES // self._key_type.itemsize, self._most_rows // _MOST_BLOCKS)
        self._block_rows = (1 + block // _CHUNK_ROWS) * _CHUNK_ROWS
        self._reserve()
        self._classes = np.empty(len(rows.labels), np.uint8)
        for chunk in rows.chunks():
            self._classes[chunk] = rows.classes(chunk, self.parts)

    def weighted_area(self, part: int) -> tuple[float, int]:
        """This rank's share of the sum over a part's groups, and of their rows."""
        rare, common = 2 * part + self._rare, 2 * part + 1 - self._rare
        groups = _Groups(self._sizes[part], None if self._rows.groups is None else self._ids(part))
        totals = groups.sizes.copy()
        for ids, *theirs in self.gatherer.of_others([[groups.ids, *groups.sizes.T]]):
            is_here, indices = groups.find(ids)
            np.add.at(totals, indices, np.stack(theirs, axis=1)[is_here])
        is_spread = (totals != groups.sizes).any(axis=1)

        points, left = np.zeros(len(totals), np.int64), int(self._sizes.flat[common])
        chunks = (self._keys(groups, table) for table in self._tables(common))
        for _ in range(max(self.gatherer.gather(-(-left // self._block_rows)))):
            block = np.empty(min(left, self._block_rows), self._key_type)
            for number, keys in enumerate(islice(chunks, self._block_rows // _CHUNK_ROWS)):
                block[number * _CHUNK_ROWS :][: len(keys)] = keys
            block.sort()
            travelling = (groups.only(is_spread, table) for table in self._tables(rare))
            for table in chain(self._tables(rare), self.gatherer.of_others(travelling)):
                _add_points(points, block, self._keys(groups, table))
            # Each rare row has also won against the rows of all earlier groups.
            firsts = _keys(np.arange(len(points)), np.array(-np.inf, self._score_type), block.dtype)
            points -= 2 * np.searchsorted(block, firsts) * totals[:, self._rare]
            left -= len(block)
            del block

        counted = totals.all(axis=1)
        shares = points[counted] / (2 * totals[counted].prod(axis=1, dtype=np.float64))
        return float((shares * totals[counted].sum(axis=1)).sum()), int(groups.sizes[counted].sum())

    def _reserve(self) -> None:
        if self._most_rows <= _CHUNK_ROWS // 8:  # The system's margin covers so little.
            return
        # The hash spreads the groups evenly, whatever it does to their rows.
        groups = self._rows.estimate_groups() // self.parts
        rare, common = (int(self._sizes[:, each].max()) for each in (self._rare, 1 - self._rare))
        needed = len(self._rows.labels) + min(common, self._block_rows) * self._key_type.itemsize
        needed += min(max(rare, common), _CHUNK_ROWS) * _BYTES_PER_CHUNK_ROW
        needed += groups * _BYTES_PER_GROUP
        needed += self.gatherer.memory_for(max(self.gatherer.gather(max(rare, groups))))
        budget = Budget(trainers=process_peers().trainers_on_host)
        cure = "pass fewer rows, or give the trainers more memory"
        reserve(self._call, budget, needed, "the AUC", cure)

    def _places(self, wanted: int) -> Iterator[_Ints]:
        """Of the rows of one class, in whole chunks but for the last."""
        found, size = [], 0
        for chunk in self._rows.chunks():
            found.append(chunk.start + np.flatnonzero(self._classes[chunk] == wanted))
            if (size := size + len(found[-1])) >= _CHUNK_ROWS:
                whole, rest = np.split(np.concatenate(found), [_CHUNK_ROWS])
                found, size = [rest], len(rest)
                yield whole
        if size:
            yield np.concatenate(found)

    def _ids(self, part: int) -> Iterator[tuple[int, _Ints]]:
        """The groups of a part's rows, with their label."""
        assert self._rows.groups is not None
        for label in 0, 1:
            for places in self._places(2 * part + label):
                yield label, self._rows.groups[places].astype(np.int64, copy=False)

    def _tables(self, wanted: int) -> Iterator[_Table]:
        """The scores of one class, by which a rare row should win, and any ids of their groups."""
        rows, sign = self._rows, 1 if self._rare else -1
        for places in self._places(wanted):
            scores = sign * rows.scores[places].astype(self._score_type, copy=False)
            yield (
                [scores] if rows.groups is None else [scores, rows.groups[places].astype(np.int64)]
            )

    def _keys(self, groups: "_Groups", table: _Table) -> NDArray[Any]:
        """Of the rows whose group is on this rank."""
        if len(table) == 1:
            return table[0]
        is_here, indices = groups.find(table[1])
        return _keys(indices, table[0][is_here], self._key_type)


class _Groups:
    """Those of one part that this rank has rows of. Without ids, all rows are one group."""

    def __init__(self, sizes: _Ints, ids: Iterable[tuple[int, _Ints]] | None) -> None:
        self.ids, self.sizes = np.zeros(1, np.int64), sizes[None]  # Its negatives and positives.
        if ids is not None:
            by_label = _native.IdTable(0), _native.IdTable(0)
            for label, some in ids:
                by_label[label].add(some, None)
            negative, positive = (table.entries(1)[0] for table in by_label)
            self.ids = np.sort(np.append(negative, positive[by_label[0].look_up(positive) == 0]))
            self.sizes = np.stack([table.look_up(self.ids) for table in by_label], axis=1)
        self._index = _native.IdTable(len(self.ids))
        self._index.add(self.ids, np.arange(1, len(self.ids) + 1))

    def find(self, ids: _Ints) -> tuple[NDArray[np.bool_], _Ints]:
        """Which of the ids are among these, and the indices of those."""
        numbers = self._index.look_up(ids)
        return (is_here := numbers > 0), numbers[is_here] - 1

    def only(self, is_chosen: NDArray[np.bool_], table: _Table) -> _Table:
        """The rows of the chosen groups."""
        kept = is_chosen[self.find(table[1])[1]] if table[1:] else is_chosen.repeat(len(table[0]))
        return [column[kept] for column in table]


def _area(rows: _Rows, call: Exchange) -> float:
    comparison = _Comparison(rows, call)
    own = [comparison.weighted_area(part) for part in range(comparison.parts)]
    areas, weights = zip(*chain(*comparison.gatherer.gather(own, is_last=True)), strict=True)
    return min(1.0, math.fsum(areas) / sum(weights)) if any(weights) else math.nan


def _hashes(groups: NDArray[Any]) -> NDArray[np.uint64]:
    mixed = groups.astype(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return mixed


def _keys(groups: _Ints, scores: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """They sort by group and then by score, as numpy sorts complex numbers by their two parts."""
    keys = np.empty(len(groups), dtype)
    if dtype.kind == "f":
        keys[:] = scores
    elif dtype.kind == "c":
        keys.real, keys.imag = groups, scores
    else:
        bits = scores.view(np.int32)
        size = bits & 0x7FFFFFFF
        keys[:] = (groups << 32) + 2**31 + np.where(bits < 0, -size, size)
    return keys


def _add_points(points: _Ints, block: NDArray[Any], keys: NDArray[Any]) -> None:
    """By group: 2 for each key of the block that is lower than a given one, and 1 for a tie."""
    if not len(block):
        return
    keys = np.sort(keys)  # Searches in order stay in the processor's cache.
    below = np.searchsorted(block, keys)
    is_tied = block.take(below, mode="clip") == keys
    won = 2 * below
    won[is_tied] = below[is_tied] + np.searchsorted(block, keys[is_tied], "right")
    if block.dtype.kind == "f":
        points += won.sum()
    else:
        np.add.at(
            points, keys.real.astype(np.int64) if block.dtype.kind == "c" else keys >> 32, won
        )


def _score_type(scores: NDArray[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if np.can_cast(scores.dtype, np.float32) else np.float64)


def _checked_rows(labels: Any, scores: Any, mask: Any, groups: Any) -> _Rows:
    labels = _column("labels", labels)
    rows = _Rows(
        labels,
        _column("scores", scores, len(labels)),
        None if mask is None else _column("mask", mask, len(labels)),
        None if groups is None else _column("groups", groups, len(labels)),
    )
    for chunk in rows.chunks():
        kept = slice(None) if rows.mask is None else _flags("mask", rows.mask[chunk])
        _flags("labels", labels[chunk][kept])
        scores = rows.scores[chunk][kept].astype(_score_type(rows.scores), copy=False)
        if not (is_finite := np.isfinite(scores)).all():
            raise ConfigError(f"scores must be finite, and one is {scores[~is_finite][0]}")
        if rows.groups is not None and rows.groups.dtype.kind == "f" and len(scores):
            raise ConfigError(f"groups must be integers, not {rows.groups.dtype}")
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
