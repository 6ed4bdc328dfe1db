"""What a dataset asks of a shuffle."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fleetfeed import _native
from fleetfeed.dataset.shuffle.exchange import SendPace
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.proto.terms_pb2 import Terms


@dataclass(frozen=True, kw_only=True)
class Request:
    shard: Shard
    routing: Routing = field(default_factory=Routing)
    seed: int | None = None  # Rank 0 draws one if there is none.
    epoch: int = 0
    terms: Terms = field(default_factory=Terms)
    hints: Terms = field(default_factory=Terms)
    budget: Budget = field(default_factory=Budget)  # It holds the shard.
    pace: SendPace = field(default_factory=SendPace)
    may_share_memory: bool = False
    counts_members: bool = False  # For equal steps over the rows of groups.
    ignores_spelling: bool = False  # Of paths, in the rows' numbers.
    # Given the number and the checksum of all instances, raises if a loaded state is not of them.
    check_data: Callable[[int, int], None] | None = None

    def can_route_at_once(self) -> bool:
        """Routing takes a second index of the rows before the ranks can count their needs."""
        needed = len(self.shard.rows) * _native.INDEX_BYTES_PER_ROW
        return needed <= self.budget.free_memory()

    def checked(self, plan: Plan, sum_of_checksums: int) -> int:
        """The checksum of all instances, once it is found to fit the loaded state."""
        checksum = sum_of_checksums if plan.known_checksum is None else plan.known_checksum
        if self.check_data:
            self.check_data(plan.agreement.numbers, checksum)
        return checksum
