"""Paths, globs, directories and URLs, resolved to a list of files."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fleetfeed.dataset.io import hadoop
from fleetfeed.dataset.io.disk import DiskStorage
from fleetfeed.dataset.io.file import File, Storage, errors_named, folders_above
from fleetfeed.dataset.io.globs import covers, stem_of
from fleetfeed.dataset.io.hidden import folders_showing, is_hidden, is_unfinished
from fleetfeed.dataset.io.hive import partition_of
from fleetfeed.dataset.io.iceberg import METADATA_FILE, metadata_in
from fleetfeed.dataset.io.lakehouse import Place, Tables
from fleetfeed.dataset.io.redaction import is_url, is_web, redacted
from fleetfeed.dataset.io.repeats import Listed, without_repeats
from fleetfeed.dataset.io.retries import Access
from fleetfeed.dataset.io.table import Table
from fleetfeed.dataset.io.urls import UrlStorage, server_of
from fleetfeed.dataset.io.web import find_on_web
from fleetfeed.dataset.schema.variables import Variable
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import DataError

__all__ = ["File", "errors_named", "find_files"]
_log = logging.getLogger("fleetfeed")


def find_files(paths: Iterable[str], settings: Settings) -> list[File]:
    """In the order given, with the files of each glob or directory sorted by their paths' bytes."""
    paths = list(paths)
    finders = _finders_for(paths, settings)
    listed: list[Listed] = []
    for path in paths:
        if path in finders:
            with errors_named(redacted(path)):
                found = finders[path].find(path)
        elif is_web(path):
            found = [_with_partition(find_on_web(Access(path, settings.storage_options)))]
        else:
            found = [_with_partition(hadoop.download(path, settings))]
        if not found:
            problem = "no file is there, but for hidden, unfinished, uncommitted or removed ones"
            raise DataError(problem, path=redacted(path))
        found.sort(key=lambda file: os.fsencode(file.key))
        listed += [Listed(path, file) for file in found]
    return without_repeats(listed)


class _Finder:
    def __init__(self, storage: Storage, slots: Sequence[Variable], version: str = "") -> None:
        self._storage, self._slots = storage, slots
        self._tables = Tables(storage, slots, version)

    def find(self, path: str) -> list[File]:
        matches = self._storage.match(path)
        for name, file in matches.items():
            if file and file.path == redacted(path):
                return self._named(path, name, file)
        found = self._with_contents(matches)
        places = self._tables.places(found)
        if self._lacking(path, matches, found, places):
            matches = self._storage.match(path)  # A commit may have come between.
            found = self._with_contents(matches)
            places = self._tables.places(found)
            if lacking := self._lacking(path, matches, found, places):
                kind = lacking[min(lacking)].kind
                problem = f"the log of its {kind} lists this file, but it is not there"
                raise DataError(problem, path=self._storage.path_of(min(lacking)))
        files = {name: file for name, file in found.items() if file}
        left_out = self._tables.uncommitted(files.keys() - places.keys())
        kept = []
        for name, file in files.items():
            if place := places.get(name):
                if (own := place.in_table(name)) in place.table.partitions:
                    kept.append(place.table.described(file, own))
            elif is_unfinished(name) and not (name in matches and is_unfinished(path)):
                _log.info("left out %s, whose name says that it is unfinished", file.path)
            elif name not in left_out:
                kept.append(_with_partition(file))
        if places and not kept:
            kind = places[min(places)].table.kind
            problem = f"the log of its {kind} lists no file here; to read others, name each of them"
            raise DataError(problem, path=redacted(path))
        return kept

    def _named(self, path: str, name: str, file: File) -> list[File]:
        """A file is read whatever it is, so a user can pick a table's old version."""
        version = METADATA_FILE.search(f"/{path}")
        if version and metadata_in(METADATA_FILE.sub("", name), self._storage):
            return _Finder(self._storage, self._slots, name).find(path[: version.start()] or ".")
        return [_with_partition(file)]

    def _with_contents(self, matches: Mapping[str, File | None]) -> dict[str, File | None]:
        # With **, a folder and all that is in it match. Only the outermost is walked.
        outermost = [
            name
            for name, file in matches.items()
            if not file and not any(each in matches for each in folders_showing(name))
        ]
        return {**matches, **(self._storage.walk(outermost, is_hidden) if outermost else {})}

    def _lacking(
        self,
        path: str,
        matches: Mapping[str, File | None],
        found: Mapping[str, File | None],
        places: Mapping[str, Place],
    ) -> dict[str, Table]:
        """The live files that the path should have found, but did not."""
        whole = self._storage.name_of(path)
        stem = os.path.commonprefix([stem_of(whole), *matches])  # noqa: RUF071 - it may end in a name
        pattern = whole.split("/")
        if path.endswith("/"):
            pattern.append("*")
        return {
            name: place.table
            for place in set(places.values())
            for name in place.live_files(stem)
            if name not in found
            and (covers(pattern, name.split("/")) or matches.keys() & folders_above(name))
        }


def _finders_for(paths: list[str], settings: Settings) -> dict[str, _Finder]:
    """Paths in one storage share a finder. Those that cannot be listed have none."""
    on_disk, by_server, by_cluster = [], defaultdict(list), defaultdict(list)
    for path in paths:
        if cluster := hadoop.server_to_list(path, settings):
            by_cluster[cluster].append(path)
        elif hadoop.is_downloaded(path) or is_web(path):
            continue
        elif is_url(path):
            by_server[server_of(path)].append(path)
        else:
            on_disk.append(path)
    slots = [field.slot for field in settings.schema().fields if field.slot.used]
    finders = dict.fromkeys(on_disk, _Finder(DiskStorage(), slots))
    for own in by_server.values():
        storage = UrlStorage(own[0], settings.storage_options)
        finders |= dict.fromkeys(own, _Finder(storage, slots))
    for cluster, own in by_cluster.items():
        finders |= dict.fromkeys(own, _Finder(hadoop.HadoopStorage(cluster, own, settings), slots))
    return finders


def _with_partition(file: File) -> File:
    partition = partition_of(file.path)
    return replace(file, partition=partition) if partition else file
