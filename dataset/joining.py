"""`join`: from two datasets to the fleet and the rows that a join works on."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from typing_extensions import Self

from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.dataset.base import Dataset
from fleetfeed.dataset.batching.cursor import Cursor
from fleetfeed.dataset.batching.position import Position
from fleetfeed.dataset.features.features import Features
from fleetfeed.dataset.features.selections import Selection
from fleetfeed.dataset.fleets import peers_of, required_peers
from fleetfeed.dataset.in_memory import MemoryDataset
from fleetfeed.dataset.joins.joiner import Joiner, RightSide
from fleetfeed.dataset.joins.matching import Matching
from fleetfeed.dataset.selecting import SelectingDataset
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.collectives import collective_call
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.shuffle.request import Request
from fleetfeed.dataset.shuffle.terms import argument_terms, combined, row_terms
from fleetfeed.dataset.shuffle_call import pace_of
from fleetfeed.dataset.store.shard import Shard, ShuffledShard
from fleetfeed.errors import ConfigError

_JOIN = "join"
_HOLDINGS = {True: "shared among the fleet", False: "read with ff.ALONE", None: "of no fleet"}


class JoiningDataset(SelectingDataset):
    """Adds `join` to the core of `InMemoryDataset`."""

    def join(
        self,
        other: MemoryDataset,
        on: str | Iterable[str],
        fleet: object = None,
        *,
        keep: Literal["first", "last"] | None = None,
    ) -> Self:
        """Returns a dataset of these rows, each with the slots of the other's row of the same key.

        The rows keep their trainers, their order and their numbers. One without a match gets each
        added slot's `default`, or an empty list.

        Args:
            other: A loaded dataset, which the trainers share or which each holds whole.
            on: The slot of the key, or several. Both datasets must declare it alike, with one id,
                time or string.
            fleet: Whose rows to join, in a collective call. The default is the datasets' own.
            keep: Which of the other's rows counts where a key repeats. Its files are in the order
                of their paths.

        Raises:
            ConfigError: The keys differ in kind, a name is in both datasets, or one is not loaded.
            DataError: A key repeats and `keep` is None or its order is in doubt, a key that matches
                is a slot's `default`, a row without a match lacks one, or the rows do not fit in
                memory, or with `spill_dir` on disk.
            FleetError: A trainer failed, lacks memory or disk, or passed other arguments.

        Examples:
            >>> costs = ff.InMemoryDataset()
            >>> costs.init(use_var=[slots[0], ff.Slot("cost", "float32", shape=[], default=0)])
            >>> costs.set_data({"label": [1], "cost": [2.5]})
            >>> costs.load_into_memory()
            >>> ds.join(costs, on="label").to_arrow()["cost"].to_pylist()
            [2.5, 0.0, 2.5, 0.0, 0.0]
        """
        with peers_of(self._fleet if fleet is None else fleet, _JOIN).refusing_on_error(_JOIN):
            peers = _peers_of_both(self, _in_memory(other), fleet)
        settings, now = self._settings, self._state.now
        with dropping_locals_on_error(), collective_call(peers, _JOIN) as exchange:
            left, right = _rows_of(self, peers), _right_side(other, peers)
            grouping = other._settings.grouping
            order_by = grouping.order_by if grouping else None
            matching = Matching(left.schema, right.shard.schema, on, keep, order_by)
            _require_visible(self, other, matching.added)
            holding = argument_terms(other=_HOLDINGS[right.is_shared])
            matching.agree(exchange, combined(self._state.identity(left), holding))
            request = Request(
                shard=left,
                budget=self._budget(),
                pace=pace_of(settings),
                may_share_memory=settings.may_share_memory,
            )
            shard = Joiner(exchange, request, matching, settings.thread_num).join(right)
        joined = self._selection_of(Selection(shard, now.key_ranges))
        start = Position()
        if isinstance(shard, ShuffledShard):
            start = Position(shard.layout.seed, shard.layout.epoch, shuffle=True)
        state = joined._state
        state.now = replace(state.now, cursor=Cursor(start), next_shuffle=now.next_shuffle)
        return joined


def _in_memory(other: object) -> MemoryDataset:
    if isinstance(other, MemoryDataset):
        return other
    if isinstance(other, Dataset):
        raise ConfigError(
            "a stream cannot be joined: read it without stream=True, and with a spill_dir if it "
            "does not fit in memory"
        )
    raise ConfigError(
        f"join takes an InMemoryDataset, not {other!r:.200}: ff.read makes one of files, and "
        "set_data of a table"
    )


def _peers_of_both(left: MemoryDataset, right: MemoryDataset, fleet: object) -> Peers:
    """A side that each trainer read for itself goes with any fleet."""
    if fleet is None:
        fleets = [each._fleet for each in (left, right) if each._fleet is not ALONE]
        fleet = next((each for each in fleets if each is not None), None) if fleets else ALONE
    elif fleet is ALONE:
        return ALONE
    peers = required_peers(fleet, _JOIN)
    if right._fleet not in (None, ALONE) and peers_of(right._fleet, None) is not peers:
        raise ConfigError(
            "the other dataset is shared among another fleet: read both with the same one, or "
            "the other with fleet=ff.ALONE"
        )
    return peers


def _rows_of(dataset: MemoryDataset, peers: Peers) -> Shard:
    shard = dataset._shard_of(dataset._state.now.usable(peers)).ungrouped
    if dataset._settings.merges and shard.merge_size is None:
        raise ConfigError("rows that are to be merged are not whole yet: global_shuffle first")
    return shard


def _right_side(dataset: MemoryDataset, peers: Peers) -> RightSide:
    shard, fleet = _rows_of(dataset, peers), dataset._fleet
    is_divided = fleet is not None and peers_of(fleet, None).world_size > 1
    if peers.world_size == 1 and (is_divided or shard.is_partial(1)):
        raise ConfigError(
            "this trainer has only a share of the other dataset, so alone it would miss matches: "
            "join with the fleet, or read the other dataset whole, with fleet=ff.ALONE"
        )
    terms, hints = row_terms(shard, peers)
    is_shared = None if fleet is None else fleet is not ALONE
    return RightSide(shard, combined(dataset._state.identity(shard), terms), hints, is_shared)


def _require_visible(left: MemoryDataset, right: MemoryDataset, added: list[str]) -> None:
    """A feature replaces the slot of its name, and only the left side's features are kept."""
    for dataset, problem in (
        (left, "would hide the slots that the join adds: rename them"),
        (right, "of the other dataset would be lost: remove them, and set them on the result"),
    ):
        features = dataset._settings.features
        if names := [
            name
            for name in added
            if isinstance(features, Features) and name in features._expressions
        ]:
            raise ConfigError(f"the features {names} {problem}")
