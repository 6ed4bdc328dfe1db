"""The budget of a collective call: trainers that draw on the same memory count together."""

from fleetfeed import _native
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.store.budget import SPILL, Budget
from fleetfeed.dataset.store.spill_space import SpillSpace
from fleetfeed.proto.coordinator_pb2 import Contribution, Grant, Headroom, Need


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


def space_for_copy(
    exchange: Exchange, budget: Budget, rows: int, size: int, work: str, from_disk: bool
) -> SpillSpace | None:
    """Where a copy of so many rows of that size goes, if not into memory. Every rank calls it.

    Rows from the disk go back there if they may, or the small parts of a dataset would add up.
    """
    stays = from_disk and budget.space is not None
    # An index that grows exists twice for a moment.
    needed = 0 if stays else size + 2 * rows * _native.INDEX_BYTES_PER_ROW
    return None if reserve(exchange, budget, needed, work) and not stays else budget.space


def portion(exchange: Exchange, budget: Budget) -> Budget:
    """For work of unknown size: a limit that all ranks can use up at once. Every rank calls it."""
    return budget.within(_ask(exchange, budget, Need()).portion)


def refuse(
    exchange: Exchange, budget: Budget, needed: int, short: Headroom | None, work: str, cure: str
) -> None:
    """Fails the call on every rank, once some rank has found that its portion is `short`."""
    budget = budget.without_disk()
    reserve(exchange, budget, needed, work, cure)
    if short:  # The ranks together have enough, but not in equal portions.
        budget, needed = budget.within(short), max(needed, short.available + 1)
    reserve(exchange, budget, needed, work, cure)


def _ask(exchange: Exchange, budget: Budget, need: Need) -> Grant:
    need.headrooms.extend(budget.headrooms())
    return exchange.sync(Contribution(need=need)).grant
