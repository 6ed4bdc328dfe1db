"""Folders with rules of their own, which also hold deleted rows and uncommitted ones."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from fleetfeed.dataset.io import databricks, delta, iceberg, spark_log
from fleetfeed.dataset.io.file import File, Storage
from fleetfeed.dataset.io.hidden import folders_showing
from fleetfeed.dataset.io.table import Table
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import DataError

_HUDI, _HUDI_PARTITION = ".hoodie", ".hoodie_partition_metadata"
_MARKS = delta.LOG, iceberg.FOLDER, spark_log.LOG, _HUDI
# Hive pads its numbers to seven digits. One of eight might be a date in a user's own layout, so
# such a folder counts only with another sign of Hive's.
_HIVE_TRANSACTIONS = re.compile(
    r"/(base|(delete_)?delta_\d{7,})_(\d{7}/|-\d{19}[/_]|\d{7,}(_v\d{7}|/bucket_\d{5}))"
    r"|/(delete_)?delta_\d{7,}_\d{7,}_\d{4}[/_]"
)


class Place(NamedTuple):
    """Where a listing has met a table: names that begin with `link` begin with `target` in it."""

    table: Table
    link: str = ""
    target: str = ""

    def in_table(self, name: str) -> str:
        return self.target + name.removeprefix(self.link)

    def live_files(self, stem: str) -> Iterator[str]:
        """Those that can be reached this way and begin with `stem`, as the listing names them."""
        start = self.in_table(stem) if stem.startswith(self.link) else self.target
        for name in self.table.names_starting(start):
            if not self.link or f"{name}/".startswith(f"{self.target}/"):
                yield self.link + name.removeprefix(self.target)


class Tables:
    """The tables of one storage. Each folder is looked at once, and each log is read once."""

    def __init__(self, storage: Storage, slots: Sequence[Variable], version: str = "") -> None:
        """`slots` are those that will be read. `version` is a metadata file of Iceberg's."""
        self._storage, self._slots, self._version = storage, slots, version
        self._seen: set[str] = set()
        self._tables: dict[str, Table] = {}
        self._tables_around: dict[str, Table | None] = {}

    def places(self, found: Mapping[str, File | None]) -> dict[str, Place]:
        """For each file or folder that is in a table, by its own name or else through a link."""
        ways = {}
        for name, file in found.items():
            for link, target in [("", ""), *self._storage.links_along(name)]:
                alias = target + name.removeprefix(link)
                ways[name, link, target] = alias.rpartition("/")[0] if file else alias
        self._look_around(set(ways.values()) - self._tables_around.keys())
        places: dict[str, Place] = {}
        for (name, link, target), folder in ways.items():
            if name not in places and (table := self._tables_around[folder]):
                places[name] = Place(table, link, target)
        return places

    def uncommitted(self, names: Iterable[str]) -> set[str]:
        """Of files outside the tables, by what lies right around them or a link's target."""
        real = {name: self._real_name_of(name) for name in names}
        aliases = sorted({*real, *real.values()})
        for name in aliases:
            if found := _HIVE_TRANSACTIONS.search(name):
                raise self._refusal("a transactional Hive", name[: found.start()], name)
        folders = sorted({name.rpartition("/")[0] for name in aliases})
        marks = self._storage.files_starting(folders, (*databricks.MARKERS, _HUDI_PARTITION))
        for name in marks:
            if _HUDI_PARTITION in name:
                raise self._refusal("a Hudi", name.rpartition("/")[0], name)
        dead = databricks.uncommitted(aliases, marks)
        return {name for name in real if name in dead or real[name] in dead}

    def _real_name_of(self, name: str) -> str:
        link, target = [("", ""), *self._storage.links_along(name)][-1]
        return target + name.removeprefix(link)

    def _look_around(self, folders: set[str]) -> None:
        chains = {folder: [folder, *folders_showing(folder)] for folder in folders}
        new = {each for chain in chains.values() for each in chain} - self._seen
        self._seen |= new
        found = self._storage.existing(sorted(f"{root}/{mark}" for root in new for mark in _MARKS))
        for root in sorted({mark.rpartition("/")[0] for mark in found}):
            if table := self._table_at(root, found):
                table.require_spelled(self._slots, self._storage.path_of(root))
                self._tables[root] = table
        for folder, chain in chains.items():
            self._tables_around[folder] = next(filter(None, map(self._tables.get, chain)), None)

    def _table_at(self, root: str, marks: set[str]) -> Table | None:
        """UniForm and XTable describe one table in several formats, and the first here counts."""
        storage, metadata = self._storage, f"{root}/{iceberg.FOLDER}"
        version = self._version if self._version.startswith(f"{metadata}/") else ""
        if f"{root}/{delta.LOG}" in marks and not version:
            return delta.read_delta(root, storage)
        if f"{root}/{_HUDI}" in marks and not version:
            raise self._refusal("a Hudi", root, f"{root}/{_HUDI}")
        if metadata in marks and (files := iceberg.metadata_in(root, storage)):
            wanted = {name for slot in self._slots for name in slot.columns}
            return iceberg.read_iceberg(root, storage, files, wanted, version)
        if f"{root}/{spark_log.LOG}" in marks:
            return spark_log.read_spark_log(root, storage)
        return None

    def _refusal(self, kind: str, root: str, sign: str) -> DataError:
        return DataError(
            f"this is {kind} table, whose folder also holds deleted, replaced or uncommitted rows; "
            "export it to plain Parquet, or pass set_data the table that its own library reads. "
            f"If {sign.removeprefix(f'{root}/')} only looks like a part of one, name each file",
            path=self._storage.path_of(root),
        )
