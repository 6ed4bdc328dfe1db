"""From the owners' exact counts to the same `Frequencies` on every trainer."""

from collections.abc import Callable, Iterator

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.features.counting import Counting
from fleetfeed.dataset.features.ranking import LEAST_SECTION_BYTES, best_of_all
from fleetfeed.dataset.features.tally import Entries
from fleetfeed.dataset.profiling.frequencies import (
    SAMPLE_SIZE,
    TOP_SIZE,
    Frequencies,
    Integers,
    Kind,
    Sample,
    Steps,
    keys_of,
    lots_of,
    values_of,
)
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange

_LEAST_HASH_LIKE = 2**53  # No count or amount is that large.


def frequencies_of(exchange: Exchange, counting: Counting, index: int, kind: Kind) -> Frequencies:
    """Every rank calls it, once for each tally. It frees that tally."""
    tally, seen, room = counting.owned[index], counting.strings[index], counting.buffer_bytes

    def entries() -> Iterator[Entries]:
        return tally.entries(1, max(counting.room // 2, LEAST_SECTION_BYTES))

    def best(own: _native.Ranking, size: int) -> Entries:
        own.sort()
        return best_of_all(exchange, own, size, room).pop(size)

    by_count, by_priority = _native.Ranking(TOP_SIZE), _native.Ranking(SAMPLE_SIZE + 1)
    sums = np.zeros(2, np.int64)  # Of the values, and of the distinct ones.
    extremes = np.zeros(0, np.int64)
    for keys, counts in entries():
        by_count.add(keys, counts)
        by_priority.add(keys, (counts / lots_of(keys)).view(np.int64))  # Bits rise as floats do.
        sums += counts.sum(), len(keys)
        if kind != "ids":
            extremes = _extremes(np.append(extremes, keys), kind)
    collectives.add_up(exchange, sums.view(np.uint64))
    top, top_counts = best(by_count, TOP_SIZE)
    sample = _sample_of(*best(by_priority, SAMPLE_SIZE + 1))

    steps = None
    if kind != "ids":
        extremes = np.frombuffer(
            b"".join(collectives.gathered(exchange, extremes.tobytes())), np.int64
        )
        if kind == "integers" and (abs(extremes.astype(float)) >= _LEAST_HASH_LIKE).any():
            kind = "ids"
        else:
            edges = np.union1d(sample.keys, _extremes(extremes, kind))
            steps = _steps_at(exchange, entries, edges, kind)
    tally.release()

    strings: dict[int, str] = {}
    if seen:
        for places, texts in seen.find(exchange, top, room):
            strings.update(zip(top[places].tolist(), texts, strict=True))
        seen.release()
    counts_of_top = dict(zip(top.tolist(), top_counts.tolist(), strict=True))
    return Frequencies(kind, int(sums[0]), int(sums[1]), counts_of_top, sample, steps, strings)


def _sample_of(keys: Integers, bits: Integers) -> Sample:
    priorities = bits.view(np.float64)
    order = np.argsort(keys[:SAMPLE_SIZE])
    counts = np.rint(priorities[order] * lots_of(keys[order])).astype(np.int64)
    return Sample(keys[order], counts, float(priorities[SAMPLE_SIZE:].sum()))


def _extremes(keys: Integers, kind: Kind) -> Integers:
    """Those of the least and the greatest finite value, and of any infinities."""
    values = values_of(keys, kind)
    finite, infinite = values[np.isfinite(values)], values[np.isinf(values)]
    ends = finite[[finite.argmin(), finite.argmax()]] if len(finite) else finite
    return keys_of(np.unique(np.append(ends, infinite)))


def _steps_at(
    exchange: Exchange, entries: Callable[[], Iterator[Entries]], edges: Integers, kind: Kind
) -> Steps:
    values = np.sort(values_of(edges, kind))
    counts = np.zeros(len(values), np.int64)
    for keys, own in entries():
        steps = values.searchsorted(values_of(keys, kind))
        counts += np.bincount(steps, own, len(values)).astype(np.int64)
    collectives.add_up(exchange, counts.view(np.uint64))
    return Steps(values, counts)
