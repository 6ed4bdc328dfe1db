"""The readers of Parquet, ORC and Arrow files, whose rows come in groups that can be read alone."""

import io
import threading
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, ClassVar

from fleetfeed.dataset.formats.arrays import arrow, import_pyarrow
from fleetfeed.dataset.formats.lines import BadText
from fleetfeed.dataset.formats.names import Names
from fleetfeed.dataset.formats.reader import Chunk, Chunks
from fleetfeed.dataset.formats.tables import TableReader
from fleetfeed.dataset.io.file import File
from fleetfeed.dataset.io.pieces import Piece, open_file, read_head
from fleetfeed.dataset.settings import Settings
from fleetfeed.errors import ConfigError, DataError

_FIRST_BATCH_ROWS = 16


class Groups:
    """Gives each group of rows to the piece that holds its middle."""

    def __init__(self, file: File, weights: Sequence[int]) -> None:
        """Groups are placed by their weights, which is near enough for any writer."""
        self.file, self.weights, total = file, weights, sum(weights)
        middles = (2 * end - own for end, own in zip(accumulate(weights), weights, strict=True))
        self._offsets = [(file.size or 0) * middle // (2 * total + 1) for middle in middles]

    def of(self, piece: Piece) -> range:
        end = len(self._offsets) if piece.end is None else bisect_left(self._offsets, piece.end)
        return range(bisect_left(self._offsets, piece.start), end)


class ColumnarReader(TableReader):
    name: ClassVar[str]
    marks: ClassVar[tuple[bytes, ...]]  # With one of which such a file begins.

    @classmethod
    def can_split(cls, piece: Piece, settings: Settings) -> bool:
        return piece.file.seekable

    @classmethod
    def lines_before(cls, piece: Piece) -> int:
        if piece.start == 0:
            return 0
        with cls.opened(piece, threading.Event()) as file:
            earlier = cls._groups_in(file, piece.file).of(Piece(piece.file, 0, piece.start))
            return sum(cls._count_rows(file, group) for group in earlier)

    @classmethod
    @contextmanager
    def opened(cls, piece: Piece, stop: threading.Event, footer: Any = None) -> Iterator[Any]:
        """pyarrow's reader of the file."""
        pyarrow = import_pyarrow()
        with open_file(piece, stop) as source:
            buffered = io.BufferedReader(source)
            try:
                yield cls._open(buffered, footer)
            except (pyarrow.ArrowException, OSError) as error:
                raise cls._explain(error, piece, source.seekable()) from None
            buffered.detach()

    @classmethod
    def _explain(cls, error: Exception, piece: Piece, can_seek: bool) -> Exception:
        if not can_seek:
            problem = f"cannot read {cls.name} from a stream, which cannot be read from its end"
            return DataError(f"{problem}: {error}", path=piece.path)
        if piece.start == 0 and not (head := read_head(piece.file, 1000)).startswith(cls.marks):
            advice = f"if it does not belong, list only *.{cls.name.lower()}"
            first_line = head.partition(b"\n")[0]
            return BadText(f"this is not in the {cls.name} format; {advice}", text=first_line)
        return DataError(f"the {cls.name} data is damaged: {error}", path=piece.path)

    @classmethod
    def schema_of(cls, file: Any) -> Any:
        return file.schema

    @classmethod
    def first_rows(cls, file: Any, count: int) -> Any:
        """A batch of up to that many, or None."""
        raise NotImplementedError

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        with self.opened(piece, stop, self._footer_of(piece)) as file:
            self._require_stored(schema := self.schema_of(file), piece)
            self._begin(piece, [(field.name, field.type) for field in schema])
            for batch, fraction_read in self._batches(file, piece):
                for rows in self._parse(batch, batch.num_rows, piece):
                    yield Chunk(rows, int((piece.size or 0) * fraction_read))

    def _require_stored(self, schema: Any, piece: Piece) -> None:
        """A range in the metadata may be that of another table, from which this one was made."""
        ranges = Names(arrow().range_indices_of(schema))
        for field in self._schema.fields:
            if any(ranges.index_of(name, field.slot) is not None for name in field.slot.columns):
                raise DataError(
                    "pandas saved no column for this index: call reset_index() before saving",
                    path=piece.path,
                    slot=field.slot.name,
                )

    def _batches(self, file: Any, piece: Piece) -> Iterator[tuple[Any, float]]:
        groups = self._groups_of(file, piece)
        for count, group in enumerate(groups, 1):
            for batch in self._read_group(file, group):
                yield batch, count / len(groups)

    def _groups_of(self, file: Any, piece: Piece) -> range:
        return self._groups_in(file, piece.file).of(piece)

    def _footer_of(self, piece: Piece) -> Any:
        return None

    def _columns(self) -> list[str]:
        return sorted({path[0] for path in self._sources if path})

    @classmethod
    def _open(cls, source: Any, footer: Any) -> Any:
        raise NotImplementedError

    @classmethod
    def _groups_in(cls, file: Any, listed: File) -> Groups:
        raise NotImplementedError

    @classmethod
    def _count_rows(cls, file: Any, group: int) -> int:
        raise NotImplementedError

    def _read_group(self, file: Any, group: int) -> Iterator[Any]:
        raise NotImplementedError


class ParquetReader(ColumnarReader):
    name, marks = "Parquet", (b"PAR1",)
    # Of the file that this thread last read a piece of. Each piece would otherwise parse it again.
    _footer: Any = None
    _groups: Groups | None = None

    @classmethod
    def schema_of(cls, file: Any) -> Any:
        return file.schema_arrow

    @classmethod
    def first_rows(cls, file: Any, count: int) -> Any:
        return next(file.iter_batches(count), None)

    @classmethod
    def _open(cls, source: Any, footer: Any) -> Any:
        return import_pyarrow("pyarrow.parquet").ParquetFile(
            source,
            metadata=footer,
            buffer_size=1 << 20,
            pre_buffer=False,
            arrow_extensions_enabled=True,  # For UUIDs.
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # Nanoseconds would wrap for Spark's 9999-12-31.
        )

    @classmethod
    def _groups_in(cls, file: Any, listed: File) -> Groups:
        return Groups(listed, [cls._count_rows(file, each) for each in range(file.num_row_groups)])

    @classmethod
    def _count_rows(cls, file: Any, group: int) -> int:
        return int(file.metadata.row_group(group).num_rows)

    def _footer_of(self, piece: Piece) -> Any:
        is_known = self._groups and self._groups.file is piece.file and not piece.is_whole
        return self._footer if is_known else None

    def _groups_of(self, file: Any, piece: Piece) -> range:
        if self._groups is None or self._footer_of(piece) is None:
            self._footer, self._groups = file.metadata, self._groups_in(file, piece.file)
            self._batch_rows = _FIRST_BATCH_ROWS
        return self._groups.of(piece)

    def _read_group(self, file: Any, group: int) -> Iterator[Any]:
        """The footer does not tell how large rows are once decoded, so batches start small."""
        if not self._count_rows(file, group):
            return
        for batch in file.iter_batches(self._batch_rows, [group], self._columns(), False):
            self._batch_rows = min(16 * self._batch_rows, self._rows_per_chunk(batch, len(batch)))
            file.reader.set_batch_size(self._batch_rows)
            yield batch


class OrcReader(ColumnarReader):
    name, marks = "ORC", (b"ORC",)

    @classmethod
    def first_rows(cls, file: Any, count: int) -> Any:
        return file.read_stripe(0)[:count] if file.nstripes else None

    @classmethod
    def _open(cls, source: Any, footer: Any) -> Any:
        return import_pyarrow("pyarrow.orc").ORCFile(source)

    @classmethod
    def _groups_in(cls, file: Any, listed: File) -> Groups:
        return Groups(listed, [1] * file.nstripes)

    @classmethod
    def _count_rows(cls, file: Any, group: int) -> int:
        return len(file.read_stripe(group, [0]))

    @classmethod
    def _explain(cls, error: Exception, piece: Piece, can_seek: bool) -> Exception:
        if "timestamp" not in str(error).lower():
            return super()._explain(error, piece, can_seek)
        return DataError(
            "pyarrow reads ORC's timestamps only for the years 1678 to 2261: save this column as "
            f"dates or text, or the table as Parquet ({error})",
            path=piece.path,
        )

    def _begin(self, piece: Piece, types: Sequence[tuple[str, Any]]) -> None:
        super()._begin(piece, types)
        pyarrow = import_pyarrow()
        kinds = [kind for path, kind in self._columns_in(types) if path in self._sources]
        if pyarrow.cpp_version_info.major < 25 and any(map(pyarrow.types.is_timestamp, kinds)):
            raise ConfigError(
                f"{piece.path} has timestamps, and pyarrow {pyarrow.__version__} reads those of "
                "ORC wrongly outside the years 1678 to 2261: install pyarrow>=25"
            )

    def _read_group(self, file: Any, group: int) -> Iterator[Any]:
        # ORC would take a dot in a column's name for the way into a struct.
        has_dots = any("." in name for name in self._columns())
        yield file.read_stripe(group, None if has_dots else self._columns() or None)


class ArrowReader(ColumnarReader):
    """Arrow's file format, and its stream format, which has no footer and is read whole."""

    name, marks = "Arrow", (b"ARROW1", b"\xff\xff\xff\xff")

    @classmethod
    def can_split(cls, piece: Piece, settings: Settings) -> bool:
        return piece.file.seekable and read_head(piece.file, 6) == cls.marks[0]

    @classmethod
    def first_rows(cls, file: Any, count: int) -> Any:
        is_stream = not hasattr(file, "get_batch")
        batches = file if is_stream else map(file.get_batch, range(file.num_record_batches))
        if (batch := next(filter(len, batches), None)) is None:
            return None
        batch.validate(full=True)
        return batch[:count]

    @classmethod
    def _open(cls, source: Any, footer: Any) -> Any:
        ipc, is_stream = import_pyarrow("pyarrow.ipc"), source.peek(4).startswith(cls.marks[1])
        options = ipc.IpcReadOptions(use_threads=False)
        return (ipc.open_stream if is_stream else ipc.open_file)(source, options=options)

    @classmethod
    def _groups_in(cls, file: Any, listed: File) -> Groups:
        return Groups(listed, [1] * file.num_record_batches)

    @classmethod
    def _count_rows(cls, file: Any, group: int) -> int:
        return len(file.get_batch(group))

    def _batches(self, file: Any, piece: Piece) -> Iterator[tuple[Any, float]]:
        is_stream = not hasattr(file, "get_batch")
        batches = ((batch, 1.0) for batch in file) if is_stream else super()._batches(file, piece)
        for batch, fraction_read in batches:
            if not len(batch):
                continue  # pyarrow crashes on an empty column of unions.
            # pyarrow trusts the offsets in such a file, and would read outside of its buffers.
            for name in self._columns():
                batch[name].validate(full=True)
            yield batch, fraction_read

    def _read_group(self, file: Any, group: int) -> Iterator[Any]:
        yield file.get_batch(group)
