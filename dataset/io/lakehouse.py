"""Delta, Iceberg and Hudi tables. Their folders also hold files whose rows were deleted."""

import re
from collections.abc import Iterable
from contextlib import suppress

from fleetfeed.dataset.io import delta
from fleetfeed.dataset.io.file import Storage
from fleetfeed.dataset.io.hidden import folders_showing, is_hidden
from fleetfeed.errors import DataError

_HUDI = ".hoodie"
_ICEBERG_METADATA = re.compile(r"/metadata/(v\d+|\d+-[-0-9a-f]{36})(\.gz)?\.metadata\.json(\.gz)?$")


class Tables:
    """The tables of one storage. Each folder is looked at once, and each log is read once."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._seen: set[str] = set()
        self._deltas: dict[str, delta.DeltaTable] = {}

    def around(self, folders: Iterable[str]) -> dict[str, delta.DeltaTable]:
        """The Delta table, if any, that each folder lies in. Other tables are refused."""
        chains = {folder: [folder, *folders_showing(folder)] for folder in folders}
        self._look_into({each for chain in chains.values() for each in chain} - self._seen)
        return {
            folder: self._deltas[root]
            for folder, chain in chains.items()
            if (root := next((each for each in chain if each in self._deltas), None))
        }

    def _look_into(self, folders: set[str]) -> None:
        self._seen |= folders
        marks = {f"{folder}/{mark}" for folder in folders for mark in (delta.LOG, _HUDI)}
        for folder in folders:
            parent, _, name = folder.rpartition("/")
            if parent and name in ("data", "metadata"):
                marks.add(f"{parent}/metadata")
        found = self._storage.existing(sorted(marks))
        for mark in sorted(found):
            root, _, name = mark.rpartition("/")
            if name == delta.LOG:
                self._deltas[root] = delta.read_delta(root, self._storage)
            elif f"{root}/{delta.LOG}" in found:
                continue  # Delta's UniForm and XTable describe one table in several formats.
            elif name == _HUDI:
                raise self._refusal("a Hudi", root)
            elif self._is_icebergs(mark):
                raise self._refusal("an Iceberg", root)

    def _is_icebergs(self, folder: str) -> bool:
        with suppress(DataError):  # It may be somebody else's, and merely lie beside the data.
            return any(map(_ICEBERG_METADATA.search, self._storage.walk([folder], is_hidden)))
        return False

    def _refusal(self, kind: str, root: str) -> DataError:
        return DataError(
            f"this is {kind} table, whose folder also holds deleted and replaced rows; export it "
            "to plain Parquet, or pass set_data the table that its own library reads",
            path=self._storage.path_of(root),
        )
