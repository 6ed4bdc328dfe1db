"""The two workloads, generated from fixed seeds, with the sums that any reader must arrive at."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROWS_PER_BLOCK = 10_000


@dataclass(frozen=True)
class Block:
    lines: list[str]
    ids: np.ndarray
    floats: np.ndarray


@dataclass(frozen=True)
class Workload:
    title: str
    rows: int
    slots: list[tuple[str, str, list[int] | None]]
    make_block: Callable[[np.random.Generator, int], Block] | None = None


def criteo_block(random: np.random.Generator, rows: int) -> Block:
    labels = random.integers(0, 2, (rows, 1), dtype=np.uint64)
    millionths = random.integers(0, 10**6, (rows, 13))
    # Paddle drops the id 0, which would make the two readers' results differ.
    ids = random.integers(1, 10**6, (rows, 26), dtype=np.uint64)
    template = "1 %d 13" + " 0.%06d" * 13 + " 1 %d" * 26 + "\n"
    table = np.hstack([labels.astype(np.int64), millionths, ids.astype(np.int64)])
    lines = [template % tuple(row) for row in table.tolist()]
    return Block(lines, np.hstack([labels, ids]), (millionths / 10**6).astype(np.float32))


def ragged_block(random: np.random.Generator, rows: int) -> Block:
    labels = random.integers(0, 2, rows, dtype=np.uint64)
    lengths = random.geometric(1 / 3, (rows, 100))
    ids = random.integers(1, 2**64, lengths.sum(), dtype=np.uint64)
    tokens = np.insert(ids, lengths.cumsum() - lengths.ravel(), lengths.ravel().astype(np.uint64))
    per_row = np.split(tokens, (lengths.sum(axis=1) + 100).cumsum()[:-1])
    lines = [
        f"1 {label} {' '.join(map(str, row.tolist()))}\n"
        for label, row in zip(labels.tolist(), per_row, strict=True)
    ]
    return Block(lines, np.concatenate([labels, ids]), np.zeros(0, np.float32))


LABEL = ("label", "int64", [1])
WORKLOADS = {
    "criteo": Workload(
        "Criteo-shaped",
        1_000_000,
        [LABEL, ("dense", "float32", [13]), *((f"C{i}", "int64", None) for i in range(26))],
        criteo_block,
    ),
    "ragged": Workload(
        "Ragged", 50_000, [LABEL, *((f"S{i}", "int64", None) for i in range(100))], ragged_block
    ),
}


def bit_sum(values: np.ndarray) -> int:
    """The sum of the values' bit patterns, modulo 2^64: the same in any order."""
    return int(values.view(f"u{values.itemsize}").sum(dtype=np.uint64))


def generate(name: str, folder: Path) -> tuple[Path, int]:
    """The workload's file, written unless it is there, and the bit sum of all its values."""
    workload = WORKLOADS[name]
    path = folder / f"{name}-{workload.rows}.txt"
    record = path.with_suffix(".json")
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        random, total = np.random.default_rng(0), 0
        with path.open("w") as file:
            for _ in range(workload.rows // ROWS_PER_BLOCK):
                block = workload.make_block(random, ROWS_PER_BLOCK)
                file.writelines(block.lines)
                total += bit_sum(block.ids) + bit_sum(block.floats)
        record.write_text(json.dumps(total % 2**64))
    return path, json.loads(record.read_text())


def generate_halves(whole: Path) -> Path:
    """Each Criteo-shaped row as two with one instance id, which merge into it again."""
    if not (path := whole.with_suffix(".halves")).exists():
        with whole.open() as source, (draft := path.with_suffix(".draft")).open("w") as out:
            for number, line in enumerate(source):
                head, tail = (tokens := line.split())[:42], tokens[42:]
                out.write(f"1 {number} {' '.join(head)}{' 0' * 13}\n")
                out.write(f"1 {number} 1 0 13{' 0' * 26} {' '.join(tail)}\n")
        draft.rename(path)
    return path
