"""The reader of TFRecord files of tf.train.Example and SequenceExample."""

import io
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from fleetfeed import _native
from fleetfeed.dataset.formats import lines
from fleetfeed.dataset.formats.lines import BadText
from fleetfeed.dataset.formats.names import WantedColumns
from fleetfeed.dataset.formats.reader import CELL_SETTINGS, Chunk, Chunks, Reader
from fleetfeed.dataset.io import decoding
from fleetfeed.dataset.io.pieces import MAX_LINE_BYTES, Piece, open_file, read_head
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError

_HEADER = struct.Struct("<Q4x")
_FOOTER_BYTES = 4
_SCAN_BYTES = 16 << 10
_ALL = 2**63


class TfRecordReader(Reader):
    """A piece has the records that begin in it. A header's checksum shows where one begins."""

    settings_used = CELL_SETTINGS
    parser: _native.TfRecordParser

    @classmethod
    def can_split(cls, piece: Piece, settings: Settings) -> bool:
        return piece.file.seekable and is_tfrecord(read_head(piece.file, _HEADER.size))

    @classmethod
    def lines_before(cls, piece: Piece) -> int:
        if piece.start == 0:
            return 0
        with open_file(piece, threading.Event()) as source:
            count = offset = 0
            while offset < piece.start and is_tfrecord(header := _read_at(source, offset, 12)):
                count, offset = count + 1, offset + _record_size(header)
            return count

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        self.parser.absent_cells = self._wanted.partition_cells(piece.file)
        with open_records(piece, stop) as (stream, size):
            unparsed, done = bytearray(), 0
            while more := stream.read(min(lines.CHUNK_BYTES, size - done)):
                unparsed += more
                done += len(more)
                if len(unparsed) == done >= _HEADER.size and not is_tfrecord(unparsed):
                    problem = "this is not a TFRecord file, plain or in gzip or zstd (not ZLIB)"
                    head = bytes(unparsed[:1000]) + (stream.read(1000) or b"")
                    raise BadText(problem, text=head.partition(b"\n")[0])
                records, used = self.parser.parse(unparsed)
                del unparsed[:used]
                yield Chunk(records, min(done, piece.size or 0))
                if is_tfrecord(unparsed) and _record_size(unparsed) > MAX_LINE_BYTES:
                    raise BadText(f"the record is over the limit of {MAX_LINE_BYTES >> 20} MiB")
            if unparsed:
                raise BadText("the record is cut short, or the next one's header is damaged")

    def unseen_names(self) -> set[str]:
        return self._wanted.unseen(self.parser.seen)

    def _new_parser(self) -> _native.Parser:
        if self._settings.pipes:
            raise ConfigError("a pipe_command prints text, so it cannot go with this format")
        self._wanted = wanted = WantedColumns(self._schema.fields, self._settings)
        return _native.TfRecordParser(self._writer, wanted.targets, wanted.rules, wanted.names)


def is_tfrecord(head: bytes | bytearray) -> bool:
    return _native.find_record(bytes(head[: _HEADER.size])) == 0


def first_examples(head: bytes) -> Iterator[bytes]:
    """Those that are whole in a file's first bytes."""
    while is_tfrecord(head) and (size := _record_size(head)) <= len(head):
        yield head[_HEADER.size : size - _FOOTER_BYTES]
        head = head[size:]


@contextmanager
def open_records(piece: Piece, stop: threading.Event) -> Iterator[tuple[io.RawIOBase, int]]:
    """A stream at the piece's first record, and the most bytes that are the piece's."""
    with open_file(piece, stop) as source:
        if piece.is_whole:
            head = b""
            while len(head) < _HEADER.size and (more := source.read(_HEADER.size - len(head))):
                head += more
            # A record's size can look like the mark of gzip.
            stream = decoding.Prefixed(head, source)
            yield stream if is_tfrecord(head) else decoding.decompressed(stream, piece.path), _ALL
        else:
            end = None if piece.end is None else _next_record(source, piece.end)
            start = source.seek(_next_record(source, piece.start))
            yield source, _ALL if end is None else end - start


def _next_record(source: io.RawIOBase, offset: int) -> int:
    """Should this be inside a record that holds records, the piece before it fails."""
    while len(data := _read_at(source, offset, _SCAN_BYTES)) >= _HEADER.size:
        if (found := _native.find_record(data)) >= 0:
            return offset + found
        offset += len(data) - _HEADER.size + 1
    return offset + len(data)


def _read_at(source: io.RawIOBase, offset: int, size: int) -> bytes:
    source.seek(offset)
    data = b""
    while len(data) < size and (more := source.read(size - len(data))):
        data += more
    return data


def _record_size(header: bytes | bytearray) -> int:
    return int(_HEADER.size + _HEADER.unpack_from(header)[0] + _FOOTER_BYTES)
