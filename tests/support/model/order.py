"""How docs/order.md numbers, groups, permutes and deals rows."""

import math
from collections import defaultdict, namedtuple
from dataclasses import dataclass, replace
from functools import cache

import reference
import xxhash
from keyed_samples import rank_of

import fleetfeed as ff
from model.rows import SLOTS, Row, joined
from model.world import require

# How a global shuffle left the instances. `sizes` are those of every rank's shard.
Layout = namedtuple("Layout", "seed epoch keyed rank sizes checksum in_order")
# All rows in order, the true number for each `Row.number`, and how many numbers there are.
Numbering = namedtuple("Numbering", "rows number_of count")
Grouping = namedtuple("Grouping", "by order_by")
# Groups are whole if a shuffle across trainers formed them.
Groups = namedtuple("Groups", "grouping are_whole checksum")


@dataclass(frozen=True)
class Shard:
    """What one trainer holds. An instance is a tuple of rows, and without groups has one."""

    instances: list
    has_weight: bool = False
    numbers: int | None = None  # How many rows a fleet has numbered, if one has.
    groups: Groups | None = None
    layout: Layout | None = None

    @classmethod
    def of(cls, rows, has_weight=False, numbers=None):
        return cls([(row,) for row in rows], has_weight, numbers)

    @classmethod
    def loaded(cls, ids):
        return cls.of(Row(id, id, None) for id in ids)

    @property
    def rows(self):
        return joined(self.instances)

    @property
    def slots(self):
        return len(SLOTS) + self.has_weight

    def has_groups(self, grouping, peers):
        groups = self.groups
        return groups and groups.grouping == grouping and (groups.are_whole or peers.size == 1)

    def suited_to(self, grouping, peers):
        """Without its groups, unless they are the ones that are wanted."""
        if not self.groups or self.has_groups(grouping, peers):
            return self
        return Shard.of(self.rows, self.has_weight, self.numbers)

    def is_partial(self, peers):
        """Whether this trainer would shuffle alone its part of what a fleet has numbered."""
        return peers.size == 1 and (self.groups.are_whole if self.groups else self.is_numbered)

    @property
    def is_numbered(self):
        return self.numbers is not None


def numbering(shard, shares):
    """Takes the instances of each rank in a call, of which this one holds `shard`."""
    rows = sorted(joined(joined(shares)))
    if shard.is_numbered:
        return Numbering(rows, {row.number: row.number for row in rows}, shard.numbers)
    # Ranks that seem to have been given the same table are refused.
    tables = [tuple(row[1:] for row in sorted(joined(share))) for share in shares if share]
    require(len(set(tables)) == len(tables), ff.FleetError)
    return Numbering(rows, {row.number: number for number, row in enumerate(rows)}, len(rows))


def gathered(shard, peers, numbered, grouping):
    """A shard of all the peers' instances in the order of their numbers, and its checksum."""
    rows, number_of, count = numbered
    checksum = reference.checksum([row.values for row in rows], number_of.values())
    if peers.are_several:
        rows = [row._replace(number=number_of[row.number]) for row in rows]
    whole = Shard.of(rows, shard.has_weight, count if peers.are_several else shard.numbers)
    if not grouping:
        return whole, checksum
    if shard.is_partial(peers) and shard.layout:
        checksum = shard.layout.checksum
    groups = shard.groups or Groups(grouping, peers.are_several, _mixed(checksum, grouping))
    return replace(whole, instances=_grouped(rows, grouping), groups=groups), groups.checksum


def shuffled(shard, peers, numbered, seed, epoch, keyed, grouping):
    """This rank's shard after a global shuffle."""
    shard = shard.suited_to(grouping, peers)
    whole, checksum = gathered(shard, peers, numbered, grouping)
    if whole.is_partial(peers):
        own = permuted(shard.instances, seed, epoch)
        layout = shard.layout or Layout(seed, epoch, keyed, 0, [len(own)], checksum, False)
        layout = layout._replace(seed=seed, epoch=epoch, in_order=False)
        return replace(shard, instances=own, layout=layout)
    shards = [[] for _ in range(peers.size)]
    for position, instance in enumerate(permuted(whole.instances, seed, epoch)):
        rank = rank_of(instance[0].id, peers.size) if keyed else position % peers.size
        shards[rank].append(instance)
    layout = Layout(seed, epoch, keyed, peers.rank, list(map(len, shards)), checksum, True)
    return replace(whole, instances=shards[peers.rank], layout=layout)


def permuted(items, seed, epoch):
    places = positions(len(items), seed, epoch)
    return [items[number] for number in sorted(range(len(items)), key=places.__getitem__)]


@cache
def positions(size, seed, epoch, purpose=0):
    return [reference.position(number, size, seed, epoch, purpose) for number in range(size)]


def _grouped(rows, grouping):
    """The rows are in the order of their numbers, which a dict and a stable sort both keep."""
    groups = defaultdict(list)
    for row in rows:
        groups[getattr(row, grouping.by)].append(row)

    def place(row):
        value = getattr(row, grouping.order_by or "number")
        return math.inf if math.isnan(value) else value

    return [tuple(sorted(group, key=place)) for group in groups.values()]


def _mixed(checksum, grouping):
    """Saved states hold the checksum of groups, so it never changes."""
    order = f" in order of {grouping.order_by!r}" if grouping.order_by else ""
    text = f"groups by {grouping.by!r}{order}".encode()
    return f"{xxhash.xxh64_intdigest(text, int(checksum, 16)):016x}"
