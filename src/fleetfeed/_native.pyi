from collections.abc import Sequence
from mmap import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

ID: int
FLOAT: int
TEXT: int
PADDING: int
RECORD_BITS: int
INDEX_BYTES_PER_ROW: int

_Run = tuple[Store, int, int]  # A store, a first row, and the row after the last.

class BadLine(Exception):
    """Its args: line from 0, input or -1, problem, the token's bytes, the line's bytes."""

class InvalidRows(Exception): ...

class InvalidKey(InvalidRows):
    """A row's value cannot be used as a uid, a target or a label."""

class Schema:
    def __init__(self, columns: Sequence[tuple[int, int, int, int]], /) -> None:
        """Each column's kind, width, unit and buckets, as in row.h."""

class Store:
    def __len__(self) -> int: ...
    @property
    def memory(self) -> int: ...

# The values by kind, every ragged column's offsets, and each column's span of values.
_Transposed = tuple[tuple[NDArray[Any], ...], NDArray[np.int64], list[tuple[int, int]]]

def transpose(schema: Schema, runs: Sequence[_Run], least_rows: int, /) -> _Transposed: ...

class Lookahead:
    """Transposes on a thread of its own. `take` gives the oldest order."""

    def __init__(self, schema: Schema, least_rows: int, /) -> None: ...
    def order(self, runs: Sequence[_Run], /) -> None: ...
    @property
    def is_ready(self) -> bool: ...
    def take(self) -> _Transposed: ...

def checksum(store: Store, piece_starts: Sequence[int], /) -> int: ...
def save_rows(store: Store, descriptor: int, /) -> None: ...
def map_rows(schema: Schema, descriptor: int, size: int, /) -> Store: ...
def concatenate(schema: Schema, parts: Sequence[Store], runs: Sequence[_Run], /) -> Store: ...

class RowWriter:
    next_number: int
    def __init__(self, schema: Schema, drop_zeros: bool, /) -> None: ...
    def take(self) -> Store: ...
    @property
    def rows(self) -> int: ...
    @property
    def memory(self) -> int: ...

class Input:
    def __init__(
        self,
        kind: int,
        width: int = 0,
        unit: int = 0,
        used: bool = True,
        sizes: int = 0,
        logkey: bool = False,
        hashed: bool = False,
    ) -> None: ...

class Parser:
    skips_bad_lines: bool
    def take_skipped(self) -> list[BadLine]: ...

class MultiSlotParser(Parser):
    def __init__(
        self, writer: RowWriter, inputs: Sequence[Input], ignore_extra_tokens: bool, /
    ) -> None: ...
    def parse(self, text: bytearray, size: int, /) -> tuple[int, int]:
        """The lines and bytes used. `text[:size]` ends in a newline; PADDING bytes follow."""

class PairsParser(Parser):
    def __init__(
        self,
        writer: RowWriter,
        inputs: Sequence[Input],
        names: Sequence[tuple[str, int]],
        value_first: bool,
        /,
    ) -> None: ...
    @property
    def seen(self) -> list[int]: ...
    def parse(self, text: bytearray, size: int, /) -> tuple[int, int]: ...

class DelimitedParser(Parser):
    missing_value: float | None
    def __init__(self, writer: RowWriter, inputs: Sequence[Input], /) -> None: ...
    def set_dialect(
        self,
        delimiter: str,
        cell_count: int,
        sources: Sequence[Sequence[tuple[int, bool]]],
        header: Sequence[bytes],
        list_separator: str,
        decimal_comma: bool,
        ignore_extra_cells: bool,
        /,
    ) -> None: ...
    def parse(self, text: bytearray, size: int, /) -> tuple[int, int]: ...

class TableParser(Parser):
    missing_value: float | None
    def __init__(self, writer: RowWriter, inputs: Sequence[Input], /) -> None: ...
    def parse(self, cells_by_input: Sequence[Sequence[tuple[Any, ...]]], rows: int, /) -> None: ...

class InstantParser(Parser):
    def __init__(self, writer: RowWriter, inputs: Sequence[Input], /) -> None: ...
    def parse(self, data: mmap, start: int, wanted: int, /) -> tuple[int, int]:
        """Parses the records that begin in the next `wanted` bytes: their number and bytes."""

def merge(
    store: Store, piece_starts: Sequence[int], key: int, group_size: int, /
) -> tuple[Store, int, int, int]:
    """Also the groups dropped for their size, those dropped for a conflict, and their rows."""

def tdm_sample(
    store: Store,
    piece_identities: Sequence[int],
    branch: int,
    levels: Sequence[tuple[NDArray[np.uint64], NDArray[np.uint64]]],
    negatives: Sequence[int],
    target: int,
    label: int,
    histories: Sequence[int],
    seed: int,
    label_is_guessed: bool,
    /,
) -> tuple[Store, list[int]]:
    """Also the number of samples in each piece."""

class Permutation:
    def __init__(self, size: int, seed: int, epoch: int, local: bool = False) -> None: ...
    def positions(self, numbers: Sequence[int], /) -> list[int]: ...

def permute(store: Store, order: Permutation, piece_starts: Sequence[int] | None, /) -> Store:
    """Orders rows by their numbers' positions, or with no starts by their places'."""

def draw_donors(store: Store, seed: int, pool: int, /) -> Store: ...

class Outbox:
    def __init__(
        self,
        store: Store,
        piece_starts: Sequence[int],
        permutation: Permutation,
        world_size: int,
        key: int | None,
        /,
    ) -> None: ...
    @property
    def tallies(self) -> list[tuple[int, int]]:
        """Rows and bytes for each rank."""

class Packer:
    def __init__(self, outbox: Outbox, rank: int, offset: int, /) -> None: ...
    def pack(self, max_rows: int, max_bytes: int, /) -> bytes:
        """The next chunk; empty at the end."""

class Inbox:
    def __init__(
        self,
        schema: Schema,
        permutation: Permutation,
        rank: int,
        tallies: Sequence[tuple[int, int]],
        key: int | None,
        /,
    ) -> None: ...
    def received(self, sender: int, /) -> int: ...
    def accept(self, sender: int, offset: int, rows: bytes | memoryview, /) -> None: ...
    def keep(self, own_rows: Packer, enough_bytes: int, /) -> bool:
        """Whether more may be left."""

    def finish(self) -> Store: ...

def xxh64(data: bytes | memoryview, seed: int, /) -> int: ...
