"""What all folders share whose log says which of their files count."""

import re
import threading
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from fleetfeed.dataset.io.decoding import decompressed
from fleetfeed.dataset.io.file import File, errors_named
from fleetfeed.dataset.io.hive import Partition, partition_of
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.errors import DataError

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?=/)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    kind: str  # For messages.
    partitions: Mapping[str, Partition]  # Of each live file, by its name in the storage.
    columns: frozenset[str] = frozenset()
    own_folders: frozenset[str] = frozenset()  # The keys of key=value folders that it explains.
    unspelled: frozenset[str] = frozenset()  # The columns whose cells in `partitions` are no words.

    def require_spelled(self, slots: Iterable[Variable], path: str) -> None:
        """A file's column of fractions or times would be refused for such a slot too."""
        unspelled = {name.casefold() for name in self.unspelled}
        for slot in slots:
            names = [name for name in slot.columns if name.casefold() in unspelled]
            if names and (slot.hashed or slot.dtype == "string"):
                raise DataError(
                    f"the column {names[0]!r} of this {self.kind} holds fractions or times, which "
                    'have no one spelling, so it needs a slot of the type "float32" or "time"',
                    path=path,
                    slot=slot.name,
                )

    def names_starting(self, stem: str) -> list[str]:
        """Of live files. It is asked once for each of a list's entries, and for each link."""
        first = bisect_left(self._names, stem)
        end = bisect_left(self._names, True, first, key=lambda name: not name.startswith(stem))
        return self._names[first:end]

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self.partitions)

    def described(self, file: File, name: str) -> File:
        outer = {k: v for k, v in partition_of(file.path).items() if k not in self.own_folders}
        return replace(file, partition=outer | self.partitions[name], absent=self.columns)


def contents_of(file: File) -> bytes:
    """Of a file of a log."""
    with errors_named(file.path), file.open(threading.Event()) as source:
        return decompressed(source, file.path).readall()


def is_absolute(uri: str) -> bool:
    return uri.startswith("/") or bool(_SCHEME.match(uri))


def within(uri: str, folders: Iterable[str]) -> str | None:
    """Its path below one of the folders. Writers name one store s3, s3a or s3n."""
    path = _bare(uri)
    tops = (f"{_bare(folder)}/" for folder in folders)
    return next((path.removeprefix(top) for top in tops if path.startswith(top)), None)


def refusal(kind: str, feature: str, path: str) -> DataError:
    return DataError(
        f"this {kind} table uses {feature}, so its files cannot be read as they are; "
        "write its rows to a new table or to plain Parquet",
        path=path,
    )


def _bare(uri: str) -> str:
    scheme = _SCHEME.match(uri)
    return uri[scheme.end() if scheme else 0 :].strip("/")
