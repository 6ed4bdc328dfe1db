from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

ID: int
FLOAT: int
TEXT: int
PADDING: int
RECORD_BITS: int
INDEX_BYTES_PER_ROW: int

class BadLine(Exception):
    """Its args: line from 0, column or -1, problem, the token's bytes, the line's bytes."""

class InvalidRows(Exception): ...

class Schema:
    def __init__(self, kinds_and_widths: Sequence[tuple[int, int]], /) -> None:
        """A width of 0 makes a column ragged."""

class Store:
    def __len__(self) -> int: ...
    @property
    def memory(self) -> int: ...
    def transpose(
        self, first: int, last: int, /
    ) -> tuple[tuple[NDArray[Any], ...], NDArray[np.int64], list[tuple[int, int]]]:
        """The values by kind, every ragged column's offsets, and each column's span of values."""
    def permute(self, permutation: Permutation, piece_starts: Sequence[int] | None, /) -> Store:
        """Orders rows by their numbers' positions, or with no starts by their places'."""

class MultiSlotParser:
    def __init__(self, schema: Schema, ignore_extra_tokens: bool, /) -> None: ...
    def parse(self, text: bytes | bytearray | memoryview, size: int, first_number: int, /) -> int:
        """Returns the number of lines. `text[:size]` ends in a newline; PADDING bytes follow."""
    @property
    def rows(self) -> int: ...
    @property
    def memory(self) -> int: ...

def concatenate(
    schema: Schema, parsers: Sequence[MultiSlotParser], runs: Sequence[tuple[int, int, int]], /
) -> Store:
    """A run is a parser's index, its first row and a count."""

class Permutation:
    def __init__(self, size: int, seed: int, epoch: int, local: bool = False) -> None: ...
    def positions(self, numbers: Sequence[int], /) -> list[int]: ...

class Outbox:
    def __init__(
        self,
        store: Store,
        piece_starts: Sequence[int],
        permutation: Permutation,
        world_size: int,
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
        /,
    ) -> None: ...
    def received(self, sender: int, /) -> int: ...
    def accept(self, sender: int, offset: int, chunk: bytes, /) -> None: ...
    def finish(self) -> Store: ...

def xxh64(data: bytes, seed: int, /) -> int: ...
