"""A file of the cache: the rows of one piece, and all else that reading it told the user.

It is a series of notes, each a line with a checksum and JSON. The first says what the file holds.
Each later one is followed by packed rows, and the last says that it is the last. Every checksum
seeds the next, so a part that is lost or moved shows too.
"""

import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from fleetfeed import _native

_CHECKSUM_DIGITS = 16
_MAX_NOTE_BYTES = 1 << 28


class Damaged(Exception):
    pass


class Label(NamedTuple):
    build: str  # The code that parsed the rows.
    name: str  # Of this file.
    stamp: str  # Of the input file.
    path: str  # For people, and so without secrets.


class Block(NamedTuple):
    """What goes with some rows."""

    lines: int
    piece_bytes: int
    skipped: list[_native.BadLine]
    findings: list[Any]
    unseen: list[str] | None  # The names that no record had. None in every block but the last.


class EntryWriter:
    def __init__(self, file: BinaryIO, label: Label) -> None:
        self._file, self._checksum = file, 0
        self._write_note(label)

    def write(self, block: Block, rows: memoryview) -> None:
        skipped = [[*bad.args[:3], *(text.hex() for text in bad.args[3:])] for bad in block.skipped]
        facts = block.lines, block.piece_bytes, skipped, block.findings, block.unseen
        self._write_note([len(rows), _native.xxh64(rows, 0), facts])
        self._file.write(rows)

    def _write_note(self, note: object) -> None:
        text = json.dumps(note).encode() + b"\n"
        self._checksum = _native.xxh64(text, self._checksum)
        self._file.write(b"%0*x%s" % (_CHECKSUM_DIGITS, self._checksum, text))


class EntryReader:
    """Raises `Damaged`, also for a file that cannot be read."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._checksum = file, 0
        self.label = Label(*self._read_note()[: len(Label._fields)])

    def blocks(self, writer: _native.RowWriter) -> Iterator[Block]:
        """Gives each block's rows to the writer, once they are checked, before it yields."""
        while True:
            size, checksum, (lines, piece_bytes, skipped, findings, unseen) = self._read_note()
            try:
                if size:
                    writer.read_rows(self._file.fileno(), self._file.tell(), size, checksum)
                    self._file.seek(size, os.SEEK_CUR)
            except (_native.InvalidRows, OSError) as error:
                raise Damaged(str(error)) from None
            bad = [_native.BadLine(*args[:3], *map(bytes.fromhex, args[3:])) for args in skipped]
            yield Block(lines, piece_bytes, bad, findings, unseen)
            if unseen is not None:
                return

    def check(self, scratch: _native.RowWriter) -> None:
        """Verifies every block without keeping its rows, and goes back to the first."""
        start, checksum = self._file.tell(), self._checksum
        for _ in self.blocks(scratch):
            scratch.take()
        self._file.seek(start)
        self._checksum = checksum

    def _read_note(self) -> Any:
        try:
            line = self._file.readline(_MAX_NOTE_BYTES)
        except OSError as error:
            raise Damaged(str(error)) from None
        self._checksum = _native.xxh64(text := line[_CHECKSUM_DIGITS:], self._checksum)
        if line[:_CHECKSUM_DIGITS] != b"%0*x" % (_CHECKSUM_DIGITS, self._checksum):
            raise Damaged("it fails its checksum" if line else "the file is cut short")
        return json.loads(text)
