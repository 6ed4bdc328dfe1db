"""An entry of the cache while its piece is being parsed."""

from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from fleetfeed import _native
from fleetfeed.dataset.formats.reader import Chunk
from fleetfeed.dataset.io.atomic import create_private
from fleetfeed.dataset.loading import cache_folder
from fleetfeed.dataset.loading.cache import Cache
from fleetfeed.dataset.loading.cache_entry import Block, EntryWriter, Label

_BLOCK_BYTES = 512 << 10  # Small enough to stay in the processor's cache while it is checked.


class Draft:
    """It never raises for want of a disk: the load goes on, and `failure` says what happened."""

    def __init__(self, path: Path, label: Label, cache: Cache) -> None:
        self.failure = ""
        self._path, self._label, self._cache = path, label, cache
        self._draft_path = cache_folder.draft_path(path)
        self._file: BinaryIO | None = None
        self._block, self._rows = Block(0, 0, [], [], None), bytearray()

    def add(
        self, chunk: Chunk, rows: bytes, skipped: list[_native.BadLine], findings: list[Any]
    ) -> None:
        if self.failure:
            return
        # A bad line is counted from the start of its chunk, which must then start a block too.
        if skipped or len(self._rows) >= _BLOCK_BYTES:
            self._write_block()
        block = self._block
        self._block = Block(
            block.lines + chunk.lines,
            chunk.piece_bytes,
            block.skipped + skipped,
            block.findings + findings,
            None,
        )
        self._rows += rows

    def publish(self, findings: list[Any], unseen: list[str]) -> None:
        self._block = self._block._replace(findings=self._block.findings + findings, unseen=unseen)
        self._write_block()
        if self._file and not self.failure:
            try:
                size = self._file.tell()
                self._file.close()
                self._draft_path.replace(self._path)
                self._cache.note_added(size)
            except FileNotFoundError:
                pass  # Another job has cleared the cache, or needed the room.
            except OSError as error:
                self._give_up(error)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._draft_path.unlink()
            with suppress(OSError):
                self._file.close()

    def _write_block(self) -> None:
        if self.failure:
            return
        try:
            if self._file is None:
                self._file = create_private(self._draft_path)
                self._entry = EntryWriter(self._file, self._label)
            self._entry.write(self._block, memoryview(self._rows))
            if (limit := self._cache.limit) is not None and self._file.tell() > limit:
                self._give_up(f"its rows alone are over cache_limit={limit}")
        except OSError as error:
            self._give_up(error)
        self._block, self._rows = Block(0, self._block.piece_bytes, [], [], None), bytearray()

    def _give_up(self, cause: object) -> None:
        self.failure = str(cause)
        self.close()
