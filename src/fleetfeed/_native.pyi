from collections.abc import Callable, Sequence
from mmap import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

ID: int
FLOAT: int
TEXT: int
STRING_END: int
PADDING: int
RECORD_BITS: int
INDEX_BYTES_PER_ROW: int
ONE_WINDOW: int  # The `window_bits` of an outbox for a whole shard.
SEARCH_ID_OF: int  # Added to the logkey's column, it stands for the search id as a key.

_Run = tuple[Store, int, int]  # A store, a first row, and the row after the last.

class BadLine(Exception):
    """Its args: line from 0, input or -1, problem, the token's bytes, the line's bytes."""

class InvalidRows(Exception): ...

class InvalidKey(InvalidRows):
    """A row's value cannot be used as a uid, a target or a label."""

class Schema:
    def __init__(self, columns: Sequence[tuple[int, int, int, int, int | None]], /) -> None:
        """Each column's kind, width, unit, buckets and strings, as in schema.h."""

    @staticmethod
    def of_groups(members: Schema, /) -> Schema: ...

class Store:
    def __len__(self) -> int: ...
    @property
    def memory(self) -> int: ...
    @property
    def bytes(self) -> int:
        """Of the rows, without their index."""

    @property
    def is_view(self) -> bool:
        """Whether it picks rows from another store's memory, which others cannot map."""

    def part(self, first: int, end: int, /) -> Store: ...
    def slice(self, first: int, room: int, overhead_per_row: int, /) -> Store:
        """As many rows from `first` on as fit, but at least one."""

class MemoryFile:
    def __init__(self, descriptor: int, /) -> None:
        """Takes a duplicate of the descriptor. Raises InvalidRows unless its file is sealed."""

    def fileno(self) -> int: ...

def seal(store: Store, /) -> None:
    """Moves the rows into memory files. Only one thread may do so at a time."""

def export_store(sealed: Store, /) -> list[MemoryFile]: ...
def import_store(schema: Schema, files: Sequence[MemoryFile], /) -> Store: ...

# The values by kind, every ragged column's offsets, each column's span of values, the number of
# rows without and with padding, and the group offsets.
_Transposed = tuple[
    tuple[NDArray[Any], ...],
    NDArray[np.int64],
    list[tuple[int, int]],
    int,
    int,
    NDArray[np.int64] | None,
]
_Offsets = NDArray[np.int64] | None

_Entries = tuple[NDArray[np.int64], NDArray[np.int64]]  # Ids, and their numbers.
# Is called with a table that cannot take an id, and must `grow` or `clear` it. None grows it.
_MakeRoom = Callable[[IdTable], None] | None

class IdTable:
    """From ids to positive numbers. Only one thread may use it while ids are added."""

    def __init__(
        self,
        expected_ids: int,
        is_wide: bool = False,
        watch: Callable[[int, int], None] | None = None,
    ) -> None:
        """As it takes its memory, `watch` is told the bytes taken and the bytes to come."""
    @staticmethod
    def memory_for(ids: int, is_wide: bool, /) -> int: ...
    def __len__(self) -> int: ...
    @property
    def memory(self) -> int: ...
    @property
    def is_wide(self) -> bool:
        """Whether an entry takes 16 bytes and not 8, for ids or numbers beyond 32 bits."""
    def add(
        self, ids: NDArray[np.int64], amounts: NDArray[np.int64] | None, make_room: _MakeRoom = None
    ) -> None: ...
    def grow(self) -> None: ...
    def clear(self) -> None: ...
    def look_up(self, ids: NDArray[np.int64], /) -> NDArray[np.int64]: ...
    def entries(self, least_number: int, section: int = 0, sections: int = 1) -> _Entries: ...

class IdCounter:
    """Counts the ids of each column in its table. Several threads may add rows at once."""

    def __init__(self, schema: Schema, tables: Sequence[tuple[int, IdTable]], /) -> None: ...
    def __len__(self) -> int: ...
    def add(self, rows: Store, first: int, end: int, make_room: _MakeRoom, /) -> None: ...

class Ranking:
    """The `limit` most frequent of some distinct ids. Ties go by rising unsigned id."""

    def __init__(self, limit: int, /) -> None: ...
    def __len__(self) -> int: ...
    def memory_for(self, ids: int, /) -> int:
        """The most that it takes, if it is offered so many."""
    def add(self, ids: NDArray[np.int64], counts: NDArray[np.int64], /) -> None: ...
    def admits(self, id: int, count: int, /) -> bool:
        """False if that entry is known to be too rare."""
    def sort(self) -> None: ...
    def pop(self, count: int, /) -> _Entries:
        """Once it is sorted, removes so many of the most frequent, and frees their memory."""

def counts_as_rows(schema: Schema, tables: Sequence[IdTable], keys: Sequence[int], /) -> Store:
    """Each row has the key of an owner, the index of a table, and some of its ids and counts."""

def add_counts(rows: Store, tables: Sequence[IdTable], make_room: _MakeRoom, /) -> None: ...
def spill_counts(table: IdTable, file: SpillFile, first_label: int, sections: int, /) -> None:
    """The blocks of each section have a label of their own."""

def add_spilled_counts(
    file: SpillFile, blocks: NDArray[np.uint64], table: IdTable, make_room: _MakeRoom, /
) -> None: ...

class _Summary:
    """With ranges, it only counts the values from some first to its last, and sums none."""

    UNIT_EXPONENT: int
    memory: int
    sums: tuple[int, int]  # Of the values in units of 2^UNIT_EXPONENT, and of their squares.
    def __init__(self, firsts: NDArray[Any], lasts: NDArray[Any], /) -> None: ...
    def __len__(self) -> int:
        """The number of cells."""

    def add(self, values: NDArray[Any], first: int, step: int, /) -> int:
        """Returns the bytes that it grew by."""

    def packed(self) -> bytes: ...
    def merge(self, packed: bytes, /) -> None: ...
    def cells(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.int64]]:
        """Each one's least value, its greatest, and its count, in no order."""

    @staticmethod
    def digest_of(values: NDArray[Any], width: int, /) -> int:
        """Its sum over all rows does not depend on their order."""

class IdSummary(_Summary): ...
class FloatSummary(_Summary): ...

_Words = NDArray[np.uint64]

class NumberSet:
    def __init__(self, words: _Words, bound: int, /) -> None:
        """It borrows the `words_for(bound)` words in which the numbers are marked."""

    @staticmethod
    def words_for(bound: int, /) -> int: ...
    def has(self, numbers: _Words, /) -> NDArray[np.bool_]: ...
    def numbers_at(self, places: _Words, /) -> _Words:
        """The numbers that have so many of the set below them."""
    def __len__(self) -> int: ...

def mark(bits: _Words, numbers: _Words, /) -> None: ...
def instance_numbers(rows: Store, piece_starts: Sequence[int], /) -> _Words: ...
def seeded_key_hashes(rows: Store, column: int, seed: int, /) -> _Words: ...
def selection_positions(numbers: _Words, size: int, seed: int, epoch: int, /) -> _Words: ...
def row_sizes(rows: Store, /) -> _Words: ...
def first_key(rows: Store, column: int, /) -> bytes: ...

class Selected:
    def __init__(
        self, rows: Store, piece_starts: Sequence[int], kept: NumberSet, first_number: int, /
    ) -> None: ...
    def copy_to(self, writer: RowWriter, /) -> None: ...

class Selection:
    def __init__(self, schema: Schema, sources: list[Selected], least_share: float, /) -> None:
        """It copies the rows out of memory of which it keeps less than that share."""

    @property
    def memory(self) -> int: ...
    @property
    def new_memory(self) -> int: ...
    def make(self) -> Store: ...

def weighted(
    rows: Store, schema: Schema, column: int, factors: NDArray[np.float32], /
) -> Store: ...

class GroupTooLarge(Exception): ...

class Grouper:
    def __init__(self, rows: Store, piece_starts: Sequence[int], key: int, /) -> None: ...
    def first_numbers(self) -> _Words: ...
    def groups(
        self, schema: Schema, all_first_numbers: NumberSet, order: int | None, /
    ) -> Store: ...

def members_of(groups: Store, /) -> Store: ...

class NoRoom(Exception):
    """A batch would take more bytes than its `room`: about as many as the argument, or more."""

class Program:
    """A method that adds a node returns its number. A dense constant has two dimensions."""

    def __init__(self, input: Schema, /) -> None: ...
    def read(self, column: int, /) -> int: ...
    def integers(self, values: NDArray[np.int64], offsets: _Offsets, /) -> int: ...
    def reals(self, values: NDArray[np.float64], offsets: _Offsets, /) -> int: ...
    def table(self, table: IdTable, /) -> int: ...
    def call(self, operation: str, operands: Sequence[int], /) -> int: ...
    def moments(self, order_column: int | None, /) -> int: ...
    def history(self, operand: int, moments: int, most: int, /) -> int: ...
    def later_rows(self) -> int: ...
    def keys(self) -> int: ...
    def set_output(self, schema: Schema, sources: Sequence[tuple[bool, int]], /) -> None:
        """Each column is True and a node, or False and a column of the input."""

    def run(
        self,
        columns: Sequence[tuple[NDArray[Any], _Offsets]],
        real_rows: int,
        rows: int,
        group_offsets: _Offsets,
        room: int,
        /,
        past: tuple[Sequence[tuple[NDArray[Any], _Offsets]], int] | None = None,
    ) -> _Transposed: ...

def hashes_of_signed(integers: NDArray[np.int64], /) -> NDArray[np.int64]: ...
def hashes_of_unsigned(integers: NDArray[np.uint64], /) -> NDArray[np.int64]: ...

class Draws:
    """Without piece starts, the hash of a row's values stands for its number."""

    def __init__(self, seed: int, epoch: int, piece_starts: Sequence[int] | None, /) -> None: ...

class BatchMaker:
    def __init__(
        self,
        schema: Schema,
        least_rows: int,
        features: Program | None,
        /,
        draws: Draws | None = None,
    ) -> None: ...
    def make(self, runs: Sequence[_Run], /, room: int = ...) -> _Transposed: ...

def multislot_lines(slots: Sequence[tuple[NDArray[Any], NDArray[np.int64]]], rows: int, /) -> bytes:
    """Takes each slot's values and offsets. Raises ValueError for bad ones."""

def instant_records(
    slots: Sequence[tuple[str, NDArray[Any], NDArray[np.int64], Sequence[int]]], rows: int, /
) -> bytes:
    """Takes each slot's name, values, offsets and stated sizes. Raises ValueError for bad ones."""

class Lookahead:
    """Makes batches on threads of its own. `take` gives the oldest order."""

    def __init__(self, maker: BatchMaker, threads: int, /) -> None: ...
    def order(self, runs: Sequence[_Run], room: int, /) -> None: ...
    @property
    def is_ready(self) -> bool: ...
    def take(self) -> _Transposed: ...

def checksum(store: Store, piece_starts: Sequence[int], /) -> int: ...
def messages_as_rows(schema: Schema, messages: Sequence[tuple[int, bytes]], /) -> Store: ...
def checksum_in_order(store: Store, first_place: int, /) -> int: ...
def concatenate(schema: Schema, parts: Sequence[Store], runs: Sequence[_Run], /) -> Store: ...

class RowWriter:
    next_number: int
    rows_to_skip: int
    def __init__(self, schema: Schema, drop_zeros: bool, /) -> None: ...
    def take(self) -> Store: ...
    def finish(self) -> Store:
        """The last `take`, which frees the room for more rows."""

    def copy_all(self, rows: Store, /) -> None: ...
    def copy_renumbered(self, rows: Store, /) -> None:
        """The copies get the numbers from `next_number` on."""

    def last_rows(self, count: int, /) -> bytes: ...
    def read_rows(self, descriptor: int, offset: int, size: int, checksum: int, /) -> None:
        """Writes what `last_rows` gave, or raises InvalidRows or OSError and writes nothing."""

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
    ) -> None: ...

class Parser:
    skips_bad_lines: bool
    cut_times: list[bool]
    nans: list[bool]
    def take_skipped(self) -> list[BadLine]: ...

class _LineParser(Parser):
    """What the parsers of lines have in common."""

    def parse(self, text: bytearray, size: int, /) -> tuple[int, int]:
        """The lines and bytes used. `text[:size]` ends in a newline; PADDING bytes follow."""

class MultiSlotParser(_LineParser):
    def __init__(
        self, writer: RowWriter, inputs: Sequence[Input], ignore_extra_tokens: bool, /
    ) -> None: ...

class Default:
    def __init__(self, values: Sequence[int | float | bytes], is_list: bool, /) -> None: ...

class Target:
    def __init__(
        self,
        input: Input,
        type: str,
        column_count: int,
        time_format: str,
        holds_only_times: bool,
        time_exponent: int | None,
        separator: str,
        skips_missing: bool,
        default: Default | None,
        /,
    ) -> None:
        """The type is a slot's, or "field", "hashed", "hashed text" or "hashed value"."""

class CellRules:
    def __init__(
        self, null_values: Sequence[str] | None, list_separator: str, decimal_comma: bool, /
    ) -> None: ...

class CellParser(Parser):
    """Its columns are numbered through all targets. A bad default raises `BadLine` at once."""

    absent_cells: Sequence[bytes]

class MultiSlotCellParser(CellParser, _LineParser):
    def __init__(
        self,
        writer: RowWriter,
        targets: Sequence[Target],
        rules: CellRules,
        ignores_extra_tokens: bool,
        /,
    ) -> None: ...

class KeyedParser(CellParser):
    seen: list[int]

class _KeyedLineParser(KeyedParser, _LineParser): ...

class JsonParser(_KeyedLineParser):
    def __init__(
        self,
        writer: RowWriter,
        targets: Sequence[Target],
        rules: CellRules,
        names: Sequence[str],
        /,
    ) -> None: ...

class PairsParser(_KeyedLineParser):
    def __init__(
        self,
        writer: RowWriter,
        targets: Sequence[Target],
        rules: CellRules,
        names: Sequence[str],
        value_first: bool,
        /,
    ) -> None: ...

class Dialect:
    def __init__(self, delimiter: str, quote: str, escape: str, /) -> None: ...

class Layout:
    def __init__(
        self,
        cell_count: int,
        sources: Sequence[tuple[int, bool]],
        header: Sequence[bytes],
        doubts_repeats: bool,
        is_spaced: bool,
        ignores_extra_cells: bool,
        trusts_line_breaks: bool,
        /,
    ) -> None:
        """A column's source is its cell or -1, and whether that is hexadecimal."""

def split_cells(line: bytes, dialect: Dialect, /) -> list[bytes]: ...

class DelimitedParser(CellParser, _LineParser):
    def __init__(
        self, writer: RowWriter, targets: Sequence[Target], rules: CellRules, /
    ) -> None: ...
    def begin_file(self, dialect: Dialect, layout: Layout, /) -> None: ...

class LibsvmParser(CellParser, _LineParser):
    sources: Sequence[int]
    def __init__(
        self, writer: RowWriter, targets: Sequence[Target], rules: CellRules, has_fields: bool, /
    ) -> None: ...

class RequestParser:
    def __init__(
        self,
        target: Target,
        rules: CellRules,
        source: str,
        in_hex: Sequence[bool],
        is_spaced: bool,
        minds_gaps: bool,
        drops_zeros: bool,
        takes_text: bool,
        has_nan: bool | None,
        /,
    ) -> None: ...

class TypedValue:
    """A value of a request that none of Python's plain types can stand for."""

    @staticmethod
    def gap() -> TypedValue: ...
    @staticmethod
    def time(micros: int, /) -> TypedValue: ...
    @staticmethod
    def float32(value: float, /) -> TypedValue: ...
    @staticmethod
    def string(text: bytes, /) -> TypedValue: ...
    @staticmethod
    def decimal(text: str | bytes, /) -> TypedValue: ...

class BadCell(Exception):
    """Has the slot's number, the row, the problem (empty if its ways disagree) and a token."""

class WrongLength(Exception):
    """Has the column's index, and its number of rows."""

class RequestReader:
    """Each slot has ways: a parser and its columns' indices, -1 if absent. Or it is blank."""

    def __init__(
        self,
        schema: Schema,
        slots: Sequence[Sequence[tuple[RequestParser, Sequence[int]]]],
        ragged: type,
        /,
    ) -> None: ...
    def read(
        self,
        columns: list[Any],
        shared_from: int,
        rows: int,
        make_plain: Callable[[int], None],
        room: int,
        /,
    ) -> Table: ...

class Table:
    def computed(
        self,
        program: Program,
        output: Schema,
        past: Table | None,
        past_rows: int,
        group_offsets: Sequence[int] | None,
        room: int,
        /,
    ) -> Table: ...

class Outlet:
    """Each slot has a name, a column and a row's shape. Strings come as a `ragged` of bytes."""

    def __init__(
        self, slots: Sequence[tuple[str, int, Sequence[int] | None]], ragged: type, /
    ) -> None: ...
    def fill(self, result: dict[str, Any], table: Table, /) -> None: ...

class TableParser(CellParser):
    def __init__(
        self, writer: RowWriter, targets: Sequence[Target], rules: CellRules, /
    ) -> None: ...
    def parse(self, columns: Sequence[tuple[Any, ...] | None], rows: int, /) -> None: ...

def find_record(data: bytes, /) -> int:
    """The offset of the first header of a TFRecord, or -1."""

class TfRecordParser(KeyedParser):
    def __init__(
        self,
        writer: RowWriter,
        targets: Sequence[Target],
        rules: CellRules,
        names: Sequence[str],
        /,
    ) -> None: ...
    def parse(self, data: bytearray, /) -> tuple[int, int]:
        """Parses the whole records that the data begins with: their number and bytes."""

class InstantParser(Parser):
    def __init__(self, writer: RowWriter, inputs: Sequence[Input], /) -> None: ...
    def parse(self, data: mmap, start: int, wanted: int, /) -> tuple[int, int]:
        """Parses the records that begin in the next `wanted` bytes: their number and bytes."""

def merge(
    store: Store, piece_starts: Sequence[int], key: int, group_size: int, /
) -> tuple[Store, int, int, int]:
    """Also the groups dropped for their size, those dropped for a conflict, and their rows."""

class BadKey(Exception):
    """Its args: the problem, the key's bytes, and two numbers, as in join_keys.h."""

class Stretch:
    def __init__(self, rows: Store, first: int, end: int, room: int, /) -> None: ...

class JoinKey:
    def __init__(
        self, schema: Schema, parts: Sequence[tuple[int, list[bytes], bool]], /
    ) -> None: ...

class JoinTable:
    """join.h explains this and the functions after it."""

    BYTES_PER_ENTRY: int
    def __init__(self, entries: Store, keep: str | None, /, breaks: Sequence[int] = ()) -> None: ...
    def distinct(self) -> Store: ...
    def answer(self, questions: Store, first: int, room: int, writer: RowWriter, /) -> int: ...

def make_entries(
    right: Stretch,
    key: JoinKey,
    piece_starts: Sequence[int],
    columns: Sequence[int],
    schema: Schema,
    /,
) -> tuple[Store, int]: ...
def make_questions(left: Store, key: JoinKey, number: int, schema: Schema, /) -> Store: ...
def entry_of(values: Sequence[Store], schema: Schema, /) -> Store: ...
def join(
    left: Stretch, key: JoinKey, table: JoinTable, defaults: Store, schema: Schema, /
) -> tuple[Store, int]: ...
def new_memory_file() -> int:
    """Its descriptor, for the caller to close."""

class TdmSampler:
    def __init__(
        self,
        schema: Schema,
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
    ) -> None: ...
    def reserve(self, rows: int, /) -> None: ...
    def note(self, rows: Store, /) -> None:
        """All rows must be noted before any is sampled."""

    def samples_of(self, rows: Store, /) -> Store: ...
    @property
    def samples_by_piece(self) -> list[int]: ...

class Permutation:
    def __init__(self, size: int, seed: int, epoch: int, local: bool = False) -> None: ...
    @staticmethod
    def in_runs(size: int, world_size: int, /) -> Permutation:
        """No shuffle: rank after rank gets an equal run of the numbers, in their order."""

    @property
    def size(self) -> int: ...
    def positions(self, numbers: Sequence[int], /) -> list[int]: ...

def permute(store: Store, order: Permutation, piece_starts: Sequence[int] | None, /) -> Store:
    """Orders rows by their numbers' positions, or with no starts by their places'."""

class Donors:
    def __init__(self, schema: Schema, rows: int, seed: int, pool: int, /) -> None: ...
    def consider(self, next_rows: Store, /) -> None: ...
    def of(self, first: int, end: int, /) -> Store: ...

class SpillFile:
    """Its methods raise OSError, and InvalidRows if the file is damaged."""

    def __init__(self, descriptor: int, has_keys: bool, /) -> None:
        """Takes a duplicate of the descriptor."""

    def fileno(self) -> int: ...
    @property
    def has_keys(self) -> bool: ...
    def append(self, rows: Store, block_bytes: int, by_piece: bool, /) -> None: ...
    def drain(self, writer: RowWriter, block_bytes: int, by_piece: bool, /) -> None:
        """Appends the writer's rows, and frees them."""

    def append_bytes(self, label: int, data: NDArray[np.uint8], /) -> None: ...
    def read_bytes(self, block: NDArray[np.uint64], /) -> NDArray[np.uint8]: ...
    def take_blocks(self) -> NDArray[np.uint64]:
        """For each block in the file: its label, offset, rows, their bytes, and its checksum."""

    def read(self, schema: Schema, blocks: NDArray[np.uint64], by_key: bool, /) -> Store: ...
    def divide(self, schema: Schema, pile: NDArray[np.uint64], column: int | None, /) -> bool:
        """Appends the pile's rows as smaller piles, unless they all have one key."""

class PileWriter:
    def __init__(self, file: SpillFile, last_key: int, piles: int, block_bytes: int, /) -> None: ...
    def add_by_position(
        self, rows: Store, order: Permutation, piece_starts: Sequence[int] | None, stride: int, /
    ) -> None: ...
    def add_by_hash(self, rows: Store, column: int, /) -> None: ...
    def finish(self, is_dense: bool, /) -> None: ...

class Outbox:
    def __init__(
        self,
        store: Store,
        piece_starts: Sequence[int],
        permutation: Permutation,
        world_size: int,
        key: int | None,
        window_bits: int = ...,
        sums_checksum: bool = False,
    ) -> None: ...
    @property
    def checksum(self) -> int:
        """0 unless it was summed."""

    @property
    def tallies(self) -> list[tuple[int, int]]:
        """Rows and bytes for each rank."""

class Packer:
    def __init__(self, outbox: Outbox, rank: int, offset: int, place: int = 0) -> None: ...
    @property
    def tally(self) -> tuple[int, int]: ...
    @property
    def offset(self) -> int: ...
    def pack(self, max_rows: int, max_bytes: int, before: bytes, after: bytes, /) -> bytes:
        """`before`, the rows' size as a varint, the rows, `after`, and the rows' XXH64.

        The offset at which the rows begin seeds the hash.
        """

class Inbox:
    def __init__(
        self,
        schema: Schema,
        permutation: Permutation,
        rank: int,
        tallies: Sequence[tuple[int, int]],
        key: int | None,
        neighbours: Sequence[int] = (),
        is_whole: bool = True,
    ) -> None: ...
    @staticmethod
    def for_window(
        schema: Schema,
        permutation: Permutation,
        rank: int,
        world_size: int,
        first: int,
        end: int,
        likely_bytes: int,
        /,
    ) -> Inbox: ...
    def announce(self, sender: int, rows: int, size: int, /) -> None: ...
    def adopt(self, neighbour: int, file: MemoryFile, rows: int, /) -> None: ...
    def received(self, sender: int, /) -> int: ...
    def accept(self, sender: int, offset: int, rows: bytes | memoryview, /) -> None: ...
    def keep(self, own_rows: Packer, enough_bytes: int, /) -> bool:
        """Whether more may be left."""

    def finish(self) -> Store: ...

def pack_into_file(packer: Packer, /) -> MemoryFile: ...
def share_rows(of_sealed_store: Outbox, /) -> list[MemoryFile]: ...

class SharedInbox:
    def __init__(
        self,
        old: Store,
        permutation: Permutation,
        rank: int,
        tallies: Sequence[tuple[int, int]],
        key: int | None,
        /,
    ) -> None: ...
    def add(self, sender: int, files: Sequence[MemoryFile], /) -> None:
        """Takes what `share_rows` gave. Every rank must add the senders in the same order."""

    def finish(self) -> Store: ...

def string_ids(packed: NDArray[np.uint8], /) -> NDArray[np.int64]: ...
def xxh64(data: bytes | memoryview, seed: int, /) -> int: ...
