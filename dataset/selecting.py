"""The calls that make a dataset of some rows of others."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from typing_extensions import Self

from fleetfeed.common import checks
from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.dataset.base import Dataset
from fleetfeed.dataset.features.conditions import Predicate
from fleetfeed.dataset.features.selections import Candidates, Selection, Selector
from fleetfeed.dataset.fleets import peers_of, process_peers, required_peers
from fleetfeed.dataset.in_memory import MemoryDataset
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.shuffle.collectives import collective_call
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.state import Snapshot
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.errors import ConfigError

D = TypeVar("D", bound="SelectingDataset")


class SelectingDataset(MemoryDataset):
    """Adds selections to the core of `InMemoryDataset`."""

    def split(
        self,
        shares: Iterable[float],
        fleet: object = None,
        *,
        seed: int | None = None,
        by: str | None = None,
    ) -> list[Self]:
        """Deals the rows out at random to new datasets, which share this one's memory.

        Args:
            shares: Each dataset's share of the rows. They must add up to 1.
            fleet: Whose rows to split, in a collective call. The default is the dataset's own.
            seed: From 0 to 2^64 - 1. The default is 0.
            by: An id slot with one value. All rows with the same id then go the same way, in any
                dataset that is split with this seed and these shares, which count ids.

        Raises:
            ConfigError: An argument is wrong, or the files are not loaded.
            DataError: A row does not have exactly one id in the slot `by`.
            FleetError: A trainer failed, or passed other arguments.

        Examples:
            >>> train, valid = ds.split([0.8, 0.2], seed=1)
            >>> train.get_memory_data_size(fleet), valid.get_memory_data_size(fleet)
            (4, 1)
        """
        peers = self._peers_for(fleet, "split")
        with self._selecting(peers, "split") as selector:
            parts = selector.split(self._whole_instances(peers), shares, seed, by)
        return list(map(self._selection_of, parts))

    def filter(self, condition: Predicate, fleet: object = None) -> Self:
        """Returns a dataset of the rows that meet a condition. It shares this one's memory.

        Args:
            condition: A comparison of expressions, which may be those of groups. Or a function that
                takes a batch without features, and returns a bool for each row by that row alone.
            fleet: Whose rows to filter, in a collective call. The default is the dataset's own.

        Raises:
            ConfigError: The condition does not fit the slots, or the files are not loaded.
            FleetError: A trainer failed, or passed another expression.

        Examples:
            >>> ds.filter(ff.col("label") == 1).get_memory_data_size(fleet)
            2
        """
        peers = self._peers_for(fleet, "filter")
        with self._selecting(peers, "filter") as selector, self._scan(peers) as scan:
            kept = selector.filter(self._candidates(peers), scan, condition)
        return self._selection_of(kept)

    def downsample(
        self,
        rate: float,
        where: Predicate | None = None,
        fleet: object = None,
        *,
        seed: int | None = None,
        weight: str | None = None,
    ) -> Self:
        """Returns a dataset with a random share of some rows, and all of the others.

        Args:
            rate: The share to keep, above 0 and at most 1.
            where: The rows to sample, given as to `filter`. The default is all.
            fleet: Whose rows to sample, in a collective call. The default is the dataset's own.
            seed: From 0 to 2^64 - 1. The default is 0.
            weight: The name of a float32 slot to add, or to multiply, with `1 / rate` for a sampled
                row and 1 for another. The sample is then a copy, and otherwise shares memory.

        Raises:
            ConfigError: An argument is wrong, or the files are not loaded.
            FleetError: A trainer failed, or passed other arguments.

        Examples:
            >>> small = ds.downsample(0.5, ff.col("label") == 0, seed=1, weight="weight")
            >>> sorted({float(weight) for batch in small for weight in batch["weight"]})
            [1.0, 2.0]
        """
        peers = self._peers_for(fleet, "downsample")
        with self._selecting(peers, "downsample") as selector, self._scan(peers) as scan:
            source = self._whole_instances(peers)
            sample = selector.downsample(source, scan, rate, where, seed, weight)
        return self._selection_of(sample)

    def _whole_instances(self, peers: Peers) -> Candidates:
        source = self._candidates(peers)
        if self._settings.merges and source.shard.merge_size is None:
            raise ConfigError("chance would part rows that are to be merged: global_shuffle first")
        return source

    @contextmanager
    def _selecting(
        self, peers: Peers, operation: str, budget: Budget | None = None
    ) -> Iterator[Selector]:
        with dropping_locals_on_error(), collective_call(peers, operation) as exchange:
            yield Selector(exchange, budget or self._budget())

    def _selection_of(self, chosen: Selection) -> Self:
        selection = self.__copy__()
        selection._listing, selection._is_selection = Listing(), True
        selection._state.now = Snapshot(shard=chosen.shard, key_ranges=chosen.key_ranges)
        selection._tell_features()
        return selection


def concat(datasets: Iterable[D], fleet: object = None) -> D:
    """Returns a dataset with the rows of all of these, and the settings of the first.

    It shares their memory, but copies the rows that would keep many dead ones alive. The rows of
    one that lacks the `weight` of another's `downsample` are copied too, and weigh 1.

    Args:
        datasets: Loaded datasets with the same slots.
        fleet: Whose rows to join, in a collective call. The default is the datasets' own.

    Raises:
        ConfigError: The datasets differ in their slots, or one is not loaded.
        DataError: The rows do not fit in memory, or with `spill_dir` on disk.
        FleetError: A trainer failed, or passed other datasets.

    Examples:
        >>> ff.concat([ds, ds]).get_memory_data_size(fleet)
        10
    """
    with peers_of(fleet, "concat").refusing_on_error("concat"):
        given: list[Any] = (
            [] if isinstance(datasets, Dataset) else checks.sequence("datasets", datasets)
        )
        if not given or not all(isinstance(each, SelectingDataset) for each in given):
            raise ConfigError(f"concat takes a list of InMemoryDatasets, not {datasets!r:.200}")
    first: D = given[0]
    # A side table that each trainer holds whole must not pass for one trainer's share.
    fleets = {id(each._fleet): each._fleet for each in given if each._fleet is not None}
    if fleet is None and len(fleets) > 1:
        raise ConfigError(
            "the datasets belong to different fleets, as a side table from ff.ALONE and shared "
            "files do: read them all with the same fleet"
        )
    known = fleets.popitem()[1] if len(fleets) == 1 else None
    peers = required_peers(known if fleet is None else fleet, "concat")
    # The result has a limit of its own, which may take over the memory that its sources have.
    budget = Budget.of(
        first._settings, sum(each._state.memory for each in given), process_peers().trainers_on_host
    )
    with first._selecting(peers, "concat", replace(budget, held=0)) as selector:
        whole = selector.concat([each._candidates(peers) for each in given])
    joined = first._selection_of(whole)
    joined._fleet = known
    return joined
