"""The reader of FileInstantDataset's binary records."""

import mmap
import threading

from fleetfeed import _native
from fleetfeed.dataset.formats.lines import CHUNK_BYTES
from fleetfeed.dataset.formats.reader import Chunk, Chunks, Reader
from fleetfeed.dataset.io.file import errors_named
from fleetfeed.dataset.io.local import LocalFile
from fleetfeed.dataset.io.pieces import Piece
from fleetfeed.errors import ConfigError, DataError


class InstantReader(Reader):
    has_names = False
    parser: _native.InstantParser

    def _new_parser(self) -> _native.Parser:
        schema, settings = self._schema, self._settings
        if schema.texts:
            raise ConfigError(f"binary records have no {next(iter(schema.texts))} field to parse")
        if settings.pipes or settings.data_format != "multislot" or settings.on_error == "skip":
            raise ConfigError("binary records take no pipe_command, data_format or on_error")
        for slot in schema.variables.values():
            if slot.dtype == "string" or slot.hashed or slot.cell_rules not in ({}, {"unit": "us"}):
                raise ConfigError(
                    f"binary records hold the numbers of a batch, so slot {slot.name!r} cannot be "
                    "a string or hashed, or have a default, separator, skip_missing or unit"
                )
        return _native.InstantParser(self._writer, [field.input for field in schema.fields])

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        if piece.size is None or not piece.file.is_local or piece.path.endswith(".gz"):
            raise DataError(
                "a binary file must be a plain local file, to be mapped", path=piece.path
            )
        if piece.size == 0:
            return
        with (
            errors_named(piece.path),
            LocalFile(piece.path, None) as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            done = 0
            while done < len(data):
                # Touching a page that is no longer in the file would kill the process.
                file.require_unchanged()
                records, size = self.parser.parse(data, done, CHUNK_BYTES)
                file.require_unchanged()
                first_page = done - done % mmap.PAGESIZE
                done += size
                data.madvise(mmap.MADV_DONTNEED, first_page, done - first_page)
                yield Chunk(records, done)
