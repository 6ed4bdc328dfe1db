"""What a dataset asks of a shuffle."""

from collections.abc import Callable
from dataclasses import dataclass

from fleetfeed.dataset.shuffle.exchange import SendPace
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.shuffle.routing import Routing
from fleetfeed.dataset.store.shard import Shard
from fleetfeed.dataset.store.spill_space import SpillSpace
from fleetfeed.proto.terms_pb2 import Terms


@dataclass(frozen=True, kw_only=True)
class Request:
    shard: Shard
    routing: Routing
    seed: int | None  # Rank 0 draws one if there is none.
    epoch: int
    terms: Terms
    hints: Terms
    memory_limit: int | None
    space: SpillSpace | None
    pace: SendPace
    may_share_memory: bool
    # Given the number and the checksum of all instances, raises if a loaded state is not of them.
    check_data: Callable[[int, int], None] | None

    def checked(self, plan: Plan, sum_of_checksums: int) -> int:
        """The checksum of all instances, once it is found to fit the loaded state."""
        checksum = sum_of_checksums if plan.known_checksum is None else plan.known_checksum
        if self.check_data:
            self.check_data(plan.agreement.numbers, checksum)
        return checksum
