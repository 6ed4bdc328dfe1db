"""The reader of JSON lines.

pyarrow is fast, but needs one type for each name and fails a chunk as a whole. So Python's own
parser reads a file's first chunk, which teaches the types, and any chunk that pyarrow refuses.
"""

import io
import json
import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from fleetfeed import _native
from fleetfeed.dataset.formats import arrays, lines
from fleetfeed.dataset.formats.arrays import import_pyarrow
from fleetfeed.dataset.formats.cells import Cells, Path
from fleetfeed.dataset.formats.names import WantedColumns
from fleetfeed.dataset.formats.reader import CELL_SETTINGS, Chunk, Chunks
from fleetfeed.dataset.formats.text import TextReader
from fleetfeed.dataset.io.decoding import Prefixed
from fleetfeed.dataset.io.pieces import Piece, open_text
from fleetfeed.dataset.io.pipe import pipe_command_of
from fleetfeed.dataset.schema.schema import Field

_LINES_THAT_TEACH = 20
_LONGEST_FOR_ARROW = 10**6  # pyarrow 27 refuses a longer line.
_MISSING = '""'  # In a printed list, under any null_values.
_LEAST_BYTES_PER_COLUMN = 16 << 10


class JsonLinesReader(TextReader):
    settings_used = CELL_SETTINGS - {"decimal"}
    parser: _native.TableParser  # type: ignore[assignment]
    _seen: list[bool]  # By column, whether any line had a value.

    def read(self, piece: Piece, stop: threading.Event) -> Chunks:
        # Learnt anew, so that no value depends on what this thread has read before.
        self._types: Any = None
        self.parser.absent_cells = from_folders = self._wanted.partition_cells(piece.file)
        self._seen = [
            bool(seen or cell) for seen, cell in zip(self._seen, from_folders, strict=True)
        ]
        # Each column of a chunk costs a few calls, so a chunk of many columns must be large.
        size = max(lines.CHUNK_BYTES, _LEAST_BYTES_PER_COLUMN * (len(self._seen) - 32))
        with open_text(piece, pipe_command_of(self._settings), stop) as text:
            filling = io.BufferedReader(Prefixed(b"", text.stream))
            for count in lines.parse_in_chunks(filling, self._parse, size):
                yield Chunk(count, text.bytes_read())

    def unseen_names(self) -> set[str]:
        return self._wanted.unseen(self._seen)

    def _new_parser(self) -> _native.Parser:
        self._json = import_pyarrow("pyarrow.json")
        self._wanted = WantedColumns(self._schema.fields, replace(self._settings, decimal="."))
        self._seen = [False] * len(self._wanted.names)
        return _native.TableParser(self._writer, self._wanted.targets, self._wanted.rules, False)

    def _parse(self, buffer: bytearray, size: int) -> tuple[int, int]:
        text = bytes(memoryview(buffer)[:size])
        count = text.count(b"\n")
        if text.startswith(b"{") and text.count(b"\n{") == count - 1:
            numbers = np.arange(count)
        else:
            stripped = [line.removeprefix(lines.BOM).strip() for line in text.split(b"\n")]
            numbers = np.flatnonzero(list(map(len, stripped)))
            text = b"".join(line + b"\n" for line in stripped if line)
        if self._types is None:
            self._learn_types(text.split(b"\n", _LINES_THAT_TEACH)[:-1])
        if columns := self._columns_by_arrow(text, len(numbers)):
            self._write(columns, numbers)
        elif text:
            self._parse_in_python(text.split(b"\n")[:-1], numbers)
            self._learn_types(text.split(b"\n")[:-1])
        return count, size

    def _write(self, columns: Sequence[Cells], numbers: Any) -> None:
        self._seen = [
            seen or each.has_values for seen, each in zip(self._seen, columns, strict=True)
        ]
        self.parser.parse(columns, len(numbers), np.asarray(numbers, np.int64))

    def _learn_types(self, texts: Iterable[bytes]) -> None:
        short = (text for text in texts if len(text) < _LONGEST_FOR_ARROW)
        try:
            self._types = _type_of(map(json.loads, short), self._wanted.names)
        except (TypeError, ValueError, RecursionError):
            self._types = None

    def _columns_by_arrow(self, text: bytes, rows: int) -> list[Cells] | None:
        # pyarrow would take two objects on one line, or one object on two.
        if self._types is None or (b"\n" + text).count(b"\n{") != rows:
            return None
        arrow, columns = import_pyarrow(), []
        try:
            table = self._json.read_json(
                arrow.BufferReader(text),
                self._json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                self._json.ParseOptions(arrow.schema(self._types), False, "ignore"),
            )
            for field, name in self._wanted.columns:
                every = [arrays.arrow().cells_of(table[p[0]], p[1:]) for p in _paths_for(name)]
                (cells,) = [each for each in every if each.has_values] or every[:1]
                is_real = cells.values.dtype.kind == "f" and not field.holds_floats
                if is_real and (abs(cells.values) >= 2**53).any():
                    return None  # It may have been an exact integer in the text.
                columns.append(cells)
        except (arrow.ArrowException, TypeError, ValueError):
            return None
        return columns if table.num_rows == rows else None

    def _parse_in_python(self, texts: Sequence[bytes], numbers: Iterable[int]) -> None:
        """Each value becomes the cell that it would be in CSV."""
        rows: dict[int, list[bytes | None]] = {}
        for number, text in zip(numbers, texts, strict=True):
            try:
                if not isinstance(record := json.loads(text), dict):
                    raise ValueError("it is not an object")
                columns = self._wanted.columns
                rows[number] = [_cell_of(_value_at(record, name), each) for each, name in columns]
            except (ValueError, RecursionError) as error:
                self._write_cells(rows)
                problem = getattr(error, "msg", error)
                self.parser.refuse_line(number, f"cannot read this as JSON: {problem}", text)
        self._write_cells(rows)

    def _write_cells(self, rows: dict[int, list[bytes | None]]) -> None:
        if rows:
            columns = (list(column) for column in zip(*rows.values(), strict=True))
            self._write([arrays.arrow().cells_of(column) for column in columns], list(rows))
            rows.clear()


def _paths_for(name: str) -> Iterator[Path]:
    """A dot leads into an object, unless it is part of a key."""
    yield (name,)
    key, dot, rest = name.partition(".")
    yield from ((key, *path) for path in (_paths_for(rest) if dot else ()))


def _value_at(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return [_value_at(item, name) for item in value]
    if not isinstance(value, dict):
        return None
    key, dot, rest = name.partition(".")
    return _value_at(value.get(key), rest) if dot and value.get(name) is None else value.get(name)


def _cell_of(value: Any, field: Field) -> bytes | None:
    text = value if isinstance(value, str) else _printed(value, field)
    is_missing = text == _MISSING and not isinstance(value, str)
    return None if is_missing else text.encode(errors="surrogatepass")


def _printed(value: Any, field: Field) -> str:
    if isinstance(value, list):
        if set(map(type, value)) <= ({int, float} if field.holds_floats else {int}):
            return repr(value)
        return f"[{', '.join(_printed(item, field) for item in value)}]"
    if isinstance(value, dict):
        raise ValueError(f"slot {field.name!r} meets an object: name one of its keys, as in a.b")
    if isinstance(value, float) and (field.hashed or field.is_text):
        if not math.isnan(value) and not (value.is_integer() and abs(value) < 2**53):
            raise ValueError(f"slot {field.name!r} meets {value}, which is not an exact integer")
        value = None if math.isnan(value) else int(value)
    if value is None:
        return _MISSING
    return json.dumps(value) if isinstance(value, str) else repr(+value)


def _type_of(values: Iterable[Any], names: Sequence[str]) -> Any:
    """The Arrow type of these values, with only these names if they are objects."""
    arrow, present = import_pyarrow(), [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds == {list}:
        return arrow.list_(_type_of(chain.from_iterable(present), names))
    if names and kinds <= {dict}:
        names_by_key: dict[str, list[str]] = defaultdict(list)
        for name in names:
            key, dot, rest = name.partition(".")
            names_by_key[name] += []
            names_by_key[key] += [rest] * bool(dot)
        fields = names_by_key.items()
        return arrow.struct({k: _type_of((v.get(k) for v in present), rest) for k, rest in fields})
    if not names and kinds <= {int}:
        return arrow.uint64() if max(present, default=0) >= 2**63 else arrow.int64()
    if not names and kinds <= {int, float} and all(abs(value) < 2**53 for value in present):
        return arrow.float64()
    if not names and kinds in ({str}, {bool}, {float}):
        return arrow.array(present[:1]).type
    raise TypeError("no one type holds these values")
