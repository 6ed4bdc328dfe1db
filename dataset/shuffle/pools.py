"""Rank 0's sums over the ranks that draw on the same memory, or the same disk."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fleetfeed.common.messages import name_ranks
from fleetfeed.dataset.store.budget import shortage
from fleetfeed.errors import FleetError
from fleetfeed.proto.coordinator_pb2 import Grant, Headroom, Need


class Pool(NamedTuple):
    ranks: list[int]
    headroom: Headroom  # The least that one of them saw.

    def refusal(self, work: str, needed: int, cure: str) -> FleetError:
        message = shortage(name_ranks(self.ranks), needed, self.headroom, cure, work)
        return FleetError(message, ranks=self.ranks)


def pools_of(headrooms_by_rank: Iterable[Iterable[Headroom]]) -> list[Pool]:
    """The ranks' own limits come first, since their users can do most about them."""
    seen: dict[str | int, dict[int, Headroom]] = defaultdict(dict)
    for rank, headrooms in enumerate(headrooms_by_rank):
        for each in headrooms:
            seen[each.pool or rank][rank] = each
    pools = (Pool(list(own), min(own.values(), key=lambda h: h.available)) for own in seen.values())
    return sorted(pools, key=lambda pool: bool(pool.headroom.pool))


def grants(needs: Sequence[Need]) -> list[Grant]:
    """In a pool that is short, the ranks that may spill do, and the others must then fit."""
    granted = [Grant(fits=True) for _ in needs]
    for pool in pools_of(each.headrooms for each in needs):
        available = pool.headroom.available
        if sum(needs[rank].bytes for rank in pool.ranks if granted[rank].fits) > available:
            staying = [needs[rank] for rank in pool.ranks if not needs[rank].may_spill]
            if (needed := sum(each.bytes for each in staying)) > available:
                raise pool.refusal(staying[0].work, needed, staying[0].cure)
            for rank in pool.ranks:
                granted[rank].fits = not needs[rank].may_spill
        part = Headroom(name=pool.headroom.name, available=available // len(pool.ranks))
        for grant in (granted[rank] for rank in pool.ranks):
            if not grant.HasField("portion") or part.available < grant.portion.available:
                grant.portion.CopyFrom(part)
    return granted
