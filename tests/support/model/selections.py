"""Which rows docs/order.md chooses for a selection. A condition is a function of a `Row`."""

import math
import struct
from dataclasses import replace
from itertools import pairwise

import numpy as np
import xxhash

import fleetfeed as ff
from model import order
from model.dataset import Dataset
from model.order import Shard
from model.passes import State
from model.rows import joined
from model.world import Peers, require

_CHANCE = 3  # Its place in the permutation's keys.
_ALL_HASHES = [(0, 2**64)]


def split(source, shares, fleet, seed=None, by=None):
    peers, seed = source.peers_for(fleet), seed or 0
    rows, number_of, count = source.numbering(peers)
    known = source.key_ranges
    if by:
        ranges = known.get((by, seed), _ALL_HASHES)
        bounds = _bounds(shares, sum(end - first for first, end in ranges))
        parts = [_sliced(ranges, *each) for each in bounds]
        places = [xxhash.xxh64_intdigest(struct.pack("<q", getattr(r, by)), seed) for r in rows]
    else:
        parts = [[each] for each in _bounds(shares, count)]
        places = [order.positions(count, seed, 0, _CHANCE)[number_of[r.number]] for r in rows]
    selections = []
    for part in parts:
        pairs = zip(rows, places, strict=True)
        kept = [row for row, place in pairs if any(first <= place < end for first, end in part)]
        key_ranges = known | {(by, seed): part} if by else known
        selections.append(_selection([(source, kept)], peers, key_ranges))
    return selections


def filter(source, condition, fleet):
    peers = source.peers_for(fleet)
    rows = source.numbering(peers).rows
    return _selection([(source, [row for row in rows if condition(row)])], peers, source.key_ranges)


def downsample(source, rate, where, fleet, seed=None, weight=None):
    peers = source.peers_for(fleet)
    rows, number_of, count = source.numbering(peers)
    positions, kept = order.positions(count, seed or 0, 1, _CHANCE), []
    for row in rows:
        is_sampled = where is None or where(row)
        if not is_sampled or positions[number_of[row.number]] < round(count * rate):
            kept.append(_weighted(row, 1 / rate if is_sampled else 1) if weight else row)
    return _selection([(source, kept)], peers, source.key_ranges, adds_weight=bool(weight))


def concat(sources, fleet):
    own_fleet = next((each.own_fleet for each in sources if each.own_fleet), None)
    require(fleet or own_fleet or not sources[0].world.everyone.are_several)
    peers = Peers(fleet or own_fleet)

    def are_readable():
        return all(each.readable(peers) for each in sources)

    parts = [(each, each.numbering(peers, are_readable).rows) for each in sources]
    key_ranges = {
        key: _united(joined(each.key_ranges.get(key, _ALL_HASHES) for each in sources))
        for key in sources[0].key_ranges
    }
    whole = _selection(parts, peers, key_ranges)
    whole.own_fleet = own_fleet
    return whole


def join(source, heavy_ids, fleet):
    """With a sample that has this rank's `heavy_ids`, each with the weight 2, and no fleet."""
    require(fleet or source.own_fleet is not ff.ALONE or not source.world.everyone.are_several)
    peers = source.peers_for(fleet)

    def offer():
        require(not source.readable(peers).has_weight)
        return heavy_ids

    heavy, old = joined(peers.gather(offer)), source.readable()
    rows = [row._replace(weight=1.0 + (row.id in heavy)) for row in old.rows]
    result = _made_from(source, Shard.of(rows, True, old.numbers), source.key_ranges)
    result.seed, result.next_epoch = source.seed, source.next_epoch
    if (layout := old.layout) and not old.groups and len(layout.sizes) == peers.size:
        _, checksum = order.gathered(result.shard, peers, result.numbering(peers), None)
        shard = replace(result.shard, layout=layout._replace(checksum=checksum))
        result.hold(shard, State.at_start(layout.seed, layout.epoch)._replace(shuffle=True))
    return result


def _selection(parts, peers, key_ranges, adds_weight=False):
    """Each part is a source, and all peers' rows that are kept of it, in the order of numbers.

    This rank's rows keep the order in which it held them.
    """
    first, own = parts[0][0], []
    has_weight = adds_weight or any(source.readable().has_weight for source, _ in parts)
    # Rows that a trainer chose alone are like a table in memory, and those are sorted by rank.
    count = 0 if peers.are_several else first.world.everyone.rank << 32
    for source, kept in parts:
        new = {row.number: row._replace(number=number) for number, row in enumerate(kept, count)}
        own += [new[row.number] for row in source.readable().rows if row.number in new]
        count += len(kept)
    own = [_weighted(row, 1) for row in own] if has_weight else own
    return _made_from(
        first, Shard.of(own, has_weight, count if peers.are_several else None), key_ranges
    )


def _made_from(first, shard, key_ranges):
    selection = Dataset(first.world)
    selection.hold(shard)
    selection.settings, selection.own_fleet = first.settings, first.own_fleet
    selection.is_selection, selection.key_ranges = True, key_ranges
    return selection


def _weighted(row, factor):
    return row._replace(weight=float(np.float32(row.weight or 1) * np.float32(factor)))


def _bounds(shares, count):
    ends = [round(count * math.fsum(shares[:end])) for end in range(1, len(shares))]
    return list(pairwise([0, *ends, count]))


def _sliced(ranges, start, stop):
    """Of all the hashes in the ranges, those from the place `start` to the place `stop`."""
    part = []
    for first, end in ranges:
        part.append((first + max(start, 0), min(first + stop, end)))
        start, stop = start - (end - first), stop - (end - first)
    return [(first, end) for first, end in part if first < end]


def _united(ranges):
    edges = sorted(set(joined(ranges)))
    return [each for each in pairwise(edges) if any(a <= each[0] < b for a, b in ranges)]
