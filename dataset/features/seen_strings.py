"""Vocabularies count strings by their hashes. This gives the strings of those that are kept."""

import mmap
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fleetfeed import _native
from fleetfeed.dataset.features.constants import index_of
from fleetfeed.dataset.features.ledger import Ledger
from fleetfeed.dataset.features.overflow import Overflow
from fleetfeed.dataset.features.tally import Tally
from fleetfeed.dataset.schema import strings
from fleetfeed.dataset.shuffle import collectives
from fleetfeed.dataset.shuffle.exchange import Exchange

Packed = NDArray[np.uint8]
_MOST_BLOCK_BYTES = 256 << 10


class SeenStrings(Tally):
    """The strings of one slot on this trainer, in blocks that are in memory or on disk.

    Its table only keeps repeats out, so it can forget. A string is then stored once more.
    """

    def __init__(self, ledger: Ledger, overflow: Overflow) -> None:
        super().__init__(ledger, overflow)
        self._kept: list[Packed] = []
        self._latest = bytearray()
        self._stored_strings = self._stored_bytes = 0

    def add(self, packed: Packed) -> NDArray[np.int64]:
        """Returns their ids."""
        ids = _native.string_ids(packed)
        new = _first_of_each(ids, self.table.look_up(ids) == 0)
        if len(new):
            self.table.add(ids[new], None, self.make_room)
            self._latest += (picked := _picked(packed, new)).data
            self._stored_strings += len(new)
            self._stored_bytes += len(picked)
        if len(self._latest) >= min(_MOST_BLOCK_BYTES, self._ledger.least_each):
            block, self._latest = np.frombuffer(self._latest, np.uint8), bytearray()
            if self._ledger.take(len(block)):
                self._kept.append(_in_own_pages(block))
            else:
                self._write_block(block)
        return ids

    def spill(self) -> None:
        for block in self._kept:
            self._write_block(block)
        self.release()

    def release(self) -> None:
        self._ledger.give_back(sum(map(len, self._kept)))
        self._kept = []
        super().release()

    @property
    def mean_bytes(self) -> float:
        return self._stored_bytes / max(1, self._stored_strings)

    def memory_needed(self) -> int:
        return super().memory_needed() + int(self._most_ids() * self.mean_bytes)

    def find(
        self, exchange: Exchange, ids: NDArray[np.int64], room: int
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.object_]]]:
        """The string of each id, a few at a time, with their places among the ids.

        Every trainer passes the same ids, each of which some trainer has seen, and the same `room`
        for messages.
        """
        index, is_missing = index_of(ids), np.ones(len(ids), np.bool_)
        # Frequent strings are everywhere, so at first each is sent only by the trainer it falls to.
        for stride in exchange.world_size, 1:
            is_wanted = np.zeros(1 + len(ids), np.bool_)  # By index, of which 0 is for all others.
            own = slice(exchange.rank % stride, None, stride)
            is_wanted[1:][own] = is_missing[own]
            offered = self._offered(index, is_wanted) if is_wanted.any() else iter([])
            for packed in _whole_strings(collectives.gathering(exchange, offered, room)):
                places = index.look_up(_native.string_ids(packed)) - 1
                is_new = is_missing[places]
                is_missing[places] = is_wanted[places + 1] = False
                yield places[is_new], strings.unpacked(packed)[is_new]

    def _offered(self, index: _native.IdTable, is_wanted: NDArray[np.bool_]) -> Iterator[bytes]:
        for block in self._blocks():
            indices = index.look_up(_native.string_ids(block))
            chosen = _first_of_each(indices, is_wanted[indices])
            is_wanted[indices] = False
            yield _picked(block, chosen).tobytes()

    def _blocks(self) -> Iterator[Packed]:
        yield from self._kept
        yield np.frombuffer(self._latest, np.uint8)
        for line in self._overflow.blocks(self._label):
            with self._overflow.reading() as file:
                block = file.read_bytes(line)
            yield block

    def _write(self) -> None:
        if not self._overflow.space:  # The memory needed is then told as for any table.
            super()._write()

    def _write_block(self, block: Packed) -> None:
        self._overflow.add(len(block), lambda file: file.append_bytes(self._label, block))


def _in_own_pages(block: Packed) -> Packed:
    """They go back to the system when they are freed, which malloc's may not."""
    copy = np.frombuffer(mmap.mmap(-1, len(block), mmap.MAP_PRIVATE), np.uint8)
    copy[:] = block
    return copy


def _first_of_each(ids: NDArray[np.int64], is_candidate: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The place of each distinct id among the candidates."""
    places = np.flatnonzero(is_candidate)
    return places[np.unique(ids[places], return_index=True)[1]]


def _picked(packed: Packed, places: NDArray[np.intp]) -> Packed:
    sizes = np.diff(np.flatnonzero(packed == _native.STRING_END), prepend=-1)
    is_picked = np.zeros(len(sizes), np.bool_)
    is_picked[places] = True
    return packed[is_picked.repeat(sizes)]


def _whole_strings(messages: Iterator[tuple[int, bytes]]) -> Iterator[Packed]:
    """A rank's message may end inside a string."""
    begun: dict[int, bytes] = {}
    for rank, message in messages:
        data = begun.get(rank, b"") + message
        end = data.rfind(_native.STRING_END) + 1
        begun[rank] = data[end:]
        yield np.frombuffer(data, np.uint8, end)
