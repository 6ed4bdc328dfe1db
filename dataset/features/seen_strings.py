"""Vocabularies count strings by their hashes. This gives the strings of those that are kept."""

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.schema import strings
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange


class SeenStrings:
    """The distinct strings of one slot on this trainer."""

    def __init__(self) -> None:
        self._by_id: dict[int, str] = {}

    def add(self, packed: NDArray[np.uint8]) -> NDArray[np.int64]:
        """Returns their ids."""
        ids = _native.string_ids(packed)
        self._by_id.update(zip(ids.tolist(), strings.unpacked(packed).tolist(), strict=True))
        return ids

    def of(self, exchange: Exchange, ids: NDArray[np.int64]) -> list[str]:
        """Every trainer passes the same ids, each of which some trainer has seen."""
        found: dict[int, str] = {}
        # Frequent strings are everywhere, so at first each is sent only by the trainer it falls to.
        for offered in (ids[exchange.rank :: exchange.world_size], ids):
            wanted = (each for each in offered.tolist() if each not in found)
            own = strings.packed(self._by_id[each] for each in wanted if each in self._by_id)
            for data in collectives.gathered(exchange, own.tobytes()):
                packed = np.frombuffer(data, np.uint8)
                pairs = _native.string_ids(packed).tolist(), strings.unpacked(packed).tolist()
                found.update(zip(*pairs, strict=True))
        return [found[each] for each in ids.tolist()]
