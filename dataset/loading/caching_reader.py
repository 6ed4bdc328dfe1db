"""A reader that serves pieces from the cache, and adds those that it has to parse."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from fleetfeed import _native
from fleetfeed.dataset.formats.findings import Findings
from fleetfeed.dataset.formats.reader import Chunk, Chunks, Reader
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.dataset.loading import cache_folder
from fleetfeed.dataset.loading.cache import Cache
from fleetfeed.dataset.loading.cache_draft import Draft
from fleetfeed.dataset.loading.cache_entry import Block, Damaged, EntryReader, Label
from fleetfeed.errors import DataError


class _Journal(Findings):
    """Passes one reader's findings on, and keeps them so that a cached load can repeat them."""

    def __init__(self, shared: Findings) -> None:
        self._shared = shared
        self.calls: dict[tuple[Any, ...], None] = {}

    def note_cut_time(self, slot: str) -> None:
        self.calls["note_cut_time", slot] = None
        self._shared.note_cut_time(slot)

    def note_reading(self, slot: str, field: str, value: bool) -> None:
        self.calls["note_reading", slot, field, value] = None
        self._shared.note_reading(slot, field, value)

    def note_id_base(self, base: int, path: str) -> None:
        self.calls["note_id_base", base, path] = None
        self._shared.note_id_base(base, path)


class CachingReader:
    """The pipeline uses it as it would a `Reader`."""

    def __init__(
        self,
        cache: Cache,
        make_reader: Callable[[Findings], Reader],
        writer: _native.RowWriter,
        findings: Findings,
    ) -> None:
        self._cache, self._writer, self._findings = cache, writer, findings
        self._journal = _Journal(findings)
        self._make_reader = partial(make_reader, self._journal)
        self._reader, self._last_file = self._make_reader(), ""
        self._skipped: list[_native.BadLine] = []
        self._unseen_earlier: list[set[str]] = []

    def chunks(self, piece: Piece, stop: threading.Event) -> Chunks:
        if (entry := self._cache.entry_of(piece)) is None:
            yield from self._parse(piece, stop)
            return
        path, label = entry
        first_number, lines, skipped = self._writer.next_number, 0, 0
        try:
            for block in self._cached_blocks(path, label):
                self._skipped = block.skipped
                yield Chunk(block.lines, block.piece_bytes)
                lines, skipped = lines + block.lines, skipped + len(block.skipped)
                if block.unseen is not None:
                    self._unseen_earlier.append(set(block.unseen))
                    return
        except Damaged as error:
            message = f"the cache's entry for {piece.path} is not used, as {error}: parsing again"
            self._findings.warn_once("damaged entry", message)
            with suppress(OSError):
                path.unlink()
        if (rows := self._writer.next_number - first_number) or lines:
            # A stream may have handed out the rows before the damage, so those stand.
            if not _is_as_listed(piece):
                raise DataError("the file changed while it was being read", path=piece.path)
            self._writer.rows_to_skip = rows
            yield Chunk(-lines, 0)  # The parser counts lines from the start again.
            yield from self._parse(piece, stop, skipped)
        else:
            yield from self._parse_into(Draft(path, label, self._cache), piece, stop)

    def take_skipped(self) -> list[_native.BadLine]:
        taken, self._skipped = self._skipped, []
        return taken

    def unseen_names(self) -> set[str]:
        return self._reader.unseen_names().intersection(*self._unseen_earlier)

    def _cached_blocks(self, path: Path, label: Label) -> Iterator[Block]:
        """Yields nothing if there is no entry, or the input file has changed since."""
        try:
            file = path.open("rb")
        except OSError:
            return
        with file:
            entry = EntryReader(file)
            if entry.label.build != label.build:
                raise Damaged("another build of fleetfeed wrote it")
            if entry.label.name != label.name:
                raise Damaged("it belongs under another name")
            if entry.label.stamp == label.stamp:
                cache_folder.note_use(path)
                if schema := self._cache.schema_to_check:
                    entry.check(_native.RowWriter(schema.native, False))
                for block in entry.blocks(self._writer):
                    for method, *arguments in block.findings:
                        getattr(self._journal, method)(*arguments)
                    yield block

    def _parse(self, piece: Piece, stop: threading.Event, known_bad_lines: int = 0) -> Chunks:
        if self._last_file not in ("", piece.file.key):
            # What a reader remembers of one file must not get into another's entry.
            self._unseen_earlier.append(self._reader.unseen_names())
            self._reader = self._make_reader()
        self._last_file = piece.file.key
        with closing(self._reader.chunks(piece, stop)) as chunks:
            try:
                for chunk in chunks:
                    skipped = self._reader.take_skipped()
                    self._skipped = skipped[known_bad_lines:]
                    known_bad_lines = max(0, known_bad_lines - len(skipped))
                    yield chunk
            finally:
                self._writer.rows_to_skip = 0

    def _parse_into(self, draft: Draft, piece: Piece, stop: threading.Event) -> Chunks:
        self._journal.calls.clear()
        with closing(draft), closing(self._parse(piece, stop)) as chunks:
            next_number = self._writer.next_number
            for chunk in chunks:
                rows = self._writer.last_rows(self._writer.next_number - next_number)
                draft.add(chunk, rows, self._skipped, self._take_findings())
                next_number = self._writer.next_number
                yield chunk
            if not stop.is_set() and _is_as_listed(piece):
                draft.publish(self._take_findings(), sorted(self._reader.unseen_names()))
        if draft.failure:
            self._findings.warn_once("no entry", f"{piece.path} is not cached: {draft.failure}")

    def _take_findings(self) -> list[Any]:
        calls, self._journal.calls = self._journal.calls, {}
        return list(calls)


def _is_as_listed(piece: Piece) -> bool:
    """A log may have grown. Reading a remote file fails by itself if that has changed."""
    return not piece.file.version or piece.file.version.is_at(piece.path)
