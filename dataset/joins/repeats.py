"""Which of the right side's rows counts where a key repeats, or why none can be chosen."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from fleetfeed import _native
from fleetfeed.dataset.shuffle.collectives import gathered
from fleetfeed.dataset.shuffle.exchange import Exchange
from fleetfeed.dataset.shuffle.plan import Plan
from fleetfeed.dataset.store.file_order import FileStart, breaks_among


class Repeats(NamedTuple):
    keep: str | None
    order_by: str | None  # The right side's, which a user may expect to choose.
    breaks: Mapping[int, str] = {}  # No row is chosen over one on the other side of a break.

    def among(self, right: Plan, owners: Exchange) -> "Repeats":
        """Every rank that has a part of the right side calls it."""
        if not self.keep:
            return self
        by_rank = gathered(owners, json.dumps(right.file_starts).encode())
        files = (
            FileStart(tuple(part), *rest) for own in by_rank for part, *rest in json.loads(own)
        )
        return self._replace(breaks=breaks_among(files))

    def table_of(self, entries: _native.Store) -> _native.JoinTable:
        return _native.JoinTable(entries, None if self.order_by else self.keep, list(self.breaks))

    def cure_for(self, first: int, second: int) -> str:
        """Of two rows with one key, by their rising numbers."""
        if not self.keep:
            return 'pass keep="first" or keep="last" to choose one'
        if self.order_by:
            return (
                f"keep goes by the rows' places in the files, and not by order_by="
                f"{self.order_by!r}: filter that dataset by ff.later_rows() == 0 for each group's "
                "latest row, or read it without order_by"
            )
        doubt = next(each for number, each in self.breaks.items() if first < number <= second)
        return f"keep goes by the bytes of the files' paths, but {doubt}"
