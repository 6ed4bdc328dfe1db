"""The budget of a collective call: trainers that draw on the same memory count together."""

from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.store.budget import SPILL, Budget
from fleetfeed.proto.coordinator_pb2 import Contribution, Grant, Need


def reserve(exchange: Exchange, budget: Budget, needed: int, work: str, cure: str = SPILL) -> bool:
    """Whether this rank may take so much memory. If not, it must use the disk.

    Every rank calls it, and all raise if one that lacks the memory may not spill.
    """
    may_spill = budget.spill_dir is not None
    if exchange.world_size == 1 and not may_spill:
        budget.require(needed, work, cure)
        return True
    need = Need(bytes=needed, may_spill=may_spill, work=work, cure=cure)
    return _ask(exchange, budget, need).fits


def portion(exchange: Exchange, budget: Budget) -> Budget:
    """For work of unknown size: a limit that all ranks can use up at once. Every rank calls it."""
    return budget.within(_ask(exchange, budget, Need()).portion)


def _ask(exchange: Exchange, budget: Budget, need: Need) -> Grant:
    need.headrooms.extend(budget.headrooms())
    return exchange.sync(Contribution(need=need)).grant
