"""The AUC is the share of pairs of a positive and a negative row that are in the right order.

Only the rows of the rarer label travel. Each rank compares them to its own of the other label.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.fleets import process_peers
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.reserving import reserve
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.metrics.gathering import Gatherer
from fleetfeed.metrics.pairs import Pairs, Sums, Units, WeightedPairs, keys_of
from fleetfeed.metrics.rows import CHUNK_ROWS, LEFT_OUT, MOST_PARTS, Ints, Rows, Table, score_type

# Groups are worked through in parts, and a part's rows are sorted in blocks. Each part scans a byte
# for every row, and each block is compared to all rare rows of its part, so both must stay few.
_PART_ROWS = 1 << 18
_BLOCK_BYTES, _MOST_BLOCKS = 32 << 20, 4
_BYTES_PER_CHUNK_ROW, _BYTES_PER_GROUP = 192, 128


def area_of(rows: Rows, call: Exchange) -> float:
    comparison = _Comparison(rows, call)
    own = [each for part in range(comparison.parts) for each in comparison.sums(part)]
    every = list(chain(*comparison.gatherer.gather(own, is_last=True)))
    area, weight = (math.fsum(each[index] for each in every) for index in (0, 1))
    return min(1.0, area / weight) if weight else math.nan


class _Comparison:
    def __init__(self, rows: Rows, call: Exchange) -> None:
        self._rows, self._call, is_grouped = rows, call, rows.groups is not None
        self.gatherer = Gatherer(call, rows)
        own = len(rows.labels), score_type(rows.scores).itemsize
        self._most_rows, score_bytes = map(max, zip(*self.gatherer.gather(own), strict=True))
        self._score_type = np.dtype(f"f{score_bytes}")
        self._key_type = np.dtype(
            {4: "i8", 8: "c16"}[score_bytes] if is_grouped else self._score_type
        )
        self.parts = min(1 + self._most_rows // _PART_ROWS, MOST_PARTS) if is_grouped else 1
        sizes = np.zeros(LEFT_OUT + 1, np.int64)
        for chunk in rows.chunks():
            sizes += np.bincount(rows.classes(chunk, self.parts), minlength=len(sizes))
        self._sizes = sizes[:LEFT_OUT].reshape(-1, 2)  # Each part's negative and positive rows.
        negatives, positives = np.sum(self.gatherer.gather(self._sizes.sum(axis=0)), axis=0)
        self._rare = int(positives <= negatives)
        self._units, self._block_row_bytes = None, self._key_type.itemsize
        if rows.weights is not None:
            heaviest = np.max(self.gatherer.gather(rows.heaviest()), axis=0)
            self._units = Units.of(heaviest, int(negatives + positives))
            self._block_row_bytes = WeightedPairs.bytes_per_row(self._key_type)
        block = max(_BLOCK_BYTES // self._block_row_bytes, self._most_rows // _MOST_BLOCKS)
        self._block_rows = (1 + block // CHUNK_ROWS) * CHUNK_ROWS
        self._reserve()
        self._classes = np.empty(len(rows.labels), np.uint8)
        for chunk in rows.chunks():
            self._classes[chunk] = rows.classes(chunk, self.parts)

    def sums(self, part: int) -> Sums:
        """This rank's share of a part's groups."""
        rare, common = 2 * part + self._rare, 2 * part + 1 - self._rare
        groups = self._groups(part)
        totals = groups.sizes.copy()
        for ids, *theirs in self.gatherer.of_others([[groups.ids, *groups.sizes.T]]):
            is_here, indices = groups.find(ids)
            np.add.at(totals, indices, np.stack(theirs, axis=1)[is_here])
        is_spread = (totals != groups.sizes).any(axis=1)

        by_rarity = totals[:, self._rare], totals[:, 1 - self._rare]
        pairs: Pairs | WeightedPairs = Pairs(*by_rarity, groups.sizes)
        if self._units:
            pairs = WeightedPairs(*by_rarity, self._units.in_one_unit(totals))
        left = int(self._sizes.flat[common])
        chunks = (self._keyed(groups, table) for table in self._tables(common))
        for _ in range(max(self.gatherer.gather(-(-left // self._block_rows)))):
            travelling = (groups.only(is_spread, table) for table in self._tables(rare))
            rivals = chain(self._tables(rare), self.gatherer.of_others(travelling))
            pairs.compare(
                self._block(chunks, size := min(left, self._block_rows)),
                (self._keyed(groups, table) for table in rivals),
            )
            left -= size
        return pairs.sums()

    def _block(self, chunks: Iterator[Table], size: int) -> Table:
        block = [
            np.empty(size, self._key_type),
            *([np.empty(size, np.int64)] if self._units else []),
        ]
        for number, chunk in enumerate(islice(chunks, self._block_rows // CHUNK_ROWS)):
            for column, some in zip(block, chunk, strict=True):
                column[number * CHUNK_ROWS :][: len(some)] = some
        return block

    def _reserve(self) -> None:
        if self._most_rows <= CHUNK_ROWS // 8:  # The system's margin covers so little.
            return
        # The hash spreads the groups evenly, whatever it does to their rows.
        groups = self._rows.estimate_groups() // self.parts
        rare, common = (int(self._sizes[:, each].max()) for each in (self._rare, 1 - self._rare))
        needed = len(self._rows.labels) + min(common, self._block_rows) * self._block_row_bytes
        needed += min(max(rare, common), CHUNK_ROWS) * _BYTES_PER_CHUNK_ROW
        needed += groups * _BYTES_PER_GROUP
        needed += self.gatherer.memory_for(max(self.gatherer.gather(max(rare, groups))))
        budget = Budget(trainers=process_peers().trainers_on_host)
        cure = "pass fewer rows, or give the trainers more memory"
        reserve(self._call, budget, needed, "the AUC", cure)

    def _places(self, wanted: int) -> Iterator[Ints]:
        """Of the rows of one class, in whole chunks but for the last."""
        found, size = [], 0
        for chunk in self._rows.chunks():
            found.append(chunk.start + np.flatnonzero(self._classes[chunk] == wanted))
            if (size := size + len(found[-1])) >= CHUNK_ROWS:
                whole, rest = np.split(np.concatenate(found), [CHUNK_ROWS])
                found, size = [rest], len(rest)
                yield whole
        if size:
            yield np.concatenate(found)

    def _groups(self, part: int) -> "_Groups":
        ids, sizes = self._rows.groups, self._sizes[part]
        chunks = ((label, each) for label in (0, 1) for each in self._places(2 * part + label))
        if ids is not None:
            return _Groups.of(
                (label, ids[places].astype(np.int64, copy=False), self._weights(label, places))
                for label, places in chunks
            )
        if self._units:
            sizes = np.zeros(2, np.int64)
            for label, places in chunks:
                weights = self._weights(label, places)
                assert weights is not None
                sizes[label] += weights.sum()
        return _Groups(np.zeros(1, np.int64), sizes[None], has_ids=False)

    def _weights(self, label: int, places: Ints) -> Ints | None:
        if self._rows.weights is None or self._units is None:
            return None
        return self._units.counted(label, self._rows.weights[places])

    def _tables(self, wanted: int) -> Iterator[Table]:
        """The scores of one class, by which a rare row should win, and any groups and weights."""
        rows, sign = self._rows, 1 if self._rare else -1
        for places in self._places(wanted):
            scores = sign * rows.scores[places].astype(self._score_type, copy=False)
            ids = None if rows.groups is None else rows.groups[places].astype(np.int64)
            columns = scores, ids, self._weights(wanted % 2, places)
            yield [column for column in columns if column is not None]

    def _keyed(self, groups: "_Groups", table: Table) -> Table:
        """The keys and any weights of the rows whose group is on this rank."""
        if not groups.has_ids:
            return table
        scores, ids, *weights = table
        is_here, indices = groups.find(ids)
        keys = keys_of(indices, scores[is_here], self._key_type)
        return [keys, *(column[is_here] for column in weights)]


class _Groups:
    """Those of one part that this rank has rows of. Without ids, all rows are one group."""

    def __init__(self, ids: Ints, sizes: Ints, has_ids: bool) -> None:
        """`sizes` has the rows of each one's negatives and positives, or else their weights."""
        self.ids, self.sizes, self.has_ids = ids, sizes, has_ids
        self._index = _native.IdTable(len(ids))
        self._index.add(ids, np.arange(1, len(ids) + 1))

    @classmethod
    def of(cls, chunks: Iterable[tuple[int, Ints, Ints | None]]) -> "_Groups":
        """Each chunk has a label, the groups of some of its rows, and any weights."""
        by_label = _native.IdTable(0), _native.IdTable(0)
        for label, some, weights in chunks:
            by_label[label].add(some, weights)
        negative, positive = (table.entries(1)[0] for table in by_label)
        ids = np.sort(np.append(negative, positive[by_label[0].look_up(positive) == 0]))
        return cls(ids, np.stack([table.look_up(ids) for table in by_label], axis=1), has_ids=True)

    def find(self, ids: Ints) -> tuple[NDArray[np.bool_], Ints]:
        """Which of the ids are among these, and the indices of those."""
        numbers = self._index.look_up(ids)
        return (is_here := numbers > 0), numbers[is_here] - 1

    def only(self, is_chosen: NDArray[np.bool_], table: Table) -> Table:
        """The rows of the chosen groups."""
        indices = self.find(table[1])[1] if self.has_ids else np.zeros(len(table[0]), np.intp)
        kept = is_chosen[indices]
        return [column[kept] for column in table]
