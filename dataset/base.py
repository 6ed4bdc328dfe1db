"""What every kind of dataset shares: its settings and its files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from typing_extensions import Self, Unpack

from fleetfeed import _native
from fleetfeed.common import checks
from fleetfeed.common.frames import dropping_locals_on_error
from fleetfeed.dataset.batching.epochs import Epochs
from fleetfeed.dataset.batching.whole_table import whole_table
from fleetfeed.dataset.batching.workers import WorkerCounters
from fleetfeed.dataset.features.describing import describe_slots
from fleetfeed.dataset.features.features import Features
from fleetfeed.dataset.features.ranking import build_vocabularies
from fleetfeed.dataset.features.scan import Scan, cut
from fleetfeed.dataset.features.statistics import Statistics
from fleetfeed.dataset.features.values import Wanted
from fleetfeed.dataset.features.vocabulary import Vocabulary
from fleetfeed.dataset.fleets import Membership, peers_of, process_peers, required_peers
from fleetfeed.dataset.formats.readings import with_readings
from fleetfeed.dataset.formats.user_tables import columns_of
from fleetfeed.dataset.loading.inputs import Listing
from fleetfeed.dataset.loading.stream import Stream
from fleetfeed.dataset.options import AllOptions, Options
from fleetfeed.dataset.profiling.measuring import measure
from fleetfeed.dataset.profiling.profile import Profile
from fleetfeed.dataset.schema.arrow_table import pyarrow
from fleetfeed.dataset.schema.batch import Batch
from fleetfeed.dataset.schema.schema import Schema
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.setting_values import UseVar
from fleetfeed.dataset.settings import Settings
from fleetfeed.dataset.shuffle.alone import ALONE
from fleetfeed.dataset.shuffle.collectives import collective_call
from fleetfeed.dataset.shuffle.exchange import Peers
from fleetfeed.dataset.shuffle.terms import combined, field_terms, stream_terms
from fleetfeed.dataset.store.budget import Budget
from fleetfeed.dataset.store.conversion import Conversion
from fleetfeed.errors import ConfigError
from fleetfeed.proto.terms_pb2 import Terms

FilePath = str | os.PathLike[str]
_INIT_DEFAULTS = {"batch_size": 1, "thread_num": 1, "use_var": (), "pipe_command": "cat"}


class Dataset(ABC):
    """The core of `DatasetBase`, which adds Paddle's names to it."""

    _defaults = Settings()

    def __init__(self) -> None:
        self._settings = self._defaults
        self._listing = Listing()
        self._fleet: object = None  # The one that shares the files, if that is known.
        self._default_share: object = None  # `read`'s fleet, which shares later files too.
        self._workers = WorkerCounters()
        self._token = object()  # Features know the dataset by it, without keeping its rows.

    def __copy__(self) -> Self:
        """A dataset of its own, which shares only what never changes, such as loaded rows."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _workers=WorkerCounters(), _token=object())
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def init(
        self,
        batch_size: int | None = None,
        thread_num: int | None = None,
        use_var: UseVar | None = None,
        pipe_command: str | None = None,
        **settings: Unpack[Options],
    ) -> None:
        """Configures the dataset.

        Any of the first four arguments that you leave out comes from `data_feed_desc`, or else is
        reset to its default. Other settings keep their values unless you pass them.

        Args:
            batch_size: Rows per batch. The default is 1.
            thread_num: Threads that read files and build batches. 1 by default.
            use_var: The `Slot`s or Paddle variables to read, in the order of a line.
            pipe_command: A shell command that converts each file. The default, "cat", runs nothing.
            **settings: Any of the other [settings][fleetfeed.dataset.options.Options].

        Raises:
            ConfigError: A name is unknown or a value is wrong. Nothing is changed.

        Examples:
            >>> ds = ff.InMemoryDataset()
            >>> ds.init(batch_size=512, use_var=[ff.Slot("tags", "int64")], last_batch="pad")
        """
        first = zip(_INIT_DEFAULTS, (batch_size, thread_num, use_var, pipe_command), strict=True)
        given = {**{name: value for name, value in first if value is not None}, **settings}
        updated = self._settings.updated(_INIT_DEFAULTS).updated(given)
        updated.require_consistent()
        self._use(updated)

    def update_settings(self, **settings: Unpack[AllOptions]) -> None:
        """Changes only the given settings.

        Settings for reading files apply from the next load. The others apply at once.

        Args:
            **settings: Any arguments of `init`.

        Raises:
            ConfigError: A name is unknown or a value is wrong. Nothing is changed.

        Examples:
            >>> ds.update_settings(batch_size=4)
            >>> [batch.size for batch in ds]
            [4, 1]
        """
        self._use(self._settings.updated(settings))

    def set_filelist(
        self, filelist: FilePath | Iterable[FilePath], *, share_among: object = None
    ) -> None:
        """Sets the files to read. They are listed and opened only when they are read.

        Args:
            filelist: A path, glob, directory or URL, or a list of them.
            share_among: A fleet. Every trainer then passes the same list, and reads about the same
                number of bytes of it, and the dataset remembers the fleet for its other calls.
                Without it, this trainer reads the whole list, unless the dataset came from `read`.

        Raises:
            ConfigError: An entry is not a path, or `share_among` is not a fleet.

        Examples:
            >>> ds.set_filelist("*.txt", share_among=fleet)
        """
        if isinstance(filelist, Mapping):
            raise ConfigError("files must be paths, and not a dict: a table goes to set_data")
        given = [filelist] if isinstance(filelist, (str, os.PathLike)) else filelist
        paths = (checks.path("a file name", path) for path in checks.sequence("filelist", given))
        share_among = self._default_share if share_among is None else share_among
        peers = peers_of(share_among, None)
        place = (peers.rank, peers.world_size) if peers.world_size > 1 else None
        # A fleet of one need not be remembered, and so may be closed.
        fleet = share_among if place or share_among is ALONE else None
        self._list(Listing(tuple(paths), place), fleet)

    def set_data(self, data: Any) -> None:
        """Sets a table in memory as this trainer's input, in place of files.

        Args:
            data: An Arrow table, a data frame that pyarrow can convert, a `Batch`, a structured
                array, or a mapping from column names to numpy arrays, `Ragged`s or lists.

        Raises:
            ConfigError: It is not a table, or its columns differ in length.
            DataError: It has to be converted or read first, and the system lacks the memory.

        Examples:
            >>> ds.set_data({"label": [1, 0], "tags": [[4, 5], []]})
            >>> ds.load_into_memory()
            >>> next(iter(ds))["tags"].tolist()
            [[4, 5], []]
        """
        with dropping_locals_on_error():
            columns = columns_of(data, Conversion(self._budget()))
        self._list(Listing(table=columns), fleet=None)

    def set_features(self, features: Features | None) -> None:
        """Sets what later passes compute for each batch. The stored rows do not change.

        Args:
            features: Each replaces the slot of its name, or is added. None removes them all.

        Raises:
            ConfigError: An expression does not fit the slots' names, types or shapes. Or the
                features have made batches from a slot of its name with other buckets or hashing.

        Examples:
            >>> ds.set_features(ff.Features(count=ff.col("tags").length()))
            >>> list(next(iter(ds)))
            ['label', 'tags', 'count']
        """
        if isinstance(features, Features):
            schema, grouping = self._stored_schema(), self._settings.grouping
            features._check(schema.in_groups(grouping.order_by) if grouping else schema)
        elif features is not None:
            raise ConfigError(f"set_features takes ff.Features or None, not {features!r:.200}")
        self._use(replace(self._settings, features=features))

    def build_vocabulary(
        self,
        slots: Wanted,
        fleet: object = None,
        *,
        min_count: int | Mapping[str, int] = 1,
        max_size: int | Mapping[str, int | None] | None = None,
        extend: Mapping[str, Vocabulary] | None = None,
    ) -> dict[str, Vocabulary]:
        """Counts the ids of some slots in one pass, and gives the frequent ones an index.

        Args:
            slots: Slots or expressions of ids or of strings, given as to `describe`. The padding
                that `pad` adds is not counted.
            fleet: Whose rows to count, in a collective call. The default is the dataset's own.
            min_count: Rarer ids are left out. A mapping gives it by name, and 1 for the others.
            max_size: The greatest `len` of a vocabulary, whose rarest ids are then left out. A
                mapping gives it by name, and no bound for the others.
            extend: Earlier vocabularies of these slots. Their ids all keep their indices and add
                to their counts, even beyond `max_size`, and new ids follow them.

        Returns:
            A vocabulary for each name. They are the same on every trainer.

        Raises:
            ConfigError: An argument is wrong, or the files are not loaded.
            FleetError: A trainer failed, or passed other arguments.

        Examples:
            >>> ds.build_vocabulary(["tags"], min_count=2)["tags"].ids
            array([7, 8, 9])
            >>> ds.build_vocabulary({"odd": ff.col("tags") % 2}, max_size={"odd": 2})["odd"].ids
            array([1])
        """
        peers = self._peers_for(fleet, "build_vocabulary")
        with collective_call(peers, "build_vocabulary") as exchange, self._scan(peers) as scan:
            return build_vocabularies(exchange, scan, slots, min_count, max_size, extend)

    def describe(self, slots: Wanted | None = None, fleet: object = None) -> dict[str, Statistics]:
        """Finds each column's count, mean, deviation, bounds and quantiles.

        It reads the rows once, and again if values crowd together or the columns are very many.
        Here and in `build_vocabulary`, `ff.negatives` draws with the seed 0 and the epoch 0.

        Args:
            slots: A name or an expression, a list of them, a mapping from new names to them, or
                `Features`. A name means the stored slot, or else the feature. The default is all
                stored slots of numbers.
            fleet: Whose rows to cover, in a collective call. The default is the dataset's own.

        Returns:
            The statistics for each name, which are the same on every trainer. An expression
            without a name has that of the first slot that it reads.

        Raises:
            ConfigError: A name or an expression does not fit the slots, or the files
                are not loaded.
            DataError: A stream gave other rows when it was read again, or memory is short.
            FleetError: A trainer failed, or passed other slots.

        Examples:
            >>> float(ds.describe()["label"].mean)
            0.4
            >>> int(ds.describe({"count": ff.col("tags").length()})["count"].max)
            2
        """
        peers = self._peers_for(fleet, "describe")
        with collective_call(peers, "describe") as exchange, self._scan(peers) as scan:
            return describe_slots(exchange, scan, slots)

    def profile(self, against: "Dataset | Profile | None" = None, fleet: object = None) -> Profile:
        """Counts in one pass what is missing, unknown and frequent in each slot and feature.

        Args:
            against: Another dataset, or an earlier profile. What has moved most then comes first.
            fleet: Whose rows to cover, in a collective call. The default is each dataset's own.

        Returns:
            The figures by name, which are the same on every trainer.

        Raises:
            ConfigError: `against` is something else, or the files are not loaded.
            DataError: The counts do not fit in memory, or with `spill_dir` on disk.
            FleetError: A trainer failed, or passed something else as `against`.

        Examples:
            >>> ds.profile()["tags"].distinct
            3
            >>> ds.profile(against=ds)["tags"].drift
            0.0
        """
        peers = self._peers_for(fleet, "profile")
        with collective_call(peers, "profile") as exchange, self._scan(peers) as scan:
            if isinstance(against, Dataset):
                fleet = next((f for f in (fleet, against._fleet) if f is not None), self._fleet)
            elif not (against is None or isinstance(against, Profile)):
                raise ConfigError(f"against must be a dataset or a profile, not {against!r:.200}")
            kind = "a dataset" if isinstance(against, Dataset) else "nothing"
            entries = measure(
                exchange, scan, against._summary if isinstance(against, Profile) else kind
            )
        own = Profile._of(entries, self._listing.paths)
        other = against.profile(fleet=fleet) if isinstance(against, Dataset) else against
        return own if other is None else own._beside(other)

    def to_arrow(self) -> Any:
        """Returns all of this trainer's rows as one `pyarrow.Table`, with their features.

        The columns are those of `Batch.to_arrow`. No row is dropped or padded, and the place of
        any pass stays as it is. A dataset in memory gives its rows in their present order, and a
        `QueueDataset` in that of its files.

        Raises:
            ConfigError: pyarrow is missing, or the files are not loaded.
            DataError: The table does not fit in the system's memory. `memory_limit` does not count.

        Examples:
            >>> ds.to_arrow()["label"].to_pylist()
            [1, 0, 1, 0, 0]
        """
        pyarrow()
        with dropping_locals_on_error(), self._rows_in_order() as (schema, stores, count):
            features, budget = self._settings.features, self._budget()
            return whole_table(schema, stores, count, features, budget, self._draws)

    def get_filelist(self) -> list[str]:
        """Returns the entries passed to `set_filelist`, with globs and directories unexpanded.

        Examples:
            >>> ds.get_filelist()
            ['clicks.txt']
        """
        return list(self._listing.paths)

    @abstractmethod
    def __iter__(self) -> Iterator[Batch]: ...

    @abstractmethod
    def _epochs(self, fleet: Membership) -> Epochs:
        """For a loader."""

    def _membership(self, fleet: object, operation: str) -> Membership:
        return Membership(self._fleet if fleet is None else fleet, operation)

    def _peers_for(self, fleet: object, operation: str) -> Peers:
        return required_peers(self._fleet if fleet is None else fleet, operation)

    def _list(self, listing: Listing, fleet: object) -> None:
        self._listing, self._fleet = listing, fleet
        self._workers.note_change()
        self._tell_features()

    def _use(self, settings: Settings) -> None:
        self._settings = settings
        self._workers.note_change()
        self._tell_features()

    def _tell_features(self) -> None:
        """What workers made batches from is out of their sight, so then they keep all they hear."""
        if features := self._settings.features:
            grouping = self._settings.grouping
            order_by = grouping.order_by if grouping else None
            features._plan(self._token, self._next_slots(), order_by, self._workers.is_open)

    def _next_slots(self) -> list[Variable]:
        """Those that the next batches would be made from."""
        settings, table = self._settings, self._listing.table
        if not (self._listing or settings.is_set("data_format")):
            table = {}  # Nothing tells of a format.
        slots = with_readings(settings, table).use_var
        return [each.in_batches_of(settings.batch_size) for each in slots]

    def _budget(self) -> Budget:
        return Budget.of(self._settings, 0, process_peers().trainers_on_host)

    def _draws(self) -> _native.Draws:
        """For negatives outside of a pass."""
        return _native.Draws(0, 0, None)

    def _stored_schema(self) -> Schema:
        return self._settings.schema()

    @contextmanager
    def _rows_in_order(self) -> Iterator[tuple[Schema, Iterator[_native.Store], int]]:
        """With their number, or 0 if only reading them tells it."""
        with self._scan(ALONE) as scan, scan.read("") as stores:
            yield scan.schema, stores, 0

    @contextmanager
    def _scan(self, peers: Peers) -> Iterator[Scan]:
        """Reads the files."""
        inputs, budget = self._listing.resolve(self._settings), self._budget()
        stream = Stream(inputs, self._settings, budget.free_memory())

        def terms() -> tuple[Terms, Terms]:
            reading, hints = stream_terms(stream, peers)
            return combined(field_terms(stream.schema), reading), hints

        unread = iter([stream])

        @contextmanager
        def read(cure: str) -> Iterator[Iterator[_native.Store]]:
            with ExitStack() as stack:
                if not (each := next(unread, None)):
                    stack.enter_context(each := stream.again(cure))
                yield cut(each.stores(), stream.schema)

        with stream:
            yield Scan(stream.schema, self._settings, budget, terms, read)
