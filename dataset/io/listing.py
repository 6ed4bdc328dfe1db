"""Paths, globs, directories and URLs, resolved to a list of files."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from fleetfeed.dataset.io import hadoop
from fleetfeed.dataset.io.delta import DeltaTable
from fleetfeed.dataset.io.disk import DiskStorage
from fleetfeed.dataset.io.file import File, Storage, errors_named
from fleetfeed.dataset.io.hidden import folders_showing, is_hidden, is_unfinished
from fleetfeed.dataset.io.hive import partition_of
from fleetfeed.dataset.io.lakehouse import Tables
from fleetfeed.dataset.io.redaction import is_url, is_web, redacted
from fleetfeed.dataset.io.repeats import Listed, without_repeats
from fleetfeed.dataset.io.retries import Access
from fleetfeed.dataset.io.urls import UrlStorage, server_of
from fleetfeed.dataset.io.web import find_on_web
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
            problem = "no file is there, but for hidden, unfinished or removed ones"
            raise DataError(problem, path=redacted(path))
        found.sort(key=lambda file: os.fsencode(file.key))
        listed += [Listed(path, file) for file in found]
    return without_repeats(listed)


class _Finder:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._tables = storage, Tables(storage)

    def find(self, path: str) -> list[File]:
        matches = self._storage.match(path)
        # A file that is named is read whatever it is, so a user can pick a table's old version.
        if named := [file for file in matches.values() if file and file.path == redacted(path)]:
            return [_with_partition(named[0])]
        files = self._files_of(matches)
        folders = {name for name, file in matches.items() if not file}
        tables = self._tables.around(folders | set(map(_folder_of, files)))
        if _lacking(files, folders, tables):
            files = self._files_of(self._storage.match(path))  # A commit may have come between.
            if lacking := _lacking(files, folders, tables):
                problem = "the log of its Delta table lists this file, but it is not there"
                raise DataError(problem, path=self._storage.path_of(lacking))
            tables = self._tables.around(map(_folder_of, files))
        found, unfinished = [], []
        for name, file in files.items():
            if table := tables.get(_folder_of(name)):
                if name in table.partitions:
                    found.append(
                        replace(file, partition=table.partitions[name], absent=table.columns)
                    )
            elif is_unfinished(name) and not (name in matches and is_unfinished(path)):
                unfinished.append(file.path)
            else:
                found.append(_with_partition(file))
        if unfinished:
            message = "left out %d files whose names say that they are unfinished, such as %s"
            _log.warning(message, len(unfinished), min(unfinished))
        return found

    def _files_of(self, matches: Mapping[str, File | None]) -> dict[str, File]:
        # With **, a folder and all that is in it match. Only the outermost is walked.
        outermost = [
            name
            for name, file in matches.items()
            if not file and not any(each in matches for each in folders_showing(name))
        ]
        files = {name: file for name, file in matches.items() if file}
        return files | dict(self._storage.walk(outermost, is_hidden) if outermost else {})


def _lacking(
    files: Mapping[str, File], folders: set[str], tables: Mapping[str, DeltaTable]
) -> str | None:
    """A live file of the tables that belongs under one of the folders, but was not found."""
    for table in dict.fromkeys(tables.values()):
        for folder in table.files_under.keys() & folders:
            if lacking := [name for name in table.files_under[folder] if name not in files]:
                return min(lacking)
    return None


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
    finders = dict.fromkeys(on_disk, _Finder(DiskStorage()))
    for own in by_server.values():
        finders |= dict.fromkeys(own, _Finder(UrlStorage(own[0], settings.storage_options)))
    for cluster, own in by_cluster.items():
        finders |= dict.fromkeys(own, _Finder(hadoop.HadoopStorage(cluster, own, settings)))
    return finders


def _with_partition(file: File) -> File:
    partition = partition_of(file.path)
    return replace(file, partition=partition) if partition else file


def _folder_of(name: str) -> str:
    return name.rpartition("/")[0]
