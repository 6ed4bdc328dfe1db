"""Noticing ranks that read the same file, whose rows would then all come twice."""

import os
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from fleetfeed import _native
from fleetfeed.common.messages import name_ranks, printable
from fleetfeed.dataset.io.redaction import is_url, redacted, unsigned
from fleetfeed.errors import FleetError
from fleetfeed.proto.terms_pb2 import FileRead, FilesRead, Terms

_SAMPLE_BYTES = 4096


def files_read_of(
    files: Iterable[tuple[str, int | None]],
    folder: str,
    is_piped: bool,
    rows_checksum: Callable[[], int],
) -> FilesRead:
    """Takes each file's path, and its rows or its size. A table in memory has no path."""
    files_read, is_known = FilesRead(), not is_piped
    for path, size in files:
        if size == 0:
            continue
        names, sample = {unsigned(path)}, None
        if not path:
            sample = str(rows_checksum()).encode()
        elif not is_url(path):
            names = {os.path.normpath(path), os.path.realpath(os.path.join(folder, path))}
            sample = _sample_of(os.path.join(folder, path))
        is_known &= sample is not None
        marks = [_native.xxh64(ascii([name, size, sample]).encode(), 0) for name in names]
        files_read.files.append(FileRead(path=os.fsencode(redacted(path)), marks=marks))
    if not is_known:
        files_read.rows_checksum = rows_checksum()
    return files_read


def require_disjoint(terms_by_rank: Sequence[Terms]) -> None:
    lists = [
        hash(frozenset(each.path for each in terms.files_read.files)) for terms in terms_by_rank
    ]

    def is_meant(rank: int, other: int, has_one_name: bool) -> bool:
        first, second = terms_by_rank[rank], terms_by_rank[other]
        if first.file_list and second.file_list and has_one_name:
            return True  # The list that get_file_shard divided names it twice.
        # Each rank's command picks its own rows from the same files, or each host has its own.
        has_other_rows = first.files_read.rows_checksum != second.files_read.rows_checksum
        return has_other_rows and lists[rank] == lists[other]

    first_readers: dict[int, tuple[int, FileRead]] = {}
    for rank, terms in enumerate(terms_by_rank):
        for file in terms.files_read.files:
            for mark in file.marks:
                other, earlier = first_readers.setdefault(mark, (rank, file))
                if other != rank and not is_meant(other, rank, earlier.path == file.path):
                    raise _repeated([other, rank], file)


def _repeated(ranks: list[int], file: FileRead) -> FleetError:
    problem = "hold the same rows, so each would come twice: give each trainer its own part of them"
    if file.path:
        problem = (
            f"read the same file {printable(os.fsdecode(file.path))}, so its rows would come "
            "twice: share the files out among this fleet, with ff.read or set_filelist(files, "
            "share_among=fleet), or pass this call fleet=ff.ALONE"
        )
    return FleetError(f"{name_ranks(ranks)} {problem}", ranks=ranks)


def _sample_of(path: str) -> bytes | None:
    """Both ends of a regular file, which tell it from another host's file of that name."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            with open(path, "rb") as file:
                last = os.pread(
                    file.fileno(), _SAMPLE_BYTES, max(0, status.st_size - _SAMPLE_BYTES)
                )
                return file.read(_SAMPLE_BYTES) + last
    return None
